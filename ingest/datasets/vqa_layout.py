"""VQA's pair of files, which VQA v2, VQA-CP and OK-VQA share, and the COCO pictures behind them."""

import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from ingest.datasets.records import EXTRA, Question, find_file
from ingest.download import Downloads, RemoteFile
from ingest.files import read_json
from kg.errors import KgvqaError

IMAGES_URL = "http://images.cocodataset.org/zips"
COCO_FOLDERS = "train2014", "val2014"

_REFERENCES = 10


class _Question(Struct, gc=False):
    question_id: int
    image_id: int
    question: str
    coco_split: str | None = None


class _Questions(Struct):
    questions: list[_Question]


class _Answer(Struct, gc=False):
    answer: str
    raw_answer: str | None = None


class _Annotation(Struct, gc=False):
    question_id: int
    answers: list[_Answer]
    question_type: str | None = None
    answer_type: str | None = None


class _Annotations(Struct):
    annotations: list[_Annotation]
    question_types: dict[str, str] = {}
    """OK-VQA's categories, by their codes."""


def read_pair(asked: Path, annotated: Path | None, split: str, folder: str) -> list[Question]:
    """The pictures are in COCO's `folder`, unless a question names its own."""
    entries = read_json(asked, _Questions | list[_Question], "a questions file in VQA's layout")
    annotations, categories = _annotations(annotated) if annotated else ({}, {})
    questions, splits = [], [split]
    for entry in entries.questions if isinstance(entries, _Questions) else entries:
        annotation = annotations.pop(entry.question_id, _Annotation(entry.question_id, []))
        if annotated and not annotation.answers:
            raise KgvqaError(
                f"Question {entry.question_id} of {asked} is repeated, or has no answers in "
                f"{annotated}. Use both files of one release."
            )
        answers = [sys.intern(each.answer) for each in annotation.answers]
        written = [each.raw_answer or each.answer for each in annotation.answers]
        kind = annotation.question_type
        questions.append(
            Question(
                id=entry.question_id,
                image=f"COCO_{entry.coco_split or folder}_{entry.image_id:012d}.jpg",
                text=entry.question,
                answers=answers,
                written_answers=answers if written == answers else written,
                category=categories.get(kind or "", kind) if categories else annotation.answer_type,
                splits=splits,
                details={"question_type": kind} if kind and not categories else {},
            )
        )
    return questions


def _annotations(path: Path) -> tuple[dict[int, _Annotation], dict[str, str]]:
    found = read_json(path, _Annotations | list[_Annotation], "annotations in VQA's layout")
    whole = found if isinstance(found, _Annotations) else _Annotations(found)
    return {each.question_id: each for each in whole.annotations}, whole.question_types


def read_extra(path: Path, known: Sequence[Question]) -> list[Question]:
    """A questions file, with its annotations beside it. A picture is known by its number."""
    name = path.name.removesuffix(".gz").replace("OpenEnded_", "")
    if "questions" not in name:
        raise KgvqaError(
            f"Give --extra a file such as VG_questions.json, with VG_annotations.json beside it, "
            f"not {path.name}."
        )
    annotated = find_file([path.parent], name.replace("questions", "annotations"), "--extra")
    images = {question.image.rpartition("_")[2]: question.image for question in known}
    questions = read_pair(path, annotated, EXTRA, COCO_FOLDERS[0])
    for question in questions:
        question.image = images.get(question.image.rpartition("_")[2], question.image)
        # The metric expects ten, and would give a lone answer nothing.
        times = max(1, _REFERENCES // len(question.answers))
        question.answers = question.answers * times
        question.written_answers = question.written_answers * times
    return questions


def download_coco(downloads: Downloads, names: Collection[str]) -> list[Path]:
    wanted = {part: {name for name in names if part in name} for part in COCO_FOLDERS}
    return [downloads.unzipped(RemoteFile(f"{IMAGES_URL}/{p}.zip"), wanted[p]) for p in wanted]
