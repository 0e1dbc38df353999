"""An ingested data set: its questions, and what is seen in their pictures."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from ingest.datasets.records import Question
from ingest.detections import Picture


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    questions: list[Question]
    pictures: dict[str, Picture]
    extractor: str | None = None
    """The detector and its settings, where the pictures have its features."""

    @cached_property
    def version(self) -> str:
        digest = hashlib.sha256(repr((self.questions, self.extractor)).encode())
        for name in sorted(self.pictures):
            digest.update(f"{name}{self.pictures[name].model_dump_json()}".encode())
        return digest.hexdigest()[:16]

    @property
    def missing_images(self) -> set[str]:
        return {question.image for question in self.questions} - self.pictures.keys()

    @property
    def visual_source(self) -> str:
        return "pixels" if self.extractor else "detections"

    @property
    def visual_input(self) -> str:
        return f"pixels, through {self.extractor}" if self.extractor else "supplied detections"

    def split(self, name: str) -> list[Question]:
        return [question for question in self.questions if name in question.splits]

    def available(self, name: str) -> list[Question]:
        return [question for question in self.split(name) if question.image in self.pictures]
