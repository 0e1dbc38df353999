"""Training runs in a workspace. The same command always names the same run, and resumes it."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kg.files import staged
from kgvqa import catalogue
from kgvqa.console import say
from kgvqa.dataset import Dataset
from kgvqa.evaluation import is_held_out, require_questions, score_runs
from kgvqa.fitting import Fitter
from kgvqa.ingestion import require_dataset
from kgvqa.prepared import Prepared
from kgvqa.run_inputs import Inputs
from kgvqa.runs import model_folders
from kgvqa.scoring import Report
from kgvqa.tasks import Fold, Task
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.hardware import best_device
from supervqa.metrics import Rule
from supervqa.run import WEIGHTS, Run
from supervqa.settings import PRESETS, Settings
from supervqa.training import CHECKPOINT, precision_of

_SIBLING = "calibration"
_FEWEST_STEPS_PER_EPOCH, _SMALLEST_BATCH = 16, 2
_FINE_TUNING_PACE = 0.3


class Parent(NamedTuple):
    """The run that training starts from."""

    folder: Path
    run: Run


def train(
    workspace: Workspace,
    task: Task,
    folds: Sequence[Fold],
    preset: str,
    changes: Sequence[str],
    holdout: bool = False,
    init: str | None = None,
) -> Report:
    """`changes` are texts such as "width=128"."""
    if holdout and list(folds) != [task.folds[0]]:
        raise KgvqaError("The folds overlap, so --holdout is for fold 0 alone. Pass --fold 0.")
    parents = [None if init is None else _parent(workspace, init, task, f, holdout) for f in folds]
    dataset = require_dataset(workspace, task)
    parts = []
    for fold in folds:
        split = task.train_split(fold)
        parts.append([q for q in dataset.available(split) if not (holdout and is_held_out(q))])
        require_questions(parts[-1], dataset, split)
    first = parents[0].run if parents[0] else None
    settings = _suited(preset, len(parts[0]), first).changed(changes)
    inputs = Inputs.of(first) if first else Inputs.chosen(dataset, settings.model)
    prepared = Prepared(
        workspace, dataset, inputs, settings.model, first.path_encoder if first else None
    )
    folders = [
        train_run(prepared, questions, task.rule, settings, preset, fold, holdout, parent)
        for questions, fold, parent in zip(parts, folds, parents, strict=True)
    ]
    folder = folders[0]
    if len(folds) > 1:
        key = digest([each.name for each in folders])
        folder = _run_folder(workspace, f"{task.name}-all-{preset}", settings, key)
        with _lock(folder):
            if not folder.exists():
                with staged(folder) as staging:
                    for fold, each in zip(folds, folders, strict=True):
                        shutil.copytree(each, staging / f"fold{fold}")
        _record(workspace, folder, dataset, folds, settings)
    runs = [Run.load(each) for each in folders]
    return score_runs(prepared, task, folder, runs, holdout)


def _suited(preset: str, questions: int, parent: Run | None) -> Settings:
    """The preset, with the parent's model, and with steps enough for a small data set."""
    settings = PRESETS[preset]
    training = settings.training
    if preset == "default":
        fitting = max(_SMALLEST_BATCH, questions // _FEWEST_STEPS_PER_EPOCH)
        training = replace(training, batch_size=min(training.batch_size, fitting))
    if parent is None:
        return replace(settings, training=training)
    rate, loss = _FINE_TUNING_PACE * training.learning_rate, parent.settings.training.loss
    return replace(parent.settings, training=replace(training, learning_rate=rate, loss=loss))


def _parent(workspace: Workspace, name: str, task: Task, fold: Fold, holdout: bool) -> Parent:
    """Of a run's models, one that has not been trained on what will be scored."""
    for folder in model_folders(workspace, name)[1]:
        run = Run.load(folder)
        same = [each for each in run.origin["trained_on"] if each["dataset"] == task.name]
        if all(each["fold"] == fold and (each["holdout"] or not holdout) for each in same):
            return Parent(folder, run)
    raise KgvqaError(
        f"{name} was trained on questions of {task.name} that this run would be scored on. "
        "Start from a run with the same --fold and --holdout, or from another data set's."
    )


def train_run(
    prepared: Prepared,
    questions: Sequence[Question],
    rule: Rule,
    settings: Settings,
    preset: str,
    fold: Fold = None,
    holdout: bool = False,
    parent: Parent | None = None,
) -> Path:
    """Train one model on `questions`, unless that has been done, and return its folder."""
    workspace, dataset = prepared.workspace, prepared.dataset
    label = f"{dataset.name}{'' if fold is None else f'-fold{fold}'}-{preset}"
    start = sha256((parent.folder / WEIGHTS).read_bytes()).hexdigest() if parent else None
    key = digest(prepared.key, [question.id for question in questions], start)
    folder = _run_folder(workspace, label, settings, key)
    earlier = parent.run.origin["trained_on"] if parent else []
    origin = {
        "dataset": dataset.name,
        "dataset_version": dataset.version,
        "fold": fold,
        "questions": len(questions),
        "trained_on": [*earlier, {"dataset": dataset.name, "fold": fold, "holdout": holdout}],
        "init": parent.folder.name if parent else None,
        "preset": preset,
        "precision": precision_of(settings.training, best_device()),
        "extractor": dataset.extractor,
        "inputs": asdict(prepared.inputs),
        "graph": prepared.graph,
    }
    with _lock(folder):
        if (folder / WEIGHTS).exists():
            say(f"{folder.name} is already trained.")
        else:
            fitter = Fitter(prepared, rule, settings, parent.run if parent else None)
            run = fitter.fitted(questions, folder)
            # No question is new to a parent that has been trained on this data set.
            if settings.training.calibrate and all(e["dataset"] != dataset.name for e in earlier):
                calibration = fitter.calibration(questions, folder / _SIBLING)
                run = replace(run, calibration=calibration or run.calibration)
            weights = prepared.encoder.weights if prepared.encoder else None
            replace(run, origin=origin, path_encoder=weights).save(folder)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(folder / _SIBLING, ignore_errors=True)
    _record(workspace, folder, dataset, [fold], settings)
    return folder


def _run_folder(workspace: Workspace, label: str, settings: Settings, key: str) -> Path:
    return (
        workspace.runs / f"{label}-seed{settings.training.seed}-{digest(asdict(settings), key)[:8]}"
    )


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.parent / ".locks" / folder.name)


def _record(
    workspace: Workspace, folder: Path, dataset: Dataset, folds: Sequence[Fold], settings: Settings
) -> None:
    row = {"name": folder.name, "dataset": dataset.name, "settings": asdict(settings)}
    catalogue.save_run(workspace, row | {"folds": [fold for fold in folds if fold is not None]})
