"""VQA-CP v2 (Agrawal et al., CVPR 2018): VQA v2's questions, split so that answer priors differ."""

from collections.abc import Sequence
from pathlib import Path

from ingest.datasets import vqa_layout
from ingest.datasets.records import Question, Reader, find_file

_FILES = {
    split: [f"vqacp_v2_{split}_{part}.json" for part in ("questions", "annotations")]
    for split in ("train", "test")
}


def _read(folders: Sequence[Path]) -> list[Question]:
    questions = []
    for split, names in _FILES.items():
        asked, annotated = (find_file(folders, name) for name in names)
        questions += vqa_layout.read_pair(asked, annotated, split, "train2014")
    return questions


# Its official host no longer serves the files.
READER = Reader(questions=_read, extra=vqa_layout.read_extra, image_folders=vqa_layout.COCO_FOLDERS)
