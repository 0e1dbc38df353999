"""The benchmarks: how each is read, split and scored."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from ingest.datasets import aokvqa, fvqa, gqa, okvqa, own, visual7w, vqa2, vqacp2
from ingest.datasets.records import Question, Reader
from kg.errors import KgvqaError
from kgvqa.datasets.gqa_metrics import gqa_metrics
from supervqa.metrics import (
    AOKVQA_RULE,
    CHOICE_RULE,
    EXACT_RULE,
    FVQA_RULE,
    OWN_RULE,
    VQA_RULE,
    Rule,
    normalise_vqa,
)

Fold = int | None


@dataclass(frozen=True, kw_only=True, slots=True)
class Task:
    name: str
    reader: Reader
    rule: Rule
    scored_split: str
    folds: tuple[Fold, ...] = (None,)
    reports_top3: bool = False
    knowledge: bool = True
    """Whether the graph is used unless the user says otherwise."""
    layout: str = "vqa"
    """Of its results files."""
    breakdowns: Mapping[str, str] = field(default_factory=dict)
    """Besides categories: each one's name in the report, and in a question's details."""
    metrics: Callable[[Sequence[Question], Sequence[str]], Mapping[str, object]] | None = None
    """Further figures, from the questions and the answers given."""
    overlaps: tuple[str, ...] = ()
    """The data sets that train on questions which this one is scored on."""
    tuned_on: str | None = None
    """The split that kgvqa's own weights and settings were chosen on, if others overlap it."""
    is_stemmed: bool = False

    def train_split(self, fold: Fold) -> str:
        return f"train{'' if fold is None else fold}"

    def test_split(self, fold: Fold) -> str:
        return f"{self.scored_split}{'' if fold is None else fold}"

    def stemming(self) -> Task:
        """Scored after both sides are normalised and stemmed. That is never the official rule."""
        import snowballstemmer

        rule, stem_words = self.rule, snowballstemmer.stemmer("porter").stemWords

        @cache
        def stemmed(answer: str) -> str:
            return " ".join(stem_words(normalise_vqa(rule.loosest(answer)).split()))

        def score(answer: str, references: Sequence[str]) -> float:
            return rule.score(stemmed(answer), list(map(stemmed, references)))

        name = f"{rule.name.removesuffix(', no stemming')}, but after Porter stemming"
        return replace(self, rule=rule._replace(name=name, score=score), is_stemmed=True)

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

    def one_fold(self, choice: str | None) -> Fold:
        fold, *others = self.chosen_folds(choice)
        if others:
            raise KgvqaError("The folds share their questions. Give one fold at a time.")
        return fold


_QUESTION_TYPES = {"question_types": "question_type"}
_BENCHMARKS = (
    Task(
        name="fvqa",
        reader=fvqa.READER,
        rule=FVQA_RULE,
        scored_split="test",
        folds=tuple(fvqa.FOLDS),
        reports_top3=True,
        tuned_on="train0",
    ),
    Task(name="okvqa", reader=okvqa.READER, rule=VQA_RULE, scored_split="val"),
    Task(
        name="aokvqa",
        reader=aokvqa.DIRECT_READER,
        rule=AOKVQA_RULE,
        scored_split="val",
        layout="direct_answer",
    ),
    Task(
        name="aokvqa-mc",
        reader=aokvqa.CHOICE_READER,
        rule=CHOICE_RULE,
        scored_split="val",
        layout="multiple_choice",
    ),
    Task(
        name="vqa2",
        reader=vqa2.READER,
        rule=VQA_RULE,
        scored_split="val",
        knowledge=False,
        breakdowns=_QUESTION_TYPES,
        overlaps=("vqacp2",),
    ),
    Task(
        name="vqacp2",
        reader=vqacp2.READER,
        rule=VQA_RULE,
        scored_split="test",
        knowledge=False,
        breakdowns=_QUESTION_TYPES,
        overlaps=("vqa2",),
    ),
    Task(
        name="visual7w",
        reader=visual7w.READER,
        rule=CHOICE_RULE,
        scored_split="test",
        knowledge=False,
        layout="visual7w",
    ),
    Task(
        name="gqa",
        reader=gqa.READER,
        rule=EXACT_RULE,
        scored_split="val",
        knowledge=False,
        layout="gqa",
        breakdowns={"semantic_types": "semantic_type", "detailed_types": "detailed_type"},
        metrics=gqa_metrics,
    ),
)
TASKS = {task.name: task for task in _BENCHMARKS}


def task_named(name: str) -> Task:
    """A benchmark, or under any other name, a user's own data set."""
    for task in _BENCHMARKS:
        if task.name.replace("-", "") == re.sub(r"[-_ ]|v(?=2$)", "", name.lower()):
            return task
    if not re.fullmatch(r"\w[\w-]{0,39}", name):
        raise KgvqaError(
            f"{name!r} cannot name a data set. Use up to 40 letters, digits and hyphens."
        )
    return Task(name=name.lower(), reader=own.READER, rule=OWN_RULE, scored_split="test")
