"""OK-VQA (Marino et al., CVPR 2019), on COCO's 2014 pictures."""

from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from ingest.datasets.records import Question, Reader, find_file
from ingest.download import RemoteFile, download_zip
from ingest.files import read_json
from kg.errors import KgvqaError

QUESTIONS_URL = "https://okvqa.allenai.org/static/data"
IMAGES_URL = "http://images.cocodataset.org/zips"
_FILES = {
    split: (f"OpenEnded_mscoco_{split}2014_questions.json", f"mscoco_{split}2014_annotations.json")
    for split in ("train", "val")
}


class _Question(BaseModel):
    question_id: int
    image_id: int
    question: str


class _Questions(BaseModel):
    questions: list[_Question]


class _Answer(BaseModel):
    answer: str
    raw_answer: str | None = None


class _Annotation(BaseModel):
    question_id: int
    question_type: str
    answers: list[_Answer] = Field(min_length=1)


class _Annotations(BaseModel):
    question_types: dict[str, str] = {}
    annotations: list[_Annotation]


def _read(folders: Sequence[Path]) -> list[Question]:
    questions = []
    for split, names in _FILES.items():
        questions_path, annotations_path = (find_file(folders, name) for name in names)
        asked = read_json(questions_path, _Questions, "OK-VQA's questions file").questions
        annotated = read_json(annotations_path, _Annotations, "OK-VQA's annotations file")
        annotations = {each.question_id: each for each in annotated.annotations}
        for entry in asked:
            if (annotation := annotations.pop(entry.question_id, None)) is None:
                raise KgvqaError(
                    f"Question {entry.question_id} of {questions_path} is repeated, or is missing "
                    f"from {annotations_path}. Use both files of one release."
                )
            kind = annotation.question_type
            questions.append(
                Question(
                    id=entry.question_id,
                    image=f"COCO_{split}2014_{entry.image_id:012d}.jpg",
                    text=entry.question,
                    answers=[each.answer for each in annotation.answers],
                    written_answers=[each.raw_answer or each.answer for each in annotation.answers],
                    category=annotated.question_types.get(kind, kind),
                    splits=[split],
                )
            )
    return questions


def _download_questions(folder: Path) -> list[Path]:
    urls = [f"{QUESTIONS_URL}/{name}.zip" for names in _FILES.values() for name in names]
    return [download_zip(RemoteFile(url), folder) for url in urls]


def _download_images(folder: Path, names: Collection[str]) -> list[Path]:
    return [download_zip(RemoteFile(f"{IMAGES_URL}/{s}2014.zip"), folder, names) for s in _FILES]


READER = Reader(
    questions=_read,
    image_folders=("train2014", "val2014"),
    download_questions=_download_questions,
    download_images=_download_images,
)
