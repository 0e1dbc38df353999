"""From a course to a finished run: training, calibration, and the run's folder."""

import hashlib
import json
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import lightning
import torch
from filelock import FileLock

from supervqa.calibration import Calibration
from supervqa.course import Course, Exam, Lesson
from supervqa.hardware import best_device
from supervqa.inheritance import inherit
from supervqa.models import untrained
from supervqa.own import OwnModule, identity
from supervqa.run import WEIGHTS, Run
from supervqa.settings import Execution, Settings
from supervqa.team import Team
from supervqa.training import CHECKPOINT, fit, precision_of

_SIBLING = "calibration"


def run_name(label: str, key: str, settings: Settings, own: OwnModule | None = None) -> str:
    """`key` stands for the data. The same of everything names the same run."""
    parts = json.dumps([key, settings.to_json(), own and identity(own)], sort_keys=True)
    model = f"-{own.__name__.lower()}" if own else ""
    digest = hashlib.sha256(parts.encode()).hexdigest()[:8]
    return f"{label}{model}-seed{settings.training.seed}-{digest}"


def run_lock(folder: Path) -> FileLock:
    return FileLock(folder.parent / ".locks" / folder.name)


def best_answers(run: Run, exam: Exam, team: Team) -> list[tuple[str, float]]:
    """Each question's answer and its confidence. The team shares the work, and all get all."""
    rows = torch.arange(len(exam.examples)).tensor_split(team.size)[team.rank]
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
        with run_lock(folder) if team.leads else nullcontext():
            if team.gathered((folder / WEIGHTS).exists())[0]:
                self._tell(f"{folder.name} is already trained.")
            else:
                run = self._taught(course(), folder)
                if team.leads:
                    run.save(folder)
            if team.leads:
                (folder / CHECKPOINT).unlink(missing_ok=True)
                shutil.rmtree(folder / _SIBLING, ignore_errors=True)
        team.gathered(None)

    def _taught(self, course: Course, folder: Path) -> Run:
        run = judge = self._fitted(course.settings, course.lesson, folder)
        if course.sibling:
            judge = self._fitted(course.settings, course.sibling, folder / _SIBLING)
        calibration = self.parent.calibration if self.parent else Calibration()
        held_out = (course.sibling or course.lesson).held_out
        if held_out and course.settings.training.calibrate:
            with torch.compiler.set_stance("force_eager"):
                answers, confidences = zip(
                    *best_answers(judge, held_out, Team.joined()), strict=True
                )
            calibration = Calibration.fitted(*torch.tensor([confidences, held_out.scores(answers)]))
        origin = course.origin | {
            "precision": precision_of(course.settings.training, best_device()),
            "own_model": self.own and identity(self.own),
        }
        return replace(
            run, calibration=calibration, origin=origin, path_encoder=course.path_encoder
        )

    def _fitted(self, settings: Settings, lesson: Lesson, folder: Path) -> Run:
        vocabulary, examples, targets, _ = lesson
        model = untrained(settings, examples, targets, self.own)
        if self.parent:
            inherit(model, vocabulary, self.parent)
        device, size = best_device(), Team.joined().size
        verb = "Resuming" if (folder / CHECKPOINT).exists() else "Training"
        where = f"{f'{size} × ' if size > 1 else ''}{device.type}"
        precision = precision_of(settings.training, device)
        self._tell(f"{verb} {folder.name} on {len(examples):,} questions ({where}, {precision})")
        with self.watch() as callback:
            fit(
                model,
                settings.training,
                examples,
                targets,
                folder,
                execution=self.execution,
                callbacks=[callback],
            )
        return Run(model=model, settings=settings, vocabulary=vocabulary, origin={})

    def _tell(self, message: str) -> None:
        if Team.joined().leads:
            self.say(message)
