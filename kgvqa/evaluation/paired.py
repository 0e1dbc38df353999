"""Two runs on the same questions: what the second gains and loses, and whether that is chance."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import isclose
from statistics import fmean
from typing import Any

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kgvqa.datasets import storage
from kgvqa.datasets.tasks import task_named
from kgvqa.workspace import catalogue
from kgvqa.workspace.layout import Workspace
from supervqa.intervals import interval

Row = dict[str, Any]
Key = tuple[str, str]
"""A split, and a question's id."""


def paired(workspace: Workspace, dataset: str, first: str, second: str) -> Row:
    """By each run's latest scores, on the split in which they share the most questions."""
    questions = _questions(workspace, dataset)
    before, after = (_answers(workspace, dataset, run, questions) for run in (first, second))
    splits = Counter(split for split, _ in before.keys() & after.keys())
    if not splits:
        raise KgvqaError("They share no scored question. Run `kgvqa eval` on one split with each.")
    folds = task_named(dataset).folds
    tests = [split for split in map(task_named(dataset).test_split, folds) if split in splits]
    chosen = tests if len(tests) > 1 else [max(sorted(splits), key=splits.__getitem__)]
    keys = [key for key in sorted(before) if key[0] in chosen and key in after]
    changes = {key: after[key]["score"] - before[key]["score"] for key in keys}

    def listed(sign: int) -> list[Row]:
        return [
            _changed(questions[key[1]], key[0], before[key], after[key])
            for key in sorted(keys, key=lambda key: -abs(changes[key]))
            if sign * changes[key] > 0
        ]

    difference = _difference(changes, questions)
    data = {"split": "+".join(chosen), "questions": len(keys)}
    return data | difference | {"gained": listed(1), "lost": listed(-1)}


def seed_intervals(workspace: Workspace, reports: Mapping[str, Sequence[Row]]) -> dict[str, Row]:
    """For each variant, those of its mean over seeds, and of its change from the first variant."""
    [first, *_], *_ = reports.values()
    questions, splits = _questions(workspace, first["dataset"]), first["split"].split("+")
    means = {}
    for variant, seeds in reports.items():
        runs = [catalogue.answers_of(workspace, first["dataset"], each["run"]) for each in seeds]
        keys = (key for key in runs[0] if key[0] in (first["split"], *splits))
        means[variant] = {key: fmean(run[key]["score"] for run in runs) for key in keys}
    full = next(iter(means.values()))
    return {
        variant: {
            "interval": _difference(own, questions)["interval"],
            "change_interval": _difference(
                {key: own[key] - full[key] for key in own if key in full}, questions
            )["interval"],
        }
        for variant, own in means.items()
    }


def _difference(changes: Mapping[Key, float], questions: Mapping[str, Question]) -> Row:
    """Each split counts the same, as FVQA's folds do."""
    sizes = Counter(split for split, _ in changes)
    weighted = [(questions[key].image, x, 1 / sizes[split]) for (split, key), x in changes.items()]
    mean = sum(change * weight for _, change, weight in weighted) / max(len(sizes), 1)
    return {"difference": round(100 * mean, 2), "interval": interval(weighted)}


def _questions(workspace: Workspace, name: str) -> dict[str, Question]:
    if (dataset := storage.load_dataset(workspace, name)) is None:
        raise KgvqaError(f"{name} is not in this workspace. Run `kgvqa ingest dataset {name}`.")
    return {str(question.id): question for question in dataset.questions}


def _answers(
    workspace: Workspace, dataset: str, run: str, questions: Mapping[str, Question]
) -> dict[Key, Row]:
    answers, rule = catalogue.answers_of(workspace, dataset, run), task_named(dataset).rule
    # After a new ingest, an id may stand for another question.
    if not answers or not all(
        (question := questions.get(key))
        and question.answers
        and isclose(rule.score(row["answers"][0], question.answers), row["score"], abs_tol=1e-6)
        for (_, key), row in answers.items()
    ):
        raise KgvqaError(
            f"{run} has not been scored on {dataset} as it is now. "
            f"Run `kgvqa eval --dataset {dataset} --run {run}`."
        )
    return answers


def _changed(question: Question, split: str, before: Row, after: Row) -> Row:
    return {
        "question_id": question.id,
        "split": split,
        "question": question.text,
        "references": question.answers,
        "answers": [each["answers"][0] for each in (before, after)],
        "scores": [round(each["score"], 4) for each in (before, after)],
    }
