"""The answer vocabulary and the training targets, from training annotations alone."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from supervqa.errors import SuperVqaError
from supervqa.metrics import Rule


class Answer(NamedTuple):
    text: str
    """As the benchmark spells it, for results files."""
    display: str
    """As people wrote it: OK-VQA's references are stems, such as "motorcycl"."""


def answer_targets(
    references: Sequence[Sequence[Answer]], rule: Rule, limit: int
) -> tuple[list[Answer], list[dict[int, float]]]:
    """The `limit` answers that would earn the most, and what each earns on each question."""
    spellings: dict[str, Counter[Answer]] = defaultdict(Counter)
    earned: list[dict[str, float]] = []
    totals: dict[str, float] = defaultdict(float)
    for given in references:
        texts = [answer.text for answer in given]
        scores = {rule.group(text): rule.score(text, texts) for text in dict.fromkeys(texts)}
        scores.pop("", None)
        for answer in given:
            spellings[rule.group(answer.text)][answer] += 1
        for group, score in scores.items():
            totals[group] += score
        earned.append(scores)
    groups = sorted(totals, key=lambda group: (-totals[group], group))[:limit]
    if not groups:
        raise SuperVqaError("No training question has an answer. Check the annotation files.")
    index = {group: number for number, group in enumerate(groups)}
    vocabulary = [spellings[group].most_common(1)[0][0] for group in groups]
    return vocabulary, [{index[g]: s for g, s in each.items() if g in index} for each in earned]
