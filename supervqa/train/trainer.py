"""From prepared data to a finished run: training, calibration, and the run's folder."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import lightning
import torch
from filelock import Timeout

from supervqa.config import Config, Execution, TrainingConfig
from supervqa.data.prepared import EvaluationSet, PreparedData, TrainingSet
from supervqa.files import run_lock
from supervqa.hardware import best_device
from supervqa.models.calibration import Calibration
from supervqa.models.factory import untrained
from supervqa.models.own import OwnModule, identity
from supervqa.run import WEIGHTS, Run
from supervqa.train.distributed import ProcessGroup
from supervqa.train.loop import CHECKPOINT, fit, precision_of
from supervqa.train.warm_start import warm_start

_CALIBRATION, _PRETRAINING = "calibration", "pretraining"
_PRETRAINING_RATE_FACTOR = 3


def top_answers(run: Run, questions: EvaluationSet, group: ProcessGroup) -> list[tuple[str, float]]:
    """Each question's answer and its confidence. The processes share the work, and all get all."""
    rows = torch.arange(len(questions.examples)).tensor_split(group.size)[group.rank]
    with torch.compiler.set_stance("force_eager"):
        outputs = run.predict(questions.examples.select(rows.tolist()), count=1)
    own = [(each.answers[0].text, each.confidences[0]) for each in outputs]
    return [each for part in group.gathered(own) for each in part]


@dataclass(frozen=True, kw_only=True)
class Trainer:
    """With a `parent`, training goes on from that run. `watch` gives a callback for each model.

    Every process of the group makes the same calls.
    """

    say: Callable[[str], None]
    watch: Callable[[], AbstractContextManager[lightning.Callback]]
    execution: Execution = Execution()  # noqa: RUF009
    own: OwnModule | None = None
    parent: Run | None = None

    @contextmanager
    def claim(self, folder: Path) -> Iterator[bool]:
        """Keep other commands out of a run's folder, and yield whether that run is finished."""
        group = ProcessGroup.current()
        with self._lock(folder) if group.is_main else nullcontext():
            if is_finished := group.gathered((folder / WEIGHTS).exists())[0]:
                self._tell(f"{folder.name} is already trained.")
            yield is_finished
            if group.is_main:
                (folder / CHECKPOINT).unlink(missing_ok=True)
                for stage in (_CALIBRATION, _PRETRAINING):
                    shutil.rmtree(folder / stage, ignore_errors=True)
        group.gathered(None)

    def train(self, data: PreparedData, folder: Path) -> Run:
        """Train, calibrate and save the run in a folder that has been claimed."""
        config, group = data.config, ProcessGroup.current()
        run = calibration_run = self._fitted(config, data.training_set, folder)
        if data.calibration_set:
            unscored = data.calibration_set._replace(held_out=None)
            calibration_run = self._fitted(config, unscored, folder / _CALIBRATION)
        calibration = self.parent.calibration if self.parent else Calibration()
        held_out = (data.calibration_set or data.training_set).held_out
        if held_out and config.training.calibrate:
            answers, confidences = zip(*top_answers(calibration_run, held_out, group), strict=True)
            calibration = Calibration.fitted(*torch.tensor([confidences, held_out.scores(answers)]))
        origin = data.origin | {
            "precision": precision_of(config.training, best_device()),
            "own_model": self.own and identity(self.own),
        }
        run = replace(
            run, calibration=calibration, origin=origin, artifacts=data.artifacts, folder=folder
        )
        if group.is_main:
            run.save(folder)
        return run

    def _lock(self, folder: Path) -> AbstractContextManager[object]:
        try:
            return run_lock(folder).acquire(blocking=False)
        except Timeout:
            self.say(f"Waiting for another command, which is training {folder.name}.")
            return run_lock(folder)

    def _fitted(self, config: Config, data: TrainingSet, folder: Path) -> Run:
        if self.parent:
            data = data._replace(examples=data.examples.aligned(self.parent.feature_names))
        run = Run(
            model=untrained(config, data.examples, data.targets, self.own),
            config=config,
            vocabulary=data.vocabulary,
            feature_names=data.examples.feature_names,
            origin={},
        )
        if self.parent:
            warm_start(run, self.parent, self.own)
        training = config.training
        if data.pretraining and not (folder / CHECKPOINT).exists():
            rate = _PRETRAINING_RATE_FACTOR * training.learning_rate
            once = replace(training, epochs=1, learning_rate=rate, schedule="cosine", patience=0)
            self._fit(run, once, data.pretraining, folder / _PRETRAINING, "generated and real ")
        self._fit(run, training, data, folder)
        return run

    def _fit(
        self, run: Run, config: TrainingConfig, data: TrainingSet, folder: Path, kind: str = ""
    ) -> None:
        device, group, held_out = best_device(), ProcessGroup.current(), data.held_out

        def accuracy() -> float:
            assert held_out
            answers = [text for text, _ in top_answers(run, held_out, group)]
            return 100 * fmean(held_out.scores(answers))

        verb = "Resuming" if (folder / CHECKPOINT).exists() else "Training"
        where = f"{f'{group.size} × ' if group.size > 1 else ''}{device.type}"
        count, precision = len(data.examples), precision_of(config, device)
        self._tell(f"{verb} {folder.name} on {count:,} {kind}questions ({where}, {precision})")
        with self.watch() as callback:
            fit(
                run.model,
                config,
                data.examples,
                data.targets,
                folder,
                execution=self.execution,
                callbacks=[callback],
                evaluate=accuracy if held_out else None,
            )

    def _tell(self, message: str) -> None:
        if ProcessGroup.current().is_main:
            self.say(message)
