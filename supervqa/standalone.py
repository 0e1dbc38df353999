"""What `python -m supervqa` does."""

import json
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import lightning

from supervqa.course import Course
from supervqa.errors import SuperVqaError
from supervqa.files import write_whole
from supervqa.own import own_module
from supervqa.results import LAYOUTS
from supervqa.run import WEIGHTS, Run
from supervqa.settings import FIXED_BY_PREPARATION, Execution
from supervqa.teaching import Teacher, best_answers, run_name
from supervqa.team import Team

_say = partial(print, file=sys.stderr, flush=True)


class _EpochLines(lightning.Callback):
    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        loss = f", from loss {pl_module.curves[-1]['loss']:.3f}" if pl_module.curves else ""
        _say(f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}{loss}")


def train_and_score(
    folder: Path, runs: Path, changes: Sequence[str], model: str | None, execution: Execution
) -> dict[str, Any] | None:
    """The report, in the team's leader."""
    team, course = Team.joined(), Course.load(folder)
    settings, about = course.settings.changed(changes), course.about
    before, after = course.settings.flat(), settings.flat()
    if fixed := [name for name in FIXED_BY_PREPARATION if before.get(name) != after.get(name)]:
        raise SuperVqaError(
            f"{fixed[0]} decides what the folder holds. Give it to `kgvqa prepare --set` instead."
        )
    own = own_module(model) if model and model.lower() != settings.model.KIND else None
    if own and (course.lesson.examples.candidates_QC is not None or course.lesson.examples.graphs):
        raise SuperVqaError(f"{folder} is for one of our models. Give `kgvqa prepare` --model too.")
    if about["own_model"] and not own:
        raise SuperVqaError(f"{folder} is for your own model. Name it with --model.")
    run_folder = runs.resolve() / run_name(about["name"], about["key"], settings, own)
    teacher = Teacher(
        say=_say, watch=lambda: nullcontext(_EpochLines()), execution=execution, own=own
    )
    teacher.finish(lambda: replace(course, settings=settings), run_folder)
    report: dict[str, Any] = {
        "accuracy": None,
        "interval": None,
        "questions": 0,
        "predictions": None,
        "run": str(run_folder),
    }
    report |= {"seed": settings.training.seed, **about["facts"]}
    if exam := course.exam:
        if not all(team.gathered((run_folder / WEIGHTS).exists())):
            # Hosts that do not share the leader's disk lack the run, so it answers alone.
            if not team.leads:
                return None
            team = Team()
        answers = [text for text, _ in best_answers(Run.load(run_folder, own), exam, team)]
        if team.leads:
            questions = (exam.examples.texts[row] for row in exam.examples.question_Q.tolist())
            results = list(map(LAYOUTS[about["layout"]], exam.ids, questions, answers))
            path = run_folder / "predictions.json"
            write_whole(path, json.dumps(results).encode())
            scores = exam.scores(answers)
            accuracy = round(100 * fmean(scores), 2) if scores else None
            report |= {
                "accuracy": accuracy,
                "interval": exam.interval(answers),
                "questions": len(scores or results),
                "predictions": str(path),
            }
    return report if team.leads else None
