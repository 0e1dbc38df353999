"""Results files in VQA's layout."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ingest.datasets.records import QuestionId
from ingest.files import read_json


class Result(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    question_id: QuestionId
    answer: str
    fold: int | None = None
    """FVQA's folds share questions, so a file for several says whose answer each is."""


def read_results(path: Path) -> list[Result]:
    return read_json(path, list[Result], 'a JSON list of {"question_id", "answer"}')
