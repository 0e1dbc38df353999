"""Scores for a set of answers, and their record in the catalogue."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from ingest.datasets.records import Question
from ingest.results import read_results
from kg.errors import KgvqaError
from kgvqa import catalogue, splits
from kgvqa.ingestion import official_questions
from kgvqa.tasks import Fold, Task
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.metrics import normalise_vqa

Report = dict[str, Any]

_SAMPLED_IDS = 3


class Answered(NamedTuple):
    """One split's questions, and each one's answers, best first."""

    fold: Fold
    split: str
    questions: list[Question]
    partial: bool
    answers: list[list[str]]


def score_file(
    workspace: Workspace, task: Task, path: Path, fold: str | None, split_name: str | None = None
) -> Report:
    results = read_results(path)
    named = sorted({result.fold for result in results if result.fold is not None})
    if fold is None and named:
        folds = [each for number in named for each in task.chosen_folds(str(number))]
    else:
        folds = task.chosen_folds(fold)
    dataset = catalogue.load_dataset(workspace, task.name)
    questions = (
        [*dataset.questions, *dataset.left_out] if dataset else official_questions(workspace, task)
    )
    known_ids, known_splits = (
        {str(q.id) for q in questions},
        {s for q in questions for s in q.splits},
    )
    parts = []
    for each in folds:
        own = [result for result in results if result.fold in (None, each)]
        given = {result.question_id: result.answer for result in own}
        split = task.test_split(each)
        if split_name:
            split = splits.split_named(task, known_splits, split_name, each)
        within = [question for question in questions if split in question.splits]
        whole = asked = [question for question in within if question.is_scored]
        if dataset and any(str(question.id) not in given for question in whole):
            asked = [q for q in whole if q.image in dataset.pictures] or whole
        if not asked:
            raise KgvqaError(f"{task.name} has no {split} questions. Ingest its official files.")
        if not all(question.answers for question in asked):
            raise KgvqaError(f"The answers of {split} are not public. Submit {path} to be scored.")
        counts = Counter(result.question_id for result in own)
        faults = {
            f"unknown to {task.name}": [key for key in given if key not in known_ids],
            "repeated": [key for key in given if counts[key] > 1],
            "missing": [str(q.id) for q in asked if str(q.id) not in given],
        }
        if any(faults.values()):
            listed = (
                f"{len(ids):,} {fault} ({_sample(ids)})" for fault, ids in faults.items() if ids
            )
            raise KgvqaError(
                f"{path} must answer each of the {len(asked):,} questions of {split} once, but of "
                f"the ids there are {'; '.join(listed)}. Check --dataset and --split."
            )
        partial = len(asked) < len(whole) or splits.leaves_out(task, questions, each)
        asked = asked + [q for q in within if not q.is_scored and str(q.id) in given]
        answers = [[given[str(question.id)]] for question in asked]
        parts.append(Answered(each, split, asked, partial, answers))
    return score(workspace, task, parts, {"predictions": str(path.resolve()), **_hint(task, parts)})


def _sample(ids: Sequence[str]) -> str:
    return ", ".join(
        [*(key[:40] for key in ids[:_SAMPLED_IDS]), *["..."] * (len(ids) > _SAMPLED_IDS)]
    )


def _hint(task: Task, parts: Sequence[Answered]) -> Report:
    """Language models write "Yes.", which most rules count as wrong."""
    lost = [
        (answer, reference)
        for part in parts
        for question, (answer, *_) in zip(part.questions, part.answers, strict=True)
        if question.is_scored and not task.rule.score(answer, question.answers)
        for reference in _alike(answer, question.answers)[:1]
    ]
    hint = (
        f"{len(lost):,} wrong answers differ from the right one only in case, punctuation, "
        "articles or number words, such as {!r} for {!r}. The benchmark's rule counts those. "
        "Write the answers as it does, or pass --stem."
    )
    return {"hint": hint.format(*lost[0])} if lost and not task.is_stemmed else {}


def _alike(answer: str, references: Sequence[str]) -> list[str]:
    return [each for each in references if normalise_vqa(each) == normalise_vqa(answer)]


def score(workspace: Workspace, task: Task, parts: Sequence[Answered], facts: Report) -> Report:
    """Score and record the answers. `facts` says where they came from, and joins the report."""
    data = {
        "questions": sum(len(part.questions) for part in parts),
        "dataset": task.name,
        "split": "+".join(part.split for part in parts) or None,
        "rule": task.rule.name,
        "partial": any(part.partial for part in parts),
    }
    if not (parts and all(question.answers for part in parts for question in part.questions)):
        return {"accuracy": None, **data, **facts}
    rows = []
    by_part: list[Report] = []
    top1, top3, untuned = [], [], []
    by_group: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        firsts, bests = [], []
        for question, answers in zip(part.questions, part.answers, strict=True):
            if not question.is_scored:
                continue
            scores = [task.rule.score(answer, question.answers) for answer in answers]
            firsts.append(scores[0])
            bests.append(max(scores[:3]))
            if task.tuned_on and task.tuned_on not in question.splits:
                untuned.append(scores[0])
            if question.category:
                by_group["categories"][question.category].append(scores[0])
            for title, detail in task.breakdowns.items():
                if group := question.details.get(detail):
                    by_group[title][group].append(scores[0])
            place = {"split": part.split, "question_id": str(question.id)}
            rows.append(place | {"answers": answers, "score": scores[0]})
        top1.append(fmean(firsts))
        top3.append(fmean(bests))
        by_part.append({"fold": part.fold, "accuracy": _percent(firsts), "questions": len(firsts)})
    report: Report = {"accuracy": _percent(top1), **data, **facts}
    report["questions"] = len(rows)
    if task.metrics:
        report |= task.metrics(parts[0].questions, [answers[0] for answers in parts[0].answers])
    if task.reports_top3:
        # A results file has one answer for each question, which says nothing of the top three.
        ranked = "run" in facts or "members" in facts
        report["top3"] = _percent(top3) if ranked else None
        for entry, mean in zip(by_part, top3, strict=True):
            entry["top3"] = _percent([mean]) if ranked else None
    if parts[0].fold is not None:
        report["folds"] = by_part
    if 0 < len(untuned) < len(rows) and ("run" in facts or "members" in facts):
        report["untuned"] = {"accuracy": _percent(untuned), "questions": len(untuned)}
    if len(parts) > 1:
        report["deviation"] = round(100 * stdev(top1), 2)
    for title, groups in by_group.items():
        report[title] = {name: _percent(groups[name]) for name in sorted(groups)}
    evaluation = {name: report[name] for name in ("dataset", "accuracy")} | {
        "split": report["split"] + " (stemmed)" * task.is_stemmed,
        "id": digest(report, rows),
        "run": Path(facts["run"]).name if "run" in facts else None,
        "report": report,
    }
    catalogue.save_evaluation(workspace, evaluation, rows)
    return report


def _percent(scores: Sequence[float]) -> float:
    return round(100 * fmean(scores), 2)
