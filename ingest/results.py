"""Results files, in the layouts of VQA, Visual7W and GQA."""

from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from ingest.datasets.records import QuestionId
from ingest.files import read_json
from kg.errors import KgvqaError

MAX_BYTES = 2**29

_LAYOUT = (
    'a JSON list of {"question_id", "answer"}, of {"qa_id", "candidates": [{"answer"}]} '
    'or of {"questionId", "prediction"}'
)
_Text = str | int | float


class Result(NamedTuple):
    question_id: str
    answer: str
    fold: int | None
    """FVQA's folds share questions, so a file for several says whose answer each is."""


class _Candidate(Struct):
    answer: _Text


class _Entry(Struct):
    question_id: QuestionId | None = None
    qa_id: QuestionId | None = None
    gqa_id: QuestionId | None = field(default=None, name="questionId")
    answer: _Text | None = None
    prediction: _Text | None = None
    candidates: list[_Candidate] = []
    fold: int | None = None


def read_results(path: Path) -> list[Result]:
    results = []
    for number, entry in enumerate(read_json(path, list[_Entry], _LAYOUT, MAX_BYTES), 1):
        keys = entry.question_id, entry.qa_id, entry.gqa_id
        answers = entry.answer, entry.prediction, *(each.answer for each in entry.candidates)
        key, answer = (next((x for x in each if x is not None), None) for each in (keys, answers))
        if key is None or answer is None:
            raise KgvqaError(f"{path}: entry {number} lacks its id or answer. Expected {_LAYOUT}.")
        results.append(Result(str(key), str(answer), entry.fold))
    return results
