"""SigLIP's two towers, which put pictures and words in one space.

B pictures, R regions, P patches, V the width of the space.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from torch.nn import functional as F

from ingest.detections import Detections
from kg.errors import UnavailableError
from kgvqa.pretrained.loading import load_model, require_words


class Embedded(NamedTuple):
    """Unit vectors."""

    pooled_RV: NDArray[np.float16]
    """Of the whole picture, and then of each box."""
    appearance_3V: NDArray[np.float16]
    """The whole picture: pooled, and the mean of its patches in a middle layer and in the last."""
    patches_PV: NDArray[np.float16]


class ImageEmbedder:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor = processor
        self._model = model.eval()

    @torch.inference_mode()
    def embed(self, images: Sequence[Image], seen: Sequence[Detections]) -> list[Embedded]:
        """One pass over each picture. The model's own pooling then reads it once for each box."""
        model = self._model
        pixels = self._processor(list(images), return_tensors="pt")
        states_BPV = model.embeddings(pixels["pixel_values"].to(model.device, model.dtype))
        for number, layer in enumerate(model.encoder.layers, 1):
            states_BPV = layer(states_BPV, None)
            # Textures and print are still there, which the last layers give up for meaning.
            if number == math.ceil(0.75 * len(model.encoder.layers)):
                middle_BV = F.layer_norm(states_BPV.float(), states_BPV.shape[-1:]).mean(1)
        found = []
        for patches_PV, middle_V, each in zip(
            model.post_layernorm(states_BPV), middle_BV, seen, strict=True
        ):
            pooled_RV = self._pooled(patches_PV, each)
            means_2V = _unit_rows(torch.stack([middle_V, patches_PV.float().mean(0)]))
            parts = pooled_RV, torch.cat([pooled_RV[:1], means_2V]), _unit_rows(patches_PV)
            found.append(Embedded(*(part.numpy() for part in parts)))
        return found

    def _pooled(self, patches_PV: Tensor, seen: Detections) -> Tensor:
        head, side = self._model.head, round(len(patches_PV) ** 0.5)
        boxes_R4 = torch.tensor([(0, 0, 1, 1), *map(seen.shares, seen.boxes)]) * side
        first_R2 = boxes_R4[:, :2].floor().clamp(max=side - 1)
        last_R2 = (boxes_R4[:, 2:].ceil() - 1).maximum(first_R2)
        steps = torch.arange(side)
        columns, rows = ((steps >= first_R2[..., None]) & (steps <= last_R2[..., None])).unbind(1)
        outside_RP = ~(rows[:, :, None] & columns[:, None]).flatten(1).to(patches_PV.device)
        probes_RV = head.probe[0].expand(len(outside_RP), -1)
        pooled_RV = head.attention(probes_RV, patches_PV, patches_PV, attn_mask=outside_RP)[0]
        pooled_RV = pooled_RV + head.mlp(head.layernorm(pooled_RV))
        return _unit_rows(pooled_RV)


class TextEmbedder:
    def __init__(self, tokenizer: Any, model: Any) -> None:
        self._tokenizer = tokenizer
        self._model = model.eval()

    @torch.inference_mode()
    def encode(self, texts: Sequence[str]) -> list[bytes]:
        """The model reads its last position, so every text is padded to the full length."""
        tokens = self._tokenizer(
            [text.lower() for text in texts],
            padding="max_length",
            truncation=True,
            max_length=self._model.config.max_position_embeddings,
            return_tensors="pt",
        )
        pooled = self._model(input_ids=tokens["input_ids"].to(self._model.device)).pooler_output
        return [row.tobytes() for row in _unit_rows(pooled).numpy()]


def _unit_rows(vectors: Tensor) -> Tensor:
    return F.normalize(vectors.float(), dim=-1).half().cpu()


def load_image_embedder(name: str) -> ImageEmbedder:
    from transformers import AutoImageProcessor, SiglipVisionModel

    return ImageEmbedder(*_load_tower(name, AutoImageProcessor.from_pretrained, SiglipVisionModel))


def load_text_embedder(name: str) -> TextEmbedder:
    from transformers import AutoTokenizer, SiglipTextModel

    def load_tokenizer(folder: str) -> Any:
        return require_words(AutoTokenizer.from_pretrained(folder))

    return TextEmbedder(*_load_tower(name, load_tokenizer, SiglipTextModel))


def _load_tower(name: str, load_reader: Callable[[str], Any], tower: Any) -> tuple[Any, Any]:
    from transformers import AutoConfig

    def load(folder: str, device: torch.device, dtype: torch.dtype) -> tuple[Any, Any]:
        if (kind := AutoConfig.from_pretrained(folder).model_type) != "siglip":
            raise UnavailableError(
                f"{name} is a {kind} model. Set KGVQA_TAGGER to a SigLIP or SigLIP 2 model of a "
                "fixed resolution."
            )
        reader = load_reader(folder)
        return reader, tower.from_pretrained(folder, dtype=dtype, use_safetensors=True).to(device)

    return load_model(load, name, "KGVQA_TAGGER")
