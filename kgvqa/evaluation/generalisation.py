"""Splits that keep chosen concepts or forms of question out of training, and score only those."""

import re
from collections.abc import Callable
from functools import cache

from ingest.datasets.records import Question
from kgvqa.inputs.tables import words_of
from kgvqa.scenes.ontology import members, plural
from supervqa.config import TrainingConfig


def unseen_by(config: TrainingConfig) -> Callable[[Question], bool] | None:
    """Whether a question is one of those. None if the settings hold nothing out."""
    return _matcher(config.unseen_concepts, config.unseen_forms)


@cache
def _matcher(concepts: str, forms: str) -> Callable[[Question], bool] | None:
    if not (_listed(concepts) or _listed(forms)):
        return None
    names = {name for each in _listed(concepts) for name in (each, plural(each), *members(each))}
    phrases = [f" {_spaced(name)} " for name in names]
    shapes = [[f" {_spaced(x)} " for x in form.split("*") if _spaced(x)] for form in _listed(forms)]

    def is_unseen(question: Question) -> bool:
        text = f" {_spaced(question.text)} "
        answers = "".join(f" {_spaced(answer)} |" for answer in set(question.answers))
        mentions = any(phrase in text or phrase in answers for phrase in phrases)
        return mentions or any(_in_order(text, parts) for parts in shapes)

    return is_unseen


def _listed(text: str) -> list[str]:
    return [each.strip() for each in re.split(r"[,|]", text) if re.search(r"\w", each)]


def _spaced(text: str) -> str:
    return " ".join(words_of(text.replace("_", " ")))


def _in_order(text: str, parts: list[str]) -> bool:
    start = 0
    for part in parts:
        if (found := text.find(part, start)) < 0:
            return False
        start = found + len(part) - 1
    return True
