"""SigLIP's two towers, which put pictures and words in one space.

R regions, P patches, T texts, V the width of the space.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from ingest.detections import Detections
from kgvqa.pretrained import model_names
from kgvqa.pretrained.int8.siglip import PictureTower, TextTower
from kgvqa.pretrained.loading import loading_from
from retrieval.encoders.text import Floats, unit_rows


class Embedded(NamedTuple):
    """Unit vectors."""

    pooled_RV: NDArray[np.float16]
    """Of the whole picture, and then of each box."""
    appearance_3V: NDArray[np.float16]
    """The whole picture: pooled, and the mean of its patches in a middle layer and in the last."""
    patches_PV: NDArray[np.float16]


class _PictureNetwork(Protocol):
    patches_per_side: int

    def __call__(
        self, images: Sequence[Image], insides: Sequence[NDArray[np.bool_]]
    ) -> list[Sequence[Floats]]:
        """For each: its regions pooled, and its patches after three quarters of the layers and
        after all. In the former, textures and print are not yet given up for meaning."""


class ImageEmbedder:
    _network: _PictureNetwork

    def __init__(self, name: str) -> None:
        with loading_from(name, "KGVQA_TAGGER") as folder:
            if model_names.is_int8(name):
                self._network = PictureTower(folder)
            else:
                from kgvqa.pretrained.pytorch.siglip import TorchPictureTower

                self._network = TorchPictureTower(folder)

    def embed(self, images: Sequence[Image], seen: Sequence[Detections]) -> list[Embedded]:
        """One pass over each picture. The model's own pooling then reads it once for each box."""
        insides = [_patches_inside(each, self._network.patches_per_side) for each in seen]
        found = []
        for pooled_RV, middle_PV, patches_PV in self._network(images, insides):
            middle_PV = (middle_PV - middle_PV.mean(1, keepdims=True)) / middle_PV.std(1)[:, None]
            appearance_3V = np.stack([pooled_RV[0], middle_PV.mean(0), patches_PV.mean(0)])
            found.append(Embedded(*map(unit_rows, (pooled_RV, appearance_3V, patches_PV))))
        return found


class TextEmbedder:
    _network: Callable[[Sequence[str]], Floats]

    def __init__(self, name: str) -> None:
        with loading_from(name, "KGVQA_TAGGER") as folder:
            if model_names.is_int8(name):
                self._network = TextTower(folder)
            else:
                from kgvqa.pretrained.pytorch.siglip import TorchTextTower

                self._network = TorchTextTower(folder)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float16]:
        return unit_rows(self._network([text.lower() for text in texts]))


def _patches_inside(seen: Detections, side: int) -> NDArray[np.bool_]:
    """[R, P], for the whole picture and then each box."""
    boxes_R4 = np.array([(0, 0, 1, 1), *map(seen.shares, seen.boxes)], np.float32) * side
    first_R21 = np.floor(boxes_R4[:, :2, None]).clip(max=side - 1)
    last_R21 = np.maximum(np.ceil(boxes_R4[:, 2:, None]) - 1, first_R21)
    columns, rows = ((np.arange(side) >= first_R21) & (np.arange(side) <= last_R21)).swapaxes(0, 1)
    return np.asarray(rows[:, :, None] & columns[:, None]).reshape(len(rows), -1)
