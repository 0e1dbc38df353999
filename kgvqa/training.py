"""Training runs in a workspace. The same command always names the same run, and resumes it."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import lightning
import torch
from filelock import FileLock

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kg.files import staged
from kgvqa import catalogue, pretrained
from kgvqa.console import progress, say
from kgvqa.dataset import Dataset
from kgvqa.evaluation import is_held_out, require_questions, score_runs
from kgvqa.ingestion import require_dataset
from kgvqa.prepared import Prepared
from kgvqa.regions import feature_width
from kgvqa.scoring import Report
from kgvqa.tasks import Fold, Task
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.answers import Answer, Vocabulary
from supervqa.calibration import Calibration
from supervqa.hardware import best_device
from supervqa.metrics import Rule
from supervqa.run import WEIGHTS, Run
from supervqa.settings import Settings
from supervqa.training import CHECKPOINT, fit, precision_of, shapes_of

_SIBLING = "calibration"
_FEWEST_TO_CALIBRATE = 20


def train(
    workspace: Workspace,
    task: Task,
    folds: Sequence[Fold],
    preset: str,
    settings: Settings,
    holdout: bool = False,
) -> Report:
    if holdout and list(folds) != [task.folds[0]]:
        raise KgvqaError("The folds overlap, so --holdout is for fold 0 alone. Pass --fold 0.")
    dataset = require_dataset(workspace, task)
    prepared = prepare(workspace, dataset, settings)
    folders = []
    for fold in folds:
        split = task.train_split(fold)
        questions = [q for q in dataset.available(split) if not (holdout and is_held_out(q))]
        require_questions(questions, dataset, split)
        folders.append(train_run(prepared, questions, task.rule, settings, preset, fold))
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


def prepare(workspace: Workspace, dataset: Dataset, settings: Settings) -> Prepared:
    features = max(map(feature_width, dataset.pictures.values()))
    return Prepared(workspace, dataset, pretrained.text_model_name(), settings.model, features)


def train_run(
    prepared: Prepared,
    questions: Sequence[Question],
    rule: Rule,
    settings: Settings,
    preset: str,
    fold: Fold = None,
) -> Path:
    """Train one model on `questions`, unless that has been done, and return its folder."""
    workspace, dataset = prepared.workspace, prepared.dataset
    label = f"{dataset.name}{'' if fold is None else f'-fold{fold}'}-{preset}"
    key = digest(prepared.key, [question.id for question in questions])
    folder = _run_folder(workspace, label, settings, key)
    with _lock(folder):
        if (folder / WEIGHTS).exists():
            say(f"{folder.name} is already trained.")
        else:
            run = _fitted(prepared, questions, rule, settings, folder)
            origin = {
                "dataset": dataset.name,
                "dataset_version": dataset.version,
                "fold": fold,
                "questions": len(questions),
                "preset": preset,
                "precision": precision_of(settings.training, best_device()),
                "text_model": prepared.text_model,
                "extractor": dataset.extractor,
                "graph": prepared.graph,
            }
            if settings.training.calibrate:
                calibration = _calibration(prepared, questions, rule, settings, folder / _SIBLING)
                run = replace(run, calibration=calibration)
            weights = prepared.encoder.weights if prepared.encoder else None
            replace(run, origin=origin, path_encoder=weights).save(folder)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        shutil.rmtree(folder / _SIBLING, ignore_errors=True)
    _record(workspace, folder, dataset, [fold], settings)
    return folder


def _fitted(
    prepared: Prepared, questions: Sequence[Question], rule: Rule, settings: Settings, folder: Path
) -> Run:
    references = [list(map(Answer, q.answers, q.written_answers)) for q in questions]
    vocabulary = Vocabulary.of(references, rule, settings.model.answers)
    examples = vocabulary.placed(prepared.examples(questions))
    targets = vocabulary.targets(references, examples, prepared.encode)
    device = best_device()
    verb = "Resuming" if (folder / CHECKPOINT).exists() else "Training"
    precision = precision_of(settings.training, device)
    say(f"{verb} {folder.name} on {len(questions):,} questions ({device}, {precision})")
    with ExitStack() as bars:
        model = fit(settings, examples, targets, folder, callbacks=[_EpochBars(bars)])
    shapes = shapes_of(examples, targets)
    return Run(model=model, settings=settings, shapes=shapes, vocabulary=vocabulary, origin={})


def _calibration(
    prepared: Prepared, questions: Sequence[Question], rule: Rule, settings: Settings, folder: Path
) -> Calibration:
    """From a second model that lacks some training images, so that the first has them all."""
    held_out = [question for question in questions if is_held_out(question, "calibration")]
    others = [question for question in questions if not is_held_out(question, "calibration")]
    if min(len(held_out), len(others)) < _FEWEST_TO_CALIBRATE:
        return Calibration()
    sibling = _fitted(prepared, others, rule, settings, folder)
    predictions = sibling.predict(prepared.examples(held_out), count=1)
    pairs = [
        (each.confidences[0], rule.score(each.answers[0].text, question.answers))
        for each, question in zip(predictions, held_out, strict=True)
    ]
    return Calibration.fitted(*torch.tensor(pairs).T)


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


class _EpochBars(lightning.Callback):
    def __init__(self, bars: ExitStack) -> None:
        self._bars = bars

    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        title = f"Epoch {trainer.current_epoch + 1:>2}/{trainer.max_epochs}"
        if (loss := trainer.callback_metrics.get("loss")) is not None:
            title += f", from loss {loss:6.3f}"
        self._bars.close()
        self._advance = self._bars.enter_context(
            progress(f"{title:<29}", int(trainer.num_training_batches))
        )

    def on_train_batch_end(self, *arguments: Any, **named: Any) -> None:
        self._advance(1)
