"""SigLIP's two towers, which put pictures and words in one space.

B pictures, R regions, P patches, V the width of the space.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ingest.detections import Detections, Picture
from ingest.photos import Pixels
from kg.errors import UnavailableError
from kgvqa.pretrained.loading import load_model, require_words


class ImageEmbedder:
    def __init__(self, processor: Any, model: Any) -> None:
        self._processor = processor
        self._model = model.eval()

    @torch.inference_mode()
    def describe(self, photos: Sequence[Pixels], seen: Sequence[Detections]) -> list[Picture]:
        """One pass over each picture. The model's own pooling then reads it once for each box."""
        model = self._model
        pixels = self._processor([photo.image for photo in photos], return_tensors="pt")
        embedded_BPV = model.embeddings(pixels["pixel_values"].to(model.device, model.dtype))
        patches_BPV = model.post_layernorm(model.encoder(embedded_BPV).last_hidden_state)
        return [
            Picture(detections=each, features=self._pooled(patches_PV, each))
            for patches_PV, each in zip(patches_BPV, seen, strict=True)
        ]

    def _pooled(self, patches_PV: Tensor, seen: Detections) -> bytes:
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
        return _unit_rows(pooled_RV).numpy().tobytes()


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
