"""SmolVLM and Idefics 3. The photo opens the chat, so its keys and values serve every question.

N new tokens, K all tokens, V the vocabulary.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL.Image import Image
from torch import Tensor
from transformers import DynamicCache

from kgvqa.vlm.decoding import AnswerDecoder, Tokens
from kgvqa.vlm.interface import Prompt

_QUESTION = "QUESTION"


class SmolVlm:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor, self._model = processor, model
        content = [{"type": "image"}, {"type": "text", "text": _QUESTION}]
        chat = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        self._opening, closing = chat.split(_QUESTION)
        self._closing = processor.tokenizer.encode(closing, add_special_tokens=False)
        stop = processor.tokenizer.convert_tokens_to_ids("<end_of_utterance>")
        self._endings = [(stop,), (*self._tokens("."), stop)]

    def encode(self, image: Image) -> dict[str, Tensor]:
        inputs = self._processor(
            text=self._opening, images=[image], do_image_splitting=False, return_tensors="pt"
        )
        cache: Any = DynamicCache()
        self._model.model(**inputs.to(self._model.device), cache=cache, use_cache=True)
        return {"layers": torch.stack([torch.stack([x.keys, x.values]) for x in cache.layers])}

    def decoder(self, photo: Mapping[str, Tensor], prompt: Prompt) -> AnswerDecoder:
        model, cache = self._model, DynamicCache()
        for number, (keys, values) in enumerate(photo["layers"].to(model.device, model.dtype)):
            cache.update(keys, values, number)
        asked = torch.tensor([self._tokens(prompt.instruction) + self._closing]).to(model.device)
        first_1V = model(input_ids=asked, cache=cache, use_cache=True, logits_to_keep=1).logits[0]
        start = cache.get_seq_length()
        places: dict[Tokens, int] = {}

        def next_logits(prefixes: Sequence[Tokens]) -> Tensor:
            """All branches go in one row, where a token attends only to its own branch."""
            if not prefixes[0]:
                return first_1V  # type: ignore[no-any-return]
            for each in prefixes:
                places[each] = start + len(places)
            sees_NK = (torch.arange(start + len(places)) < start).repeat(len(prefixes), 1)
            for row, each in enumerate(prefixes):
                sees_NK[row, [places[each[: n + 1]] for n in range(len(each))]] = True
            inputs = {
                "input_ids": torch.tensor([[each[-1] for each in prefixes]]),
                "position_ids": torch.tensor([[start + len(each) - 1 for each in prefixes]]),
                "attention_mask": sees_NK[None, None],
            }
            inputs = {name: each.to(model.device) for name, each in inputs.items()}
            logits_NV: Tensor = model(**inputs, cache=cache, use_cache=True).logits[0]
            return logits_NV

        return AnswerDecoder(
            next_logits,
            self._endings,
            lambda text: self._tokens(f" {text[:1].upper()}{text[1:]}"),  # as it writes its own
            lambda tokens: self._processor.decode(tokens, skip_special_tokens=True),
        )

    def _tokens(self, text: str) -> list[int]:
        tokenizer = self._processor.tokenizer
        return list(tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True))
