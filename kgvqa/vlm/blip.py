"""BLIP for question answering: an encoder reads the question, and a decoder writes the answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from kgvqa.vlm.decoding import AnswerDecoder, Tokens
from kgvqa.vlm.interface import Prompt


class Blip:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor, self._model = processor, model

    def encode(self, image: Image) -> dict[str, Tensor]:
        model = self._model
        pixels = self._processor.image_processor([image], return_tensors="pt")["pixel_values"]
        return {"patches": model.vision_model(pixels.to(model.device, model.dtype))[0]}

    def decoder(self, photo: Mapping[str, Tensor], prompt: Prompt) -> AnswerDecoder:
        model, tokenizer = self._model, self._processor.tokenizer
        words = tokenizer(
            prompt.question, truncation=True, split_special_tokens=True, return_tensors="pt"
        )
        question_1LD = model.text_encoder(
            input_ids=words["input_ids"].to(model.device),
            encoder_hidden_states=photo["patches"].to(model.device, model.dtype),
        )[0]

        def next_logits(prefixes: Sequence[Tokens]) -> Tensor:
            rows = [torch.tensor([model.decoder_start_token_id, *each]) for each in prefixes]
            states_NTD = model.text_decoder.bert(
                input_ids=pad_sequence(rows, batch_first=True).to(model.device),
                encoder_hidden_states=question_1LD.expand(len(rows), -1, -1),
                is_decoder=True,
            )[0]
            logits_NV: Tensor = model.text_decoder.cls(
                states_NTD[range(len(rows)), list(map(len, prefixes))]
            )
            return logits_NV

        return AnswerDecoder(
            next_logits,
            [(model.config.text_config.sep_token_id,)],
            lambda text: tokenizer.encode(text, add_special_tokens=False),
            lambda tokens: tokenizer.decode(tokens, skip_special_tokens=True),
        )
