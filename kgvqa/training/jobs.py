"""From a plan to the models that it asks for, each with its questions and its run's name."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kgvqa.datasets import leakage, splits
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.ingestion import require_dataset
from kgvqa.datasets.splits import Scored, is_held_out
from kgvqa.datasets.tasks import Fold, task_named
from kgvqa.evaluation.generalisation import unseen_by
from kgvqa.inputs.dataset_tensors import DatasetTensors
from kgvqa.inputs.spec import InputSpec
from kgvqa.training.plans import Parent, Plan, config_of, parent_of
from kgvqa.training.training_sets import SetBuilder
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import latest_text_model, trained_splits
from retrieval.cache import digest
from supervqa.config import Config, SuperConfig
from supervqa.data.artifacts import TRAINING_PICTURES
from supervqa.data.prepared import PreparedData
from supervqa.metrics import Rule
from supervqa.models.own import OwnModule
from supervqa.run import WEIGHTS
from supervqa.train.naming import run_folder


@dataclass(frozen=True, kw_only=True)
class Job:
    """One model to be trained on `questions`, which are those of `splits`."""

    tensors: DatasetTensors
    rule: Rule
    config: Config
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
        fold, kind = "" if self.fold is None else f"-fold{self.fold}", self.config.model.KIND
        model = "" if kind == SuperConfig.KIND else f"-{kind}"
        return f"{self.tensors.dataset.name}{fold}{model}-{self.preset}"

    @cached_property
    def key(self) -> str:
        start = self.parent and sha256((self.parent.folder / WEIGHTS).read_bytes()).hexdigest()
        return digest(self.tensors.sources, [question.id for question in self.questions], start)

    def folder(self, label: str, key: str) -> Path:
        runs = self.tensors.workspace.runs
        return run_folder(runs, label, key, self.config, self.own, self._is_same_data)

    def _is_same_data(self, origin: dict[str, Any]) -> bool:
        own = self._origin
        return (
            all(origin[name] == own[name] for name in ("dataset_version", "trained_on", "init"))
            and (origin["graph"] or {}).get("version") == (own["graph"] or {}).get("version")
            and InputSpec.pinned(origin["inputs"]) == self.tensors.spec
        )

    @property
    def sets(self) -> SetBuilder:
        known = self.parent.run.vocabulary if self.parent else None
        return SetBuilder(self.tensors, self.rule, self.config, self.may_learn, known)

    def may_learn(self, question: Question) -> bool:
        """Whether a generated question gives away nothing that may be scored."""
        if question.image in self._foreign_images or (self.holdout and is_held_out(question)):
            return False
        is_unseen = unseen_by(self.config.training)
        return not (is_unseen and is_unseen(question))

    @cached_property
    def _foreign_images(self) -> set[str]:
        return splits.foreign_images(self.tensors.dataset, self.splits)

    @property
    def trained_on(self) -> list[dict[str, Any]]:
        """The stages of its training: the parent's, and then its own."""
        name, earlier = self.tensors.dataset.name, self.parent and self.parent.run.origin
        now = {"dataset": name, "fold": self.fold, "holdout": self.holdout, "splits": self.splits}
        return [*(earlier["trained_on"] if earlier else ()), now]

    @cached_property
    def pictures(self) -> leakage.Stages:
        own = leakage.keys_of(self.tensors.dataset, self.questions)
        return [*(self.parent.pictures if self.parent else ()), own]

    @property
    def _origin(self) -> dict[str, Any]:
        dataset = self.tensors.dataset
        return {
            "dataset": dataset.name,
            "dataset_version": dataset.version,
            "fold": self.fold,
            "trained_on": self.trained_on,
            "init": self.parent.folder.name if self.parent else None,
            "preset": self.preset,
            "extractor": dataset.pictures.extractor,
            "inputs": asdict(self.tensors.spec),
            "graph": self.tensors.graph,
        }

    def data(self) -> PreparedData:
        # A parent of this data set has seen all of it, unless it held some out for itself.
        is_seen = self.config.model.CALIBRATES_BY_SECOND_MODEL and any(
            stage["dataset"] == self.tensors.dataset.name for stage in self.trained_on[:-1]
        )
        calibrate = self.config.training.calibrate and not is_seen
        training_set, calibration_set = self.sets.training_sets(self.questions, calibrate)
        real, every = (
            len(x.examples) for x in (training_set, training_set.pretraining or training_set)
        )
        pictures = {TRAINING_PICTURES: leakage.packed(self.pictures)}
        return PreparedData(
            config=self.config,
            training_set=training_set,
            calibration_set=calibration_set,
            origin=self._origin | {"questions": real, "generated_questions": every - real},
            artifacts=self.tensors.featurizer.artifacts | pictures,
        )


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
    config = config_of(plan, task, dataset, len(parts[0]["questions"]), first)
    if is_unseen := unseen_by(config.training):
        for part in parts:
            part["questions"] = [q for q in part["questions"] if not is_unseen(q)]
            part["scored"] = part["scored"] and splits.narrowed(part["scored"], is_unseen)
            if not part["questions"]:
                raise KgvqaError("Every training question is held out as unseen. Hold out less.")
    for part in parts:
        _require_unseen(dataset, part["questions"], part["scored"], part["parent"])
    if first:
        spec = InputSpec.of(first)
    else:
        earlier = latest_text_model(workspace, dataset.version)
        spec = InputSpec.chosen(dataset, config.model, plan.glove, earlier)
    tensors = DatasetTensors(
        workspace, dataset, spec, config.model, first.artifacts if first else {}
    )
    job = Job(
        tensors=tensors,
        rule=task.rule,
        config=config,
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
