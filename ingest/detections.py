"""What is seen in a picture, from the detector or from a user's JSON Lines file."""

from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from ingest.files import read_json_lines
from kg.errors import KgvqaError

CONFIDENT_OBJECT = 0.5
CONFIDENT_SCENE = 0.2

LONGEST_SIDE = 640
MIN_SCORE = 0.3
MAX_OBJECTS = 36
DETECTOR_SETTINGS = f"{LONGEST_SIDE} px, top {MAX_OBJECTS} objects from score {MIN_SCORE}"
"""Recorded with all that the detector makes."""

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Score = Annotated[float, Field(ge=0, le=1)]

_LAYOUT = (
    'lines of {"image": name, "objects": [{"label", "score", "box"}]}, '
    "where score (0 to 1) and box ([x1, y1, x2, y2]) are optional"
)


class DetectedObject(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    label: Label
    score: Score | None = None
    box: tuple[float, float, float, float] | None = None


class Detections(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    objects: list[DetectedObject]
    width: Annotated[float, Field(gt=0)] | None = None
    height: Annotated[float, Field(gt=0)] | None = None
    scenes: list[Label] = []
    scene_scores: list[Score] = []
    captions: list[Label] = []

    @model_validator(mode="after")
    def _scenes_have_their_scores(self) -> Self:
        if self.scene_scores and len(self.scene_scores) != len(self.scenes):
            raise ValueError("scenes and scene_scores differ in length")
        return self

    def scored_scenes(self) -> list[DetectedObject]:
        scored = zip_longest(self.scenes, self.scene_scores)
        return [DetectedObject(label=label, score=score) for label, score in scored]

    def confident_labels(self) -> tuple[str, ...]:
        """The labels that retrieval starts from. One without a score counts as confident."""
        groups = (self.objects, CONFIDENT_OBJECT), (self.scored_scenes(), CONFIDENT_SCENE)
        labels = (
            each.label
            for group, threshold in groups
            for each in group
            if each.score is None or each.score >= threshold
        )
        return tuple(dict.fromkeys(labels))


class Picture(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    detections: Detections
    features: bytes | None = None
    """From the detector: a row of float16 values for each of `detections.objects`."""


class _Line(Detections):
    image: Label


def read_detections(path: Path, images: Collection[str]) -> dict[str, Picture]:
    """The pictures among `images` that the file describes. Folders and letter case are ignored."""
    wanted = {name.lower(): name for name in images}
    found: dict[str, Picture] = {}
    for line in read_json_lines(path, _Line, _LAYOUT):
        if name := wanted.get(PureWindowsPath(line.image).name.lower()):
            fields = {field: getattr(line, field) for field in Detections.model_fields}
            picture = Picture(detections=Detections(**fields))
            if found.setdefault(name, picture) != picture:
                raise KgvqaError(f"{path} has different lines for {name}. Keep one for each image.")
    return found
