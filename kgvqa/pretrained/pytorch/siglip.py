"""The towers of any SigLIP model of a fixed resolution. B pictures, R regions, P patches."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoTokenizer,
    SiglipTextModel,
    SiglipVisionModel,
)

from kg.errors import UnavailableError
from kgvqa.pretrained.pytorch.placement import frozen, require_words, weight_options
from retrieval.encoders.text import Floats


class TorchPictureTower:
    def __init__(self, folder: Path) -> None:
        self._model = _tower(SiglipVisionModel, folder)
        self._processor = AutoImageProcessor.from_pretrained(folder)
        self.patches_per_side: int = self._model.config.image_size // self._model.config.patch_size

    @torch.inference_mode()
    def __call__(
        self, images: Sequence[Image], insides: Sequence[NDArray[np.bool_]]
    ) -> list[Sequence[Floats]]:
        model = self._model
        pixels = self._processor(list(images), return_tensors="pt")
        states_BPV = model.embeddings(pixels["pixel_values"].to(model.device, model.dtype))
        for number, layer in enumerate(model.encoder.layers, 1):
            states_BPV = layer(states_BPV, None)
            if number == math.ceil(0.75 * len(model.encoder.layers)):
                middle_BPV = states_BPV
        pictures = zip(model.post_layernorm(states_BPV), middle_BPV, insides, strict=True)
        return [
            [x.float().cpu().numpy() for x in (self._pooled(patches, inside), middle, patches)]
            for patches, middle, inside in pictures
        ]

    def _pooled(self, patches_PV: Tensor, inside_RP: NDArray[np.bool_]) -> Tensor:
        head, outside_RP = self._model.head, torch.from_numpy(~inside_RP).to(patches_PV.device)
        probes_RV = head.probe[0].expand(len(outside_RP), -1)
        pooled_RV: Tensor = head.attention(probes_RV, patches_PV, patches_PV, attn_mask=outside_RP)[
            0
        ]
        pooled_RV += head.mlp(head.layernorm(pooled_RV))
        return pooled_RV


class TorchTextTower:
    def __init__(self, folder: Path) -> None:
        self._model = _tower(SiglipTextModel, folder)
        self._tokenizer = require_words(AutoTokenizer.from_pretrained(folder))

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Floats:
        """The model reads its last position, so every text is padded to the full length."""
        tokens = self._tokenizer(
            list(texts),
            padding="max_length",
            truncation=True,
            max_length=self._model.config.max_position_embeddings,
            return_tensors="pt",
        )
        pooled = self._model(input_ids=tokens["input_ids"].to(self._model.device)).pooler_output
        return np.asarray(pooled.float().cpu())


def _tower(tower: Any, folder: Path) -> Any:
    if (kind := AutoConfig.from_pretrained(folder).model_type) != "siglip":
        raise UnavailableError(
            f"{folder} has a {kind} model. Set KGVQA_TAGGER to a SigLIP or SigLIP 2 model of a "
            "fixed resolution."
        )
    return frozen(tower.from_pretrained(folder, **weight_options()))
