"""Scores for a set of answers, and their record in the catalogue."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from ingest.datasets.records import Question
from kg.paths import GraphPath
from kgvqa.datasets.tasks import Fold, Task
from kgvqa.workspace import catalogue
from kgvqa.workspace.layout import Workspace
from retrieval.cache import digest
from supervqa.intervals import Weighted, interval

Report = dict[str, Any]


class Answered(NamedTuple):
    """One split's questions, and each one's answers, best first."""

    fold: Fold
    split: str
    questions: list[Question]
    partial: bool
    answers: list[list[str]]
    confidences: Sequence[float] = ()
    paths: Sequence[Sequence[GraphPath]] = ()
    """Those that each first answer cites, if they were asked for."""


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
        return {"accuracy": None, "interval": None, **data, **facts}
    rows, is_ours = [], not facts.keys().isdisjoint(("run", "members", "pipeline"))
    weighted: list[Weighted] = []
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
        images = (question.image for question in part.questions if question.is_scored)
        own = [(image, x, 1 / len(firsts)) for image, x in zip(images, firsts, strict=True)]
        weighted += own
        top1.append(fmean(firsts))
        top3.append(fmean(bests))
        figures = {"accuracy": _percent(firsts), "interval": interval(own)}
        by_part.append({"fold": part.fold, **figures, "questions": len(firsts)})
    overall = interval(weighted) if len(parts) > 1 else by_part[0]["interval"]
    report: Report = {"accuracy": _percent(top1), "interval": overall, **data, **facts}
    report["questions"] = len(rows)
    if task.metrics:
        report |= task.metrics(parts[0].questions, [answers[0] for answers in parts[0].answers])
    if task.reports_top3:
        # A results file has one answer for each question, which says nothing of the top three.
        report["top3"] = _percent(top3) if is_ours else None
        for entry, mean in zip(by_part, top3, strict=True):
            entry["top3"] = _percent([mean]) if is_ours else None
    if parts[0].fold is not None:
        report["folds"] = by_part
    if 0 < len(untuned) < len(rows) and is_ours:
        report["untuned"] = {"accuracy": _percent(untuned), "questions": len(untuned)}
    if len(parts) > 1:
        report["deviation"] = round(100 * stdev(top1), 2)
    for title, groups in by_group.items():
        report[title] = {name: _percent(groups[name]) for name in sorted(groups)}
    evaluation = {name: report[name] for name in ("dataset", "accuracy")} | {
        "split": report["split"] + catalogue.STEMMED * task.is_stemmed,
        "id": digest(report, rows),
        "run": Path(facts["run"]).name if "run" in facts else None,
        "report": report,
    }
    catalogue.save_evaluation(workspace, evaluation, rows)
    return report


def _percent(scores: Sequence[float]) -> float:
    return round(100 * fmean(scores), 2)
