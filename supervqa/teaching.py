"""From a course to a finished run: training, calibration, and the run's folder."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import lightning
import torch
from filelock import Timeout

from supervqa.calibration import Calibration
from supervqa.course import Course, Exam, Lesson
from supervqa.files import run_lock
from supervqa.hardware import best_device
from supervqa.inheritance import inherit
from supervqa.models import untrained
from supervqa.own import OwnModule, identity
from supervqa.run import WEIGHTS, Run
from supervqa.settings import Execution, Settings, TrainingSettings
from supervqa.team import Team
from supervqa.training import CHECKPOINT, fit, precision_of

_SIBLING, _PRETRAINING = "calibration", "pretraining"
_PRETRAINING_PACE = 3


def run_name(label: str, key: str, settings: Settings, own: OwnModule | None = None) -> str:
    """`key` stands for the data. The same of everything names the same run."""
    parts = json.dumps([key, settings.to_json(), own and identity(own)], sort_keys=True)
    model = f"-{own.__name__.lower()}" if own else ""
    digest = hashlib.sha256(parts.encode()).hexdigest()[:8]
    return f"{label}{model}-seed{settings.training.seed}-{digest}"


def best_answers(run: Run, exam: Exam, team: Team) -> list[tuple[str, float]]:
    """Each question's answer and its confidence. The team shares the work, and all get all."""
    rows = torch.arange(len(exam.examples)).tensor_split(team.size)[team.rank]
    with torch.compiler.set_stance("force_eager"):
        predictions = run.predict(exam.examples.select(rows.tolist()), count=1)
    own = [(each.answers[0].text, each.confidences[0]) for each in predictions]
    return [each for part in team.gathered(own) for each in part]


@dataclass(frozen=True, kw_only=True)
class Teacher:
    """With a `parent`, training goes on from that run. `watch` gives a callback for each model."""

    say: Callable[[str], None]
    watch: Callable[[], AbstractContextManager[lightning.Callback]]
    execution: Execution = Execution()  # noqa: RUF009
    own: OwnModule | None = None
    parent: Run | None = None

    def finish(self, course: Callable[[], Course], folder: Path) -> None:
        """Train the run in `folder`, unless that has been done. The whole team calls this."""
        team = Team.joined()
        with self._turn(folder) if team.leads else nullcontext():
            if team.gathered((folder / WEIGHTS).exists())[0]:
                self._tell(f"{folder.name} is already trained.")
            else:
                run = self._taught(course(), folder)
                if team.leads:
                    run.save(folder)
            if team.leads:
                (folder / CHECKPOINT).unlink(missing_ok=True)
                for stage in (_SIBLING, _PRETRAINING):
                    shutil.rmtree(folder / stage, ignore_errors=True)
        team.gathered(None)

    def _turn(self, folder: Path) -> AbstractContextManager[object]:
        try:
            return run_lock(folder).acquire(blocking=False)
        except Timeout:
            self.say(f"Waiting for another command, which is training {folder.name}.")
            return run_lock(folder)

    def _taught(self, course: Course, folder: Path) -> Run:
        run = judge = self._fitted(course.settings, course.lesson, folder)
        if course.sibling:
            unjudged = course.sibling._replace(held_out=None)
            judge = self._fitted(course.settings, unjudged, folder / _SIBLING)
        calibration = self.parent.calibration if self.parent else Calibration()
        held_out = (course.sibling or course.lesson).held_out
        if held_out and course.settings.training.calibrate:
            answers, confidences = zip(*best_answers(judge, held_out, Team.joined()), strict=True)
            calibration = Calibration.fitted(*torch.tensor([confidences, held_out.scores(answers)]))
        origin = course.origin | {
            "precision": precision_of(course.settings.training, best_device()),
            "own_model": self.own and identity(self.own),
        }
        return replace(run, calibration=calibration, origin=origin, aids=course.aids)

    def _fitted(self, settings: Settings, lesson: Lesson, folder: Path) -> Run:
        model = untrained(settings, lesson.examples, lesson.targets, self.own)
        if self.parent:
            inherit(model, lesson.vocabulary, self.parent)
        run = Run(model=model, settings=settings, vocabulary=lesson.vocabulary, origin={})
        training = settings.training
        if lesson.pretraining and not (folder / CHECKPOINT).exists():
            rate = _PRETRAINING_PACE * training.learning_rate
            once = replace(training, epochs=1, learning_rate=rate, schedule="cosine", patience=0)
            self._fit(run, once, lesson.pretraining, folder / _PRETRAINING, "generated and real ")
        self._fit(run, training, lesson, folder)
        return run

    def _fit(
        self, run: Run, settings: TrainingSettings, lesson: Lesson, folder: Path, kind: str = ""
    ) -> None:
        device, team, exam = best_device(), Team.joined(), lesson.held_out

        def accuracy() -> float:
            assert exam
            return 100 * fmean(exam.scores([text for text, _ in best_answers(run, exam, team)]))

        verb = "Resuming" if (folder / CHECKPOINT).exists() else "Training"
        where = f"{f'{team.size} × ' if team.size > 1 else ''}{device.type}"
        count, precision = len(lesson.examples), precision_of(settings, device)
        self._tell(f"{verb} {folder.name} on {count:,} {kind}questions ({where}, {precision})")
        with self.watch() as callback:
            fit(
                run.model,
                settings,
                lesson.examples,
                lesson.targets,
                folder,
                execution=self.execution,
                callbacks=[callback],
                judge=accuracy if exam else None,
            )

    def _tell(self, message: str) -> None:
        if Team.joined().leads:
            self.say(message)
