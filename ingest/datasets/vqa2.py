"""VQA v2 (Goyal et al., CVPR 2017). Its test answers are not public."""

from collections.abc import Sequence
from pathlib import Path

from ingest.datasets import vqa_layout
from ingest.datasets.records import Question, Reader, find_file, optional_file
from ingest.download import Downloads, RemoteFile

QUESTIONS_URL = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
_ARCHIVES = "Questions_Train Questions_Val Questions_Test Annotations_Train Annotations_Val"


def _read(folders: Sequence[Path]) -> list[Question]:
    questions = []
    for split in ("train", "val"):
        asked = find_file(folders, f"v2_OpenEnded_mscoco_{split}2014_questions.json")
        annotated = find_file(folders, f"v2_mscoco_{split}2014_annotations.json")
        questions += vqa_layout.read_pair(asked, annotated, split, f"{split}2014")
    # Test-dev is a part of test.
    unanswered: dict[int | str, Question] = {}
    for split, subset in (("test", "test2015"), ("testdev", "test-dev2015")):
        if path := optional_file(folders, f"v2_OpenEnded_mscoco_{subset}_questions.json"):
            for question in vqa_layout.read_pair(path, None, split, "test2015"):
                first = unanswered.setdefault(question.id, question)
                first.splits = list(dict.fromkeys([*first.splits, split]))
    return [*questions, *unanswered.values()]


def _download_questions(downloads: Downloads) -> list[Path]:
    urls = (f"{QUESTIONS_URL}/v2_{name}_mscoco.zip" for name in _ARCHIVES.split())
    return [downloads.unzipped(RemoteFile(url)) for url in urls]


READER = Reader(
    questions=_read,
    extra=vqa_layout.read_extra,
    image_folders=(*vqa_layout.COCO_FOLDERS, "test2015"),
    download_questions=_download_questions,
    download_images=vqa_layout.download_coco,
)
