"""What is seen in a picture, from the detector or from a user's JSON Lines file."""

from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from ingest.files import endings, folded, read_json_lines
from kg.errors import KgvqaError

CONFIDENT_OBJECT = 0.5
CONFIDENT_SCENE = 0.2

LONGEST_SIDE = 640
MIN_DETECTED, MAX_DETECTIONS = 0.2, 50
"""What a scene graph is made from."""
MIN_SCORE, MAX_OBJECTS = 0.3, 35
"""What all else is given of those."""
EXTRACTOR_SETTINGS = f"{LONGEST_SIDE} px, top {MAX_DETECTIONS} objects from score {MIN_DETECTED}"
"""Recorded with all that is extracted from pixels."""

MAX_LISTED, MAX_FILE_BYTES = 1000, 2**30

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Box = tuple[float, float, float, float]
Score = Annotated[float, Field(ge=0, le=1)]

_LAYOUT = (
    'lines of {"image": name, "objects": [{"label", "score", "box"}]}, '
    "where score (0 to 1) and box ([x1, y1, x2, y2]) are optional"
)


class DetectedObject(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    label: Label
    score: Score | None = None
    box: Box | None = None
    attributes: Sequence[Label] = ()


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

    @property
    def boxes(self) -> list[Box]:
        return [each.box for each in self.objects if each.box]

    def shares(self, box: Box) -> tuple[float, ...]:
        """A box in shares of the picture's sides. Without its size, all its boxes stand for it."""
        width = self.width or max(each[2] for each in self.boxes) or 1
        height = self.height or max(each[3] for each in self.boxes) or 1
        corners = zip(box, (width, height) * 2, strict=True)
        return tuple(min(max(value / side, 0), 1) for value, side in corners)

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


class SceneGraph(Detections):
    """What people have labelled in a picture."""

    relations: list[tuple[int, Label, int]]
    """From one object to another, by their numbers."""


class Picture(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    detections: Detections
    features: bytes | None = None
    """From pixels: a float16 row for the whole picture, then one for each box."""
    stored_rows: Annotated[tuple[int, int], Field(exclude=True)] = (0, 0)
    """Its first row in a feature store, and how many it has there."""

    @property
    def feature_rows(self) -> NDArray[np.float16]:
        rows = 1 + len(self.detections.boxes)
        return np.frombuffer(self.features or b"", np.float16).reshape(rows, -1)

    def surer(self) -> Self:
        """From pixels: without the detector's last and faintest objects."""
        objects = [o for o in self.detections.objects if (o.score or 0) >= MIN_SCORE][:MAX_OBJECTS]
        detections = self.detections.model_copy(update={"objects": objects})
        features = self.feature_rows[: 1 + len(objects)].tobytes()
        return self.model_copy(update={"detections": detections, "features": features})


class _Line(Detections):
    image: Label

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if max(len(self.objects), len(self.scenes), len(self.captions)) > MAX_LISTED:
            raise ValueError(f"there are more than {MAX_LISTED:,} objects, scenes or captions")
        return self


def read_detections(path: Path, images: Collection[str]) -> Iterator[tuple[str, Detections]]:
    """Those of `images` that the file describes. Case and outer folders are ignored."""
    wanted = {folded(name): name for name in images}
    hashes: dict[str, int] = {}
    for line in read_json_lines(path, _Line, _LAYOUT, MAX_FILE_BYTES):
        if name := next(filter(None, map(wanted.get, endings(PureWindowsPath(line.image)))), None):
            seen = Detections(**{field: getattr(line, field) for field in Detections.model_fields})
            if hashes.setdefault(name, content := hash(seen.model_dump_json())) != content:
                raise KgvqaError(f"{path} has different lines for {name}. Keep one for each image.")
            yield name, seen
