"""Catalogues with questions: the project's own in `catalogues/`, and the samples."""

import json
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("catalogues")
SAMPLES = {"facilities": "facts.csv", "worldcup": "players.csv", "pathquestion": "facts.tsv"}


class Catalogue(NamedTuple):
    name: str
    tables: list[Path]
    questions: list[dict]


def _catalogue(folder, tables):
    lines = (folder / "questions.jsonl").read_text().splitlines()
    return Catalogue(folder.name, tables, [json.loads(line) for line in lines])


def own(part):
    """`part` is fitting or held_out."""
    folders = sorted((FOLDER / part).iterdir())
    return [_catalogue(folder, sorted(folder.glob("*.[ct]sv"))) for folder in folders]


def samples(data):
    return [_catalogue(data / name, [data / name / file]) for name, file in SAMPLES.items()]


def is_right(question, answers):
    """All the expected values, and no other."""
    return {each.lower() for each in question["expected"] or ()} == set(map(str.lower, answers))


class Scores(NamedTuple):
    answerable: int
    right: float
    unanswerable: int
    refused: float
    confidently_wrong: float
    calibration_error: float

    @classmethod
    def of(cls, results):
        """Each result is a question, its answers and their confidence."""
        results = [each for each in results if each[0]["kind"] != "general"]
        answerable = [is_right(q, answers) for q, answers, _ in results if q["expected"]]
        others = [not answers for q, answers, _ in results if not q["expected"]]
        given = [(confidence, is_right(q, a)) for q, a, confidence in results if a]
        wrong = sum(confidence >= 0.5 and not right for confidence, right in given)
        bins = [[c - right for c, right in given if min(int(10 * c), 9) == n] for n in range(10)]
        return cls(
            len(answerable),
            100 * sum(answerable) / max(len(answerable), 1),
            len(others),
            100 * sum(others) / max(len(others), 1),
            100 * wrong / len(results),
            100 * sum(abs(sum(each)) for each in bins) / max(len(given), 1),
        )

    def __str__(self):
        return (
            "right {1:5.1f}% of {0:4}, refused {3:5.1f}% of {2:3}, wrong at 0.5 or more {4:4.1f}%, "
            "calibration error {5:4.1f}%"
        ).format(*self)
