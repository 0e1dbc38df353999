"""One entry of a results file, in each benchmark's official layout."""

from collections.abc import Callable, Iterable
from typing import Any

Entry = Callable[[int | str, str, str], dict[str, Any]]
"""From a question's id, its text and the answer."""

LAYOUTS: dict[str, Entry] = {
    "vqa": lambda key, question, answer: {"question_id": key, "answer": answer},
    "visual7w": lambda key, question, answer: {
        "qa_id": key,
        "question": question,
        "candidates": [{"answer": answer}],
    },
    "gqa": lambda key, question, answer: {"questionId": key, "prediction": answer},
    "direct_answer": lambda key, question, answer: {str(key): {"direct_answer": answer}},
    "multiple_choice": lambda key, question, answer: {str(key): {"multiple_choice": answer}},
}
KEYED_LAYOUTS = "direct_answer", "multiple_choice"
"""A-OKVQA's. Its file is one object, where the others are lists."""


def whole_file(layout: str, entries: Iterable[dict[str, Any]]) -> object:
    if layout in KEYED_LAYOUTS:
        return {key: value for entry in entries for key, value in entry.items()}
    return list(entries)
