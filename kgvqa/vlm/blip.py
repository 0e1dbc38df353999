"""BLIP for question answering: an encoder reads the question, and a decoder writes the answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch.nn.utils.rnn import pad_sequence

from kgvqa.vlm.decoding import AnswerDecoder, Tokens
from kgvqa.vlm.interface import Prompt
from retrieval.encoders.text import Floats


class Blip:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor, self._model = processor, model

    def encode(self, image: Image) -> dict[str, Floats]:
        model = self._model
        pixels = self._processor.image_processor([image], return_tensors="pt")["pixel_values"]
        patches_1PD = model.vision_model(pixels.to(model.device, model.dtype))[0]
        return {"patches": patches_1PD.float().cpu().numpy()}

    def decoder(self, photo: Mapping[str, Floats], prompt: Prompt) -> AnswerDecoder:
        model, tokenizer = self._model, self._processor.tokenizer
        words = tokenizer(
            prompt.question, truncation=True, split_special_tokens=True, return_tensors="pt"
        )
        question_1LD = model.text_encoder(
            input_ids=words["input_ids"].to(model.device),
            encoder_hidden_states=torch.tensor(photo["patches"]).to(model.device, model.dtype),
        )[0]

        def next_logits(prefixes: Sequence[Tokens]) -> Floats:
            rows = [torch.tensor([model.decoder_start_token_id, *each]) for each in prefixes]
            states_NTD = model.text_decoder.bert(
                input_ids=pad_sequence(rows, batch_first=True).to(model.device),
                encoder_hidden_states=question_1LD.expand(len(rows), -1, -1),
                is_decoder=True,
            )[0]
            logits_NV = model.text_decoder.cls(
                states_NTD[range(len(rows)), list(map(len, prefixes))]
            )
            return np.asarray(logits_NV.float().cpu())

        return AnswerDecoder(
            next_logits,
            [(model.config.text_config.sep_token_id,)],
            lambda text: tokenizer.encode(text, add_special_tokens=False),
            lambda tokens: tokenizer.decode(tokens, skip_special_tokens=True),
        )
