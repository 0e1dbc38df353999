"""Objects and their boxes."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL.Image import Image, Resampling

from ingest.detections import LONGEST_SIDE, MAX_DETECTIONS, MIN_DETECTED, DetectedObject, Detections
from ingest.photos import Pixels
from kgvqa.pretrained import model_names
from kgvqa.pretrained.int8.detr import Detr
from kgvqa.pretrained.loading import loading_from

_STRIDE = 32
_NO_CLASS = "N/A"  # the numbers that COCO skips


class Detector:
    _network: Callable[[Sequence[Image]], list[Sequence[np.ndarray]]]
    """For each picture: scores, classes, and boxes in shares of its sides."""

    def __init__(self, name: str) -> None:
        with loading_from(name, "KGVQA_DETECTOR") as folder:
            if model_names.is_int8(name):
                self._network = Detr(folder)
            else:
                from kgvqa.pretrained.pytorch.detector import TorchDetector

                self._network = TorchDetector(folder)
            self._names = _classes_in(folder)

    def detect(self, photos: Sequence[Pixels]) -> list[Detections]:
        found = self._network(list(map(scaled_for_detection, photos)))
        return [self._named(photo.size, *each) for photo, each in zip(photos, found, strict=True)]

    def _named(self, size: tuple[int, int], *found: np.ndarray) -> Detections:
        best = np.argsort(-found[0], kind="stable")[:MAX_DETECTIONS]
        scores_N, classes_N, shares_N4 = (each[best] for each in found)
        boxes_N4 = (shares_N4.clip(0, 1) * (size * 2)).round()
        objects = [
            DetectedObject(label=self._names[number], score=round(score, 3), box=box)
            for number, score, box in zip(
                classes_N.tolist(), scores_N.tolist(), boxes_N4.tolist(), strict=True
            )
            if score > MIN_DETECTED and self._names[number] != _NO_CLASS
        ]
        return Detections(objects=objects, width=size[0], height=size[1])


def scaled_for_detection(photo: Pixels) -> Image:
    strides = LONGEST_SIDE / _STRIDE / max(photo.size)
    width, height = (_STRIDE * max(1, round(side * strides)) for side in photo.size)
    return photo.image.resize((width, height), Resampling.BILINEAR)


def detector_classes(name: str) -> list[str]:
    with loading_from(name, "KGVQA_DETECTOR") as folder:
        return sorted(set(_classes_in(folder).values()) - {_NO_CLASS})


def _classes_in(folder: Path) -> dict[int, str]:
    names = json.loads((folder / "config.json").read_bytes())["id2label"]
    return {int(number): name for number, name in names.items()}
