"""From a plan to the models that it asks for, each with its questions and its run's name."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kgvqa import catalogue, leakage, splits
from kgvqa.console import say
from kgvqa.dataset import Dataset
from kgvqa.epoch_bars import epoch_bars
from kgvqa.generalisation import unseen_by
from kgvqa.ingestion import require_dataset
from kgvqa.lessons import Lessons
from kgvqa.plans import Parent, Plan, parent_of, settings_of
from kgvqa.prepared import Prepared, prepared_for
from kgvqa.run_inputs import Inputs
from kgvqa.runs import trained_splits
from kgvqa.splits import Scored, is_held_out
from kgvqa.tasks import Fold, task_named
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.course import Course
from supervqa.metrics import Rule
from supervqa.own import OwnModule
from supervqa.presets import is_machine
from supervqa.run import TRAINING_PICTURES, WEIGHTS
from supervqa.settings import Execution, Settings
from supervqa.teaching import Teacher, run_name
from supervqa.team import Team


@dataclass(frozen=True, kw_only=True)
class Job:
    """One model to be trained on `questions`, which are those of `splits`."""

    prepared: Prepared
    rule: Rule
    settings: Settings
    preset: str
    questions: Sequence[Question]
    splits: Sequence[str] = ("train",)
    scored: Scored | None = None
    fold: Fold = None
    holdout: bool = False
    parent: Parent | None = None
    own: OwnModule | None = None

    @property
    def label(self) -> str:
        fold = "" if self.fold is None else f"-fold{self.fold}"
        model = "-nsm" if is_machine(self.settings.model.KIND) else ""
        return f"{self.prepared.dataset.name}{fold}{model}-{self.preset}"

    @cached_property
    def key(self) -> str:
        start = self.parent and sha256((self.parent.folder / WEIGHTS).read_bytes()).hexdigest()
        return digest(self.prepared.key, [question.id for question in self.questions], start)

    @property
    def lessons(self) -> Lessons:
        known = self.parent.run.vocabulary if self.parent else None
        return Lessons(self.prepared, self.rule, self.settings, self.may_learn, known)

    def may_learn(self, question: Question) -> bool:
        """Whether a generated question gives away nothing that may be scored."""
        if question.image in self._foreign_images or (self.holdout and is_held_out(question)):
            return False
        is_unseen = unseen_by(self.settings.training)
        return not (is_unseen and is_unseen(question))

    @cached_property
    def _foreign_images(self) -> set[str]:
        return splits.foreign_images(self.prepared.dataset, self.splits)

    @property
    def trained_on(self) -> list[dict[str, Any]]:
        """The stages of its training: the parent's, and then its own."""
        name, earlier = self.prepared.dataset.name, self.parent and self.parent.run.origin
        now = {"dataset": name, "fold": self.fold, "holdout": self.holdout, "splits": self.splits}
        return [*(earlier["trained_on"] if earlier else ()), now]

    @cached_property
    def pictures(self) -> leakage.Stages:
        own = leakage.keys_of(self.prepared.dataset, self.questions)
        return [*(self.parent.pictures if self.parent else ()), own]

    def course(self) -> Course:
        prepared, name = self.prepared, self.prepared.dataset.name
        earlier = self.trained_on[:-1]
        # A parent of this data set has seen all of it, but for what a machine holds out.
        is_new = is_machine(self.settings.model.KIND) or all(e["dataset"] != name for e in earlier)
        lesson, sibling = self.lessons.planned(
            self.questions, self.settings.training.calibrate and is_new
        )
        pretraining = lesson.pretraining or lesson
        origin = {
            "dataset": name,
            "dataset_version": prepared.dataset.version,
            "fold": self.fold,
            "questions": len(lesson.examples),
            "generated_questions": len(pretraining.examples) - len(lesson.examples),
            "trained_on": self.trained_on,
            "init": self.parent.folder.name if self.parent else None,
            "preset": self.preset,
            "extractor": prepared.dataset.pictures.extractor,
            "inputs": asdict(prepared.inputs),
            "graph": prepared.graph,
        }
        return Course(
            settings=self.settings,
            lesson=lesson,
            sibling=sibling,
            origin=origin,
            aids=prepared.aids | {TRAINING_PICTURES: leakage.packed(self.pictures)},
        )

    def trained(self, execution: Execution = Execution()) -> Path:  # noqa: B008
        """Train the model, unless that has been done, and return its folder."""
        folder = self.prepared.workspace.runs / run_name(
            self.label, self.key, self.settings, self.own
        )
        parent = self.parent.run if self.parent else None
        teacher = Teacher(
            say=say, watch=epoch_bars, execution=execution, own=self.own, parent=parent
        )
        teacher.finish(self.course, folder)
        if Team.joined().leads:
            self.record(folder, [self.fold])
        return folder

    def record(self, folder: Path, folds: Sequence[Fold]) -> None:
        row: dict[str, Any] = {
            "name": folder.name,
            "dataset": self.prepared.dataset.name,
            "model": self.own.__name__ if self.own else self.settings.model.KIND,
            "settings": self.settings.to_json(),
            "folds": [fold for fold in folds if fold is not None],
        }
        catalogue.save_run(self.prepared.workspace, row)


