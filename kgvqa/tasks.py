"""The benchmarks: how each is read, split and scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ingest.datasets import fvqa, okvqa, own
from ingest.datasets.records import Question, Reader
from kg.errors import KgvqaError
from kgvqa.dataset import Dataset
from supervqa.metrics import FVQA_RULE, OWN_RULE, VQA_RULE, Rule

Fold = int | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    name: str
    reader: Reader
    rule: Rule
    scored_split: str
    folds: tuple[Fold, ...] = (None,)
    reports_top3: bool = False

    def train_split(self, fold: Fold) -> str:
        return f"train{'' if fold is None else fold}"

    def test_split(self, fold: Fold) -> str:
        return f"{self.scored_split}{'' if fold is None else fold}"

    def leaves_out(self, questions: Sequence[Question], fold: Fold) -> bool:
        """Whether some questions are on neither side of the split, as with a shortened list."""
        sides = {self.train_split(fold), self.test_split(fold)}
        return any(sides.isdisjoint(question.splits) for question in questions)

    def is_partial(self, dataset: Dataset, fold: Fold) -> bool:
        """Whether a model trained and scored on `dataset` sees less than the benchmark's fold."""
        return bool(dataset.missing_images) or self.leaves_out(dataset.questions, fold)

    def chosen_folds(self, choice: str | None) -> list[Fold]:
        """The folds that the text of `--fold` stands for."""
        if choice is None:
            return [self.folds[0]]
        if self.folds == (None,):
            raise KgvqaError(f"{self.name} has no folds. Leave out --fold.")
        chosen = [fold for fold in self.folds if choice.lower() in ("all", str(fold))]
        if not chosen:
            raise KgvqaError(f"--fold must be 0 to {self.folds[-1]} or all, but is {choice!r}.")
        return chosen


TASKS = {
    "fvqa": Task(
        name="fvqa",
        reader=fvqa.READER,
        rule=FVQA_RULE,
        scored_split="test",
        folds=tuple(fvqa.FOLDS),
        reports_top3=True,
    ),
    "okvqa": Task(name="okvqa", reader=okvqa.READER, rule=VQA_RULE, scored_split="val"),
}


def task_named(name: str) -> Task:
    """A benchmark, or under any other name, a user's own data set."""
    if task := TASKS.get(name.lower().replace("-", "")):
        return task
    if not re.fullmatch(r"\w[\w-]{0,39}", name):
        raise KgvqaError(
            f"{name!r} cannot name a data set. Use up to 40 letters, digits and hyphens."
        )
    return Task(name=name.lower(), reader=own.READER, rule=OWN_RULE, scored_split="test")
