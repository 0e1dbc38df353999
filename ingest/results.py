"""Results files, in the layouts of VQA, Visual7W, GQA, A-OKVQA, LLaVA and lmms-eval."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw, Struct, field

from ingest.datasets.records import QuestionId
from ingest.files import read_json, read_json_entries
from kg.errors import KgvqaError

MAX_BYTES = 2**29

_LAYOUT = (
    'a JSON list or JSON Lines of {"question_id", "answer"}, {"questionId", "prediction"} or '
    '{"qa_id", "candidates": [{"answer"}]}, or the answers of LLaVA or lmms-eval'
)
_Text = str | int | float


class Result(NamedTuple):
    question_id: str
    answer: str
    fold: int | None
    """FVQA's folds share questions, so a file for several says whose answer each is."""


class _Candidate(Struct):
    answer: _Text


class _Document(Struct):
    """lmms-eval's copy of a question. Its `answer` is the reference, and is never read."""

    question_id: QuestionId | None = None
    id: QuestionId | None = None


class _Entry(Struct):
    question_id: QuestionId | None = None
    qa_id: QuestionId | None = None
    gqa_id: QuestionId | None = field(default=None, name="questionId")
    answer: _Text | None = None
    prediction: _Text | None = None
    candidates: list[_Candidate] = []
    fold: int | None = None

    # LLaVA's.
    text: Any = None
    prompt: Raw = Raw()
    answer_id: Raw = Raw()

    # lmms-eval's.
    image: Any = None
    doc: _Document | None = None
    submission: _Entry | None = None
    filtered_resps: list[_Text] | _Text | None = None


class _Keyed(Struct):
    """A-OKVQA's."""

    direct_answer: _Text | None = None
    multiple_choice: _Text | None = None


def read_results(path: Path, kind: str | None = None) -> list[Result]:
    """With the `kind` of answer, the file may also be an object that is keyed by question id."""
    if kind:
        with suppress(KgvqaError):
            keyed = read_json(path, dict[str, _Keyed], _LAYOUT, MAX_BYTES).items()
            given = ((key, getattr(entry, kind)) for key, entry in keyed)
            return [Result(key, str(answer), None) for key, answer in given if answer is not None]
    results = []
    for number, entry in enumerate(read_json_entries(path, _Entry, _LAYOUT, MAX_BYTES), 1):
        key, answer = _id_of(entry), _answer_of(entry)
        if key is None and entry.filtered_resps is not None:
            raise KgvqaError(
                f"{path}: lmms-eval has not logged the id of entry {number}. Have the task's "
                'process_results return a "submission" with its question_id and answer.'
            )
        if key is None or answer is None:
            raise KgvqaError(f"{path}: entry {number} lacks its id or answer. Expected {_LAYOUT}.")
        results.append(Result(str(key), str(answer), entry.fold))
    return results


def _id_of(entry: _Entry) -> QuestionId | None:
    document = entry.doc or _Document()
    # For OK-VQA, lmms-eval submits the question's id as the name of an image.
    as_image = re.fullmatch(r"([0-9]+)\.jpg", str(entry.image))
    return _first(
        *(entry.question_id, entry.qa_id, entry.gqa_id, document.question_id, document.id),
        _id_of(entry.submission) if entry.submission else None,
        as_image[1] if as_image else None,
    )


def _answer_of(entry: _Entry) -> _Text | None:
    """`text` is an answer only in LLaVA's answer files. Its question files have that key too."""
    responses, is_llavas = entry.filtered_resps, entry.prompt or entry.answer_id
    return _first(
        entry.submission.answer if entry.submission else None,
        *(responses if isinstance(responses, list) else [responses]),
        entry.text if is_llavas and isinstance(entry.text, _Text) else None,
        *(entry.answer, entry.prediction, *(each.answer for each in entry.candidates)),
    )


def _first[T](*values: T | None) -> T | None:
    return next((each for each in values if each is not None), None)
