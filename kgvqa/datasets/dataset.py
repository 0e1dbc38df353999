"""An ingested data set: its questions, and what is seen in their pictures."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ingest.datasets.records import Question
from ingest.detections import Detections, Picture, SceneGraph
from kgvqa.pretrained import model_names
from supervqa.data.feature_store import FeatureStore

VisualSource = Literal["detections", "pixels", "features", "graphs"]


class StoredPicture(NamedTuple):
    """A picture as the catalogue has it. Parsed, those of a large data set would take gigabytes."""

    detections: str
    first_row: int = 0
    rows: int = 0

    @classmethod
    def of(cls, detections: Detections, rows: range = range(0)) -> StoredPicture:
        return cls(detections.model_dump_json(exclude_defaults=True), rows.start, len(rows))


class GoldGraph(NamedTuple):
    graph: str
    """A `SceneGraph` as JSON."""
    is_training: bool


@dataclass(frozen=True, kw_only=True)
class Pictures(Mapping[str, Picture]):
    entries: dict[str, StoredPicture]
    source: VisualSource = "detections"
    extractor: str | None = None
    """What made the features, where there are any."""
    store: FeatureStore | None = None

    @classmethod
    def of_graphs(cls, graphs: Mapping[str, GoldGraph]) -> Pictures:
        return cls(
            entries={n: StoredPicture(each.graph) for n, each in graphs.items()}, source="graphs"
        )

    def __getitem__(self, name: str) -> Picture:
        detections, first, count = self.entries[name]
        features = None
        if self.store and self.source == "pixels":
            features = self.store.gather(np.arange(first, first + count)).tobytes()
        seen = (SceneGraph if self.source == "graphs" else Detections).model_validate_json(
            detections
        )
        return Picture(detections=seen, features=features, stored_rows=(first, count))

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @property
    def described(self) -> str:
        return {
            "graphs": "gold scene graphs",
            "detections": "supplied detections",
            "pixels": f"pixels, through {self.extractor}",
            "features": str(self.extractor),
        }[self.source]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    questions: list[Question]
    pictures: Pictures
    version: str
    graphs: Mapping[str, GoldGraph]
    """The gold scene graphs, whatever the visual source is."""
    digests: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of each picture's file and pixels, or none if it had no file. 0.1.0 listed no picture."""
    left_out: Sequence[Question] = ()
    """Those of the splits that have no pictures. A results file can still be scored on them."""

    @classmethod
    def of(
        cls,
        name: str,
        questions: list[Question],
        pictures: Pictures,
        graphs: Mapping[str, GoldGraph] | None = None,
    ) -> Dataset:
        digest = hashlib.sha256(msgspec.json.encode(questions))
        seen = sorted(pictures.entries.items()), pictures.store and pictures.store.path.name
        # The store's name covers the revisions, and runs of 0.1.0 know the version without them.
        extractor = pictures.extractor and model_names.without_pins(pictures.extractor)
        digest.update(msgspec.json.encode([seen, extractor, sorted((graphs or {}).items())]))
        return cls(
            name=name,
            questions=questions,
            pictures=pictures,
            version=digest.hexdigest()[:16],
            graphs=graphs or {},
        )

    @property
    def splits(self) -> list[str]:
        return sorted({split for question in self.questions for split in question.splits})

    def split(self, name: str) -> list[Question]:
        return [question for question in self.questions if name in question.splits]

    def available(self, name: str) -> list[Question]:
        return [question for question in self.split(name) if question.image in self.pictures]
