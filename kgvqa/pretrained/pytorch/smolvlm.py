"""SmolVLM and Idefics 3. N new tokens, K all tokens."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from tokenizers import Tokenizer
from transformers import DynamicCache

from retrieval.encoders.text import Floats

_QUESTION = "QUESTION"


class TorchSmolVlm:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor, self._model = processor, model
        content = [{"type": "image"}, {"type": "text", "text": _QUESTION}]
        chat: str = processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        self._opening, self.closing = chat.split(_QUESTION)
        self.tokenizer = Tokenizer.from_str(processor.tokenizer.backend_tokenizer.to_str())

    def encode(self, image: Image) -> Floats:
        inputs = self._processor(
            text=self._opening, images=[image], do_image_splitting=False, return_tensors="pt"
        )
        cache: Any = DynamicCache()
        self._model.model(**inputs.to(self._model.device), cache=cache, use_cache=True)
        layers = torch.stack([torch.stack([x.keys, x.values]) for x in cache.layers])
        return layers.float().cpu().numpy()

    def reader(self, past: Floats) -> Callable[..., Floats]:
        model, cache = self._model, DynamicCache()
        for number, (keys, values) in enumerate(torch.tensor(past).to(model.device, model.dtype)):
            cache.update(keys, values, number)

        def read(
            ids: Sequence[int], positions: Sequence[int], sees_NK: NDArray[np.bool_], kept: int
        ) -> Floats:
            given = {"input_ids": [ids], "position_ids": [positions]}
            inputs = {name: torch.tensor(each, device=model.device) for name, each in given.items()}
            inputs["attention_mask"] = torch.tensor(sees_NK[None, None], device=model.device)
            logits_1NV = model(**inputs, cache=cache, use_cache=True, logits_to_keep=kept).logits
            return np.asarray(logits_1NV[0].float().cpu())

        return read
