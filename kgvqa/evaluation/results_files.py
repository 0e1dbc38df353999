"""Scoring anyone's results file."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from ingest.datasets.records import Question
from ingest.results import Result, read_results
from kg.errors import KgvqaError
from kg.files import replace_text
from kgvqa.datasets import splits, storage
from kgvqa.datasets.ingestion import official_questions
from kgvqa.datasets.tasks import Task
from kgvqa.evaluation.details import require_format, with_details
from kgvqa.evaluation.scoring import Answered, Report, score
from kgvqa.workspace.layout import Workspace
from retrieval.cache import digest
from supervqa.metrics import normalise_vqa
from supervqa.results import KEYED_LAYOUTS

_SAMPLED_IDS = 3


def score_file(
    workspace: Workspace,
    task: Task,
    path: Path,
    fold: str | None,
    split_name: str | None = None,
    details: Path | None = None,
) -> Report:
    results = read_results(path, task.layout if task.layout in KEYED_LAYOUTS else None)
    require_format(details, path)
    named = sorted({result.fold for result in results if result.fold is not None})
    if fold is None and named:
        folds = [each for number in named for each in task.chosen_folds(str(number))]
    else:
        folds = task.chosen_folds(fold)
    if dataset := storage.load_dataset(workspace, task.name):
        questions = [*dataset.questions, *dataset.left_out]
    else:
        questions = official_questions(workspace, task)
    known_ids = {str(question.id) for question in questions}
    parts = []
    for each in folds:
        own = [result for result in results if result.fold in (None, each)]
        given = {result.question_id: result.answer for result in own}
        split = task.test_split(each)
        if split_name:
            known = {name for question in questions for name in question.splits}
            split = splits.split_named(task, known, split_name, each)
        within = [question for question in questions if split in question.splits]
        whole = asked = [question for question in within if question.is_scored]
        if dataset and any(str(question.id) not in given for question in whole):
            asked = [q for q in whole if q.image in dataset.pictures] or whole
        if not asked:
            raise KgvqaError(f"{task.name} has no {split} questions. Ingest its official files.")
        if not all(question.answers for question in asked):
            raise KgvqaError(f"The answers of {split} are not public. Submit {path} to be scored.")
        if faults := _wrong_ids(task, own, asked, known_ids):
            raise KgvqaError(
                f"{path} must answer each of the {len(asked):,} questions of {split} once, but of "
                f"the ids there are {'; '.join(faults)}. Check --dataset and --split."
            )
        partial = len(asked) < len(whole) or splits.leaves_out(task, questions, each)
        asked = asked + [q for q in within if not q.is_scored and str(q.id) in given]
        answers = [[given[str(question.id)]] for question in asked]
        parts.append(Answered(each, split, asked, partial, answers))
    facts = {"predictions": str(path.resolve()), **_hint(task, parts)}
    return with_details(score(workspace, task, parts, facts), details, workspace, task, parts)


def save_results(workspace: Workspace, name: str, results: object) -> Path:
    path = workspace.predictions / f"{name}-{digest(results)[:8]}.json"
    replace_text(path, json.dumps(results))
    return path


def _wrong_ids(
    task: Task, results: Sequence[Result], asked: Sequence[Question], known: Collection[str]
) -> list[str]:
    counts = Counter(result.question_id for result in results)
    faults = {
        f"unknown to {task.name}": [key for key in counts if key not in known],
        "repeated": [key for key in counts if counts[key] > 1],
        "missing": [str(question.id) for question in asked if str(question.id) not in counts],
    }
    return [f"{len(ids):,} {fault} ({_sample(ids)})" for fault, ids in faults.items() if ids]


def _sample(ids: Sequence[str]) -> str:
    return ", ".join(key[:40] for key in ids[:_SAMPLED_IDS]) + ", ..." * (len(ids) > _SAMPLED_IDS)


def _hint(task: Task, parts: Sequence[Answered]) -> Report:
    """Language models write "Yes.", which most rules count as wrong."""
    lost = [
        (answer, reference)
        for part in parts
        for question, (answer, *_) in zip(part.questions, part.answers, strict=True)
        if question.is_scored and not task.rule.score(answer, question.answers)
        for reference in _alike(answer, question.answers)[:1]
    ]
    if task.is_stemmed or not lost:
        return {}
    return {
        "hint": f"{len(lost):,} wrong answers differ from the right one only in case, punctuation, "
        f"articles or number words, such as {lost[0][0]!r} for {lost[0][1]!r}. The benchmark's "
        "rule counts those. Write the answers as it does, or pass --stem."
    }


def _alike(answer: str, references: Sequence[str]) -> list[str]:
    return [each for each in references if normalise_vqa(each) == normalise_vqa(answer)]
