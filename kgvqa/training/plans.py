"""What a user asks to have trained, and the settings that follow from it and from the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kg.errors import KgvqaError
from kgvqa.datasets import leakage
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.tasks import Fold, Task
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import model_folders
from supervqa.config import ALL_PATHS, Config, NsmConfig, SuperConfig
from supervqa.data.artifacts import TRAINING_PICTURES
from supervqa.models.own import OwnModule, own_module
from supervqa.presets import for_size, preset_of
from supervqa.run import Run

_FINE_TUNING_RATE_FACTOR = 0.3
_MOST_REGIONS = 100


@dataclass(frozen=True, kw_only=True, slots=True)
class Plan:
    """The options of `kgvqa train`, as plain values that can be sent to other processes."""

    dataset: str
    model: str | OwnModule = "super"
    preset: str = "default"
    fold: str | None = None
    changes: Sequence[str] = ()
    """Texts such as "width=128"."""
    knowledge: bool | None = None
    train_on: Sequence[str] = ()
    split: str | None = None
    holdout: bool = False
    init: str | None = None
    glove: Path | None = None

    def __post_init__(self) -> None:
        if self.glove and (self.init or str(self.model).lower() != NsmConfig.KIND):
            raise KgvqaError("--glove is for a new state machine. Give --model nsm, and no --init.")

    @property
    def own(self) -> OwnModule | None:
        return own_module(self.model)


class Parent(NamedTuple):
    """The run that training starts from."""

    folder: Path
    run: Run
    pictures: leakage.Stages


def config_of(
    plan: Plan, task: Task, dataset: Dataset, questions: int, parent: Run | None
) -> Config:
    """The preset, with the parent's model or one that suits the data, and the user's changes."""
    preset = for_size(preset_of(plan.model, plan.preset), plan.preset, questions)
    model, training = preset.model, preset.training
    if parent:
        rate, loss = _FINE_TUNING_RATE_FACTOR * training.learning_rate, parent.config.training.loss
        model, training = parent.config.model, replace(training, learning_rate=rate, loss=loss)
    if isinstance(model, NsmConfig):
        if plan.knowledge:
            raise KgvqaError("The state machine does not use the graph. Leave out --knowledge.")
        return Config(model=model, training=training).changed(plan.changes)
    if not parent and dataset.pictures.source == "features":
        most = max(entry.rows for entry in dataset.pictures.entries.values())
        model = replace(model, regions=min(most, _MOST_REGIONS))
    if not _uses_knowledge(plan, task, parent):
        model = replace(model, paths=0)
    elif not model.paths:
        model = replace(model, paths=preset.model.paths)
    config = Config(model=model, training=training)
    # An own model scores the training answers, so no candidates are gathered for it.
    changes = [*plan.changes, *(["answer_head=classifier"] if plan.own else [])]
    chosen = config.changed(changes).model
    if isinstance(chosen, SuperConfig) and chosen.answer_head != model.answer_head:
        count = ALL_PATHS if chosen.answer_head == "evidence" else model.attended_paths
        config = config.changed([f"paths={model.paths and count}"])
    return config.changed(changes)


def _uses_knowledge(plan: Plan, task: Task, parent: Run | None) -> bool:
    if plan.knowledge is not None:
        return plan.knowledge
    if any(change.lower().replace(" ", "") == "knowledge=true" for change in plan.changes):
        return True
    return parent.config.model.paths > 0 if parent else task.knowledge


def parent_of(workspace: Workspace, plan: Plan, task: Task, fold: Fold) -> Parent | None:
    """Of the models of the run in `--init`, one that has not seen what will be scored."""
    if plan.init is None:
        return None
    for folder in model_folders(workspace, plan.init)[1]:
        run = Run.load(folder, plan.own)
        if run.config.model.KIND != preset_of(plan.model, plan.preset).model.KIND:
            raise KgvqaError(f"{plan.init} is another model. Give --model {run.model.KIND}.")
        earlier = run.origin["trained_on"]
        same = [each for each in earlier if each["dataset"] == task.name]
        is_fair = all(e["fold"] == fold and (e["holdout"] or not plan.holdout) for e in same)
        if is_fair and not any(each["dataset"] in task.overlaps for each in earlier):
            stored = run.artifacts.get(TRAINING_PICTURES)
            return Parent(folder, run, leakage.stages_of(workspace, run.origin, stored))
    raise KgvqaError(
        f"{plan.init} was trained on questions of {task.name} that this run would be scored on. "
        "Start from a run with the same --fold and --holdout, or from another data set's."
    )
