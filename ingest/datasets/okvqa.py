"""OK-VQA (Marino et al., CVPR 2019), on COCO's 2014 pictures."""

from collections.abc import Sequence
from pathlib import Path

from ingest.datasets import vqa_layout
from ingest.datasets.records import Question, Reader, find_file
from ingest.download import Downloads, RemoteFile

QUESTIONS_URL = "https://okvqa.allenai.org/static/data"
_FILES = {
    split: (f"OpenEnded_mscoco_{split}2014_questions.json", f"mscoco_{split}2014_annotations.json")
    for split in ("train", "val")
}


def _read(folders: Sequence[Path]) -> list[Question]:
    questions = []
    for split, names in _FILES.items():
        asked, annotated = (find_file(folders, name) for name in names)
        questions += vqa_layout.read_pair(asked, annotated, split, f"{split}2014")
    return questions


def _download_questions(downloads: Downloads) -> list[Path]:
    urls = [f"{QUESTIONS_URL}/{name}.zip" for names in _FILES.values() for name in names]
    return [downloads.unzipped(RemoteFile(url)) for url in urls]


READER = Reader(
    questions=_read,
    extra=vqa_layout.read_extra,
    image_folders=vqa_layout.COCO_FOLDERS,
    download_questions=_download_questions,
    download_images=vqa_layout.download_coco,
)
