"""One entry of a results file, in each benchmark's official layout."""

from collections.abc import Callable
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
}
