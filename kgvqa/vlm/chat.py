"""Any other chat model of transformers. Nothing is assumed of its cache or its positions, so it
reads the photo again for each question, and each answer by itself."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor

from kgvqa.vlm.decoding import AnswerDecoder, Tokens
from kgvqa.vlm.interface import Prompt
from retrieval.encoders.text import Floats


class ChatModel:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor, self._model = processor, model

    def encode(self, image: Image) -> dict[str, Floats]:
        return {}

    def decoder(self, photo: Mapping[str, Floats], prompt: Prompt) -> AnswerDecoder:
        model, tokenizer = self._model, self._processor.tokenizer
        text = prompt.instruction
        for special in tokenizer.get_added_vocab():
            text = text.replace(special, " ")
        content = [{"type": "image", "image": prompt.image()}, {"type": "text", "text": text}]
        inputs = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )
        read = model(**inputs.to(model.device, model.dtype), use_cache=True, logits_to_keep=1)
        logits_V: dict[Tokens, Tensor] = {(): read.logits[0, -1]}

        def next_logits(prefixes: Sequence[Tokens]) -> Floats:
            for each in sorted(prefixes, key=len, reverse=True):
                if each not in logits_V:
                    tokens = torch.tensor([each], device=model.device)
                    logits_TV = model(input_ids=tokens, cache=deepcopy(read.cache)).logits[0]
                    logits_V.update((each[:n], row) for n, row in enumerate(logits_TV, 1))
            return torch.stack([logits_V[each] for each in prefixes]).float().cpu().numpy()

        def tokens_of(text: str) -> list[int]:
            return list(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))

        stops = torch.tensor(model.generation_config.eos_token_id).flatten().tolist()
        gap = "" if tokenizer.decode(inputs["input_ids"][0, -1:])[-1:].isspace() else " "
        return AnswerDecoder(
            next_logits,
            [(*mark, stop) for stop in stops for mark in ((), tokens_of(".")[-1:])],
            lambda text: tokens_of(f"{gap}{text[:1].upper()}{text[1:]}"),
            lambda tokens: tokenizer.decode(tokens, skip_special_tokens=True),
        )