def jobs_of(workspace: Workspace, plan: Plan) -> list[Job]:
    """One for each fold."""
    task, own = task_named(plan.dataset), plan.own
    folds = task.chosen_folds(plan.fold)
    if plan.holdout and folds != [task.folds[0]]:
        raise KgvqaError("The folds overlap, so --holdout is for fold 0 alone. Pass --fold 0.")
    if plan.holdout and plan.split:
        raise KgvqaError("--holdout and --split both say what is scored. Give one of them.")
    parents = [parent_of(workspace, plan, task, fold) for fold in folds]
    dataset = require_dataset(workspace, task)
    parts: list[dict[str, Any]] = []
    for fold, parent in zip(folds, parents, strict=True):
        names = splits.training_splits(task, dataset, plan.train_on, fold)
        questions = splits.training_questions(dataset, names, plan.holdout)
        seen = [*names, *(trained_splits(parent.run.origin, task.name) if parent else ())]
        if plan.holdout:
            scored = splits.held_out(task, dataset, names, fold)
        elif split := splits.scored_split(task, dataset, plan.split, fold, seen):
            scored = splits.scored(task, dataset, split, fold, names)
        else:
            scored = None
        parts.append(
            {"fold": fold, "parent": parent, "splits": names}
            | {"questions": questions, "scored": scored}
        )
    first = parents[0].run if parents[0] else None
    settings = settings_of(plan, task, dataset, len(parts[0]["questions"]), first)
    if is_unseen := unseen_by(settings.training):
        for part in parts:
            part["questions"] = [q for q in part["questions"] if not is_unseen(q)]
            part["scored"] = part["scored"] and splits.narrowed(part["scored"], is_unseen)
            if not part["questions"]:
                raise KgvqaError("Every training question is held out as unseen. Hold out less.")
    for part in parts:
        _require_unseen(dataset, part["questions"], part["scored"], part["parent"])
    inputs = Inputs.of(first) if first else Inputs.chosen(dataset, settings.model, plan.glove)
    prepared = prepared_for(workspace, dataset, inputs, settings.model, first.aids if first else {})
    job = Job(
        prepared=prepared,
        rule=task.rule,
        settings=settings,
        preset=plan.preset,
        questions=(),
        holdout=plan.holdout,
        own=own,
    )
    return [replace(job, **part) for part in parts]


def _require_unseen(
    dataset: Dataset, questions: Sequence[Question], scored: Scored | None, parent: Parent | None
) -> None:
    if scored and parent:
        earlier = parent.run.origin["trained_on"]
        leakage.require_unseen(parent.folder.name, earlier, parent.pictures, dataset, scored)
    if scored:
        leakage.require_no_copies(dataset, questions, scored)
