"""Visual7W telling (Zhu et al., CVPR 2016): each question has four choices."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ingest.datasets.records import EXTRA, Question, Reader, find_file
from ingest.download import RemoteFile
from ingest.files import read_json

QUESTIONS = RemoteFile("https://ai.stanford.edu/~yukez/papers/resources/dataset_v7w_telling.zip")
IMAGES = RemoteFile("http://vision.stanford.edu/yukezhu/visual7w_images.zip")


class _Pair(Struct):
    qa_id: int
    type: str
    question: str
    answer: str
    multiple_choices: Annotated[list[str], Meta(min_length=3, max_length=3)]


class _Image(Struct):
    filename: str
    split: Literal["train", "val", "test"]
    qa_pairs: list[_Pair]


class _Images(Struct):
    images: list[_Image]


def _choices(pair: _Pair) -> list[str]:
    """In an order that is the same whichever of them is right."""
    choices = pair.answer, *pair.multiple_choices
    return sorted(choices, key=lambda text: hashlib.sha256(f"{pair.qa_id}{text}".encode()).digest())


def _read_file(path: Path) -> list[Question]:
    return [
        Question(
            id=pair.qa_id,
            image=image.filename,
            text=pair.question,
            answers=[pair.answer],
            written_answers=[pair.answer],
            category=pair.type,
            splits=[image.split],
            choices=_choices(pair),
        )
        for image in read_json(path, _Images, "Visual7W's telling questions").images
        for pair in image.qa_pairs
    ]


def _read_extra(path: Path, known: Sequence[Question]) -> list[Question]:
    return [replace(question, splits=[EXTRA]) for question in _read_file(path)]


READER = Reader(
    questions=lambda folders: _read_file(find_file(folders, "dataset_v7w_telling.json")),
    extra=_read_extra,
    image_folders=("images",),
    download_questions=lambda downloads: [downloads.unzipped(QUESTIONS)],
    download_images=lambda downloads, names: [downloads.unzipped(IMAGES)],
)
