"""FVQA (Wang et al., arXiv 1606.05433): five overlapping folds, split by image."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from ingest.datasets.records import Question, Reader, find_file
from ingest.download import RemoteFile
from ingest.files import read_json, read_lines
from kg.errors import KgvqaError

ARCHIVE = RemoteFile(
    "https://www.dropbox.com/s/iyz6l7jhbt6jb7q/new_dataset_release.zip?dl=1",
    "66d1831a61d1282fb0c95c01435eda9b465961d507c1e166e4c32b89687c3c26",
)
FOLDS = range(5)


class _Entry(Struct):
    """The fields about the supporting fact give the answer away, so they are never read."""

    question: str
    answer: str
    img_file: str


def _read(folders: Sequence[Path]) -> list[Question]:
    path = find_file(folders, "new_dataset_release/all_qs_dict_release.json")
    entries = read_json(path, dict[str, _Entry], "FVQA's questions, keyed by id")
    splits = defaultdict(list)
    for fold in FOLDS:
        lists = {
            s: find_file(folders, f"Name_Lists/{s}_list_{fold}.txt") for s in ("train", "test")
        }
        images = {split: set("".join(read_lines(path)).split()) for split, path in lists.items()}
        if shared := images["train"] & images["test"]:
            raise KgvqaError(
                f"{min(shared)} is in both {lists['train']} and {lists['test']}. "
                "Use the official lists."
            )
        for split, names in images.items():
            for name in names:
                splits[name].append(f"{split}{fold}")
    return [
        Question(
            id=question_id,
            image=entry.img_file,
            text=entry.question,
            answers=[entry.answer.strip().lower()],
            written_answers=[entry.answer.strip().lower()],
            category=None,
            splits=splits[entry.img_file],
        )
        for question_id, entry in entries.items()
    ]


READER = Reader(
    questions=_read,
    image_folders=("new_dataset_release/images",),
    download_questions=lambda downloads: [downloads.unzipped(ARCHIVE)],
    download_images=lambda downloads, names: [downloads.unzipped(ARCHIVE)],
)
