"""Scores for a set of answers, and their record in the catalogue."""

from collections import defaultdict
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

Report = dict[str, Any]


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
    questions = dataset.questions if dataset else official_questions(workspace, task)
    if unknown := {r.question_id for r in results} - {str(q.id) for q in questions}:
        raise KgvqaError(
            f"{path} answers {len(unknown)} questions that are not in {task.name}, "
            f"such as {min(unknown)}. Check --dataset."
        )
    parts = []
    for each in folds:
        given: dict[str, str] = {}
        for result in results:
            if result.fold in (None, each):
                if result.question_id in given:
                    raise KgvqaError(
                        f"{path} answers question {result.question_id} twice. Keep one."
                    )
                given[result.question_id] = result.answer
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
        if missing := [question.id for question in asked if str(question.id) not in given]:
            raise KgvqaError(
                f"{path} lacks {len(missing)} of the {len(asked)} questions of {split}, "
                f"such as {missing[0]}. It must answer them all."
            )
        partial = len(asked) < len(whole) or splits.leaves_out(task, questions, each)
        asked = asked + [q for q in within if not q.is_scored and str(q.id) in given]
        answers = [[given[str(question.id)]] for question in asked]
        parts.append(Answered(each, split, asked, partial, answers))
    return score(workspace, task, parts, {"predictions": str(path.resolve())})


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
    top1, top3 = [], []
    by_group: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        firsts, bests = [], []
        for question, answers in zip(part.questions, part.answers, strict=True):
            if not question.is_scored:
                continue
            scores = [task.rule.score(answer, question.answers) for answer in answers]
            firsts.append(scores[0])
            bests.append(max(scores[:3]))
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
