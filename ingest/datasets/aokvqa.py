"""A-OKVQA (Schwenk et al., ECCV 2022), on COCO's 2017 pictures: direct answers, or four choices."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from ingest.datasets.records import Question, Reader, find_file, optional_file
from ingest.datasets.vqa_layout import IMAGES_URL
from ingest.download import Downloads, RemoteFile
from ingest.files import read_json

QUESTIONS = RemoteFile(
    "https://prior-datasets.s3.us-east-2.amazonaws.com/aokvqa/aokvqa_v1p0.tar.gz"
)
_SPLITS = "train", "val", "test"
_FOLDERS = tuple(f"{split}2017" for split in _SPLITS)


class _Entry(Struct):
    """The rationales give the answer away, so they are never read."""

    question_id: str
    image_id: int
    question: str
    choices: Annotated[list[str], Meta(min_length=4, max_length=4)]
    difficult_direct_answer: bool
    correct_choice_idx: Annotated[int, Meta(ge=0, le=3)] | None = None
    direct_answers: list[str] | None = None


def _read(has_choices: bool, folders: Sequence[Path]) -> list[Question]:
    questions = []
    for split in _SPLITS:
        find = find_file if split == "val" else optional_file
        path = find(folders, f"aokvqa_v1p0_{split}.json")
        for entry in read_json(path, list[_Entry], "A-OKVQA's questions") if path else ():
            right = (
                []
                if entry.correct_choice_idx is None
                else [entry.choices[entry.correct_choice_idx]]
            )
            answers = right if has_choices else entry.direct_answers or []
            is_left_out = entry.difficult_direct_answer and not has_choices
            questions.append(
                Question(
                    id=entry.question_id,
                    image=f"{entry.image_id:012d}.jpg",
                    text=entry.question,
                    answers=answers,
                    written_answers=answers,
                    category=None,
                    splits=[split],
                    choices=entry.choices if has_choices else (),
                    details={"unscored": True} if is_left_out else {},
                )
            )
    return questions


def _download_images(downloads: Downloads, names: Collection[str]) -> list[Path]:
    return [downloads.unzipped(RemoteFile(f"{IMAGES_URL}/{each}.zip"), names) for each in _FOLDERS]


DIRECT_READER, CHOICE_READER = (
    Reader(
        questions=partial(_read, has_choices),
        image_folders=_FOLDERS,
        download_questions=lambda downloads: [downloads.unzipped(QUESTIONS)],
        download_images=_download_images,
    )
    for has_choices in (False, True)
)
