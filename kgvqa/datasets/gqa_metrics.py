"""GQA's metrics besides accuracy. Each is None where what it needs was not given."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from ingest.datasets.records import Question


def gqa_metrics(questions: Sequence[Question], answers: Sequence[str]) -> dict[str, float | None]:
    """Among `questions` may be unscored ones, which serve consistency alone."""
    is_right = {q.id: answer in q.answers for q, answer in zip(questions, answers, strict=True)}
    scored = [pair for pair in zip(questions, answers, strict=True) if pair[0].is_scored]
    typed = [question for question, _ in scored if question.category]
    entailing = [q for q, _ in scored if "entailed" in q.details]
    is_whole = all(key in is_right for q in entailing for key in q.details["entailed"])
    offered = [(q.details["choices"], answer) for q, answer in scored if "choices" in q.details]
    return {
        "binary": _percent(is_right[q.id] for q in typed if q.category != "query"),
        "open": _percent(is_right[q.id] for q in typed if q.category == "query"),
        "consistency": _percent(
            fmean(is_right[key] for key in q.details["entailed"])
            for q in entailing
            if is_whole and is_right[q.id]
        ),
        "validity": _percent(answer in choices["valid"] for choices, answer in offered),
        "plausibility": _percent(answer in choices["plausible"] for choices, answer in offered),
        "distribution": _distribution(scored),
        "typed_questions": len(typed),
    }


def _percent(scores: Iterable[float]) -> float | None:
    listed = list(scores)
    return round(100 * fmean(listed), 2) if listed else None


def _distribution(scored: Sequence[tuple[Question, str]]) -> float | None:
    """A chi-square between the counts of the right answers and of the given ones, by group."""
    right: dict[str, Counter[str]] = defaultdict(Counter)
    given: dict[str, Counter[str]] = defaultdict(Counter)
    for question, answer in scored:
        if group := question.details.get("group"):
            right[group][question.answers[0]] += 1
            given[group][answer] += 1
    if not right:
        return None
    misfits = [
        sum((given[group][answer] - count) ** 2 / count for answer, count in counts.items())
        for group, counts in right.items()
    ]
    return round(fmean(misfits, [counts.total() for counts in right.values()]) / 100, 2)
