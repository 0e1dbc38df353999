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

from supervqa.config import FIXED_BY_PREPARATION, Execution
from supervqa.data.prepared import EvaluationSet, PreparedData
from supervqa.errors import SuperVqaError
from supervqa.files import write_whole
from supervqa.models.own import own_module
from supervqa.results import LAYOUTS, whole_file
from supervqa.run import WEIGHTS, Run
from supervqa.train.distributed import ProcessGroup
from supervqa.train.naming import run_folder
from supervqa.train.trainer import Trainer, top_answers

_say = partial(print, file=sys.stderr, flush=True)


class _EpochLines(lightning.Callback):
    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        loss = f", from loss {pl_module.curves[-1]['loss']:.3f}" if pl_module.curves else ""
        _say(f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}{loss}")


def train_and_score(
    folder: Path, runs: Path, changes: Sequence[str], model: str | None, execution: Execution
) -> dict[str, Any] | None:
    """The report, in the main process."""
    group, data, own = ProcessGroup.current(), PreparedData.load(folder), own_module(model)
    config, about, examples = data.config.changed(changes), data.about, data.training_set.examples
    before, after = data.config.flat(), config.flat()
    if fixed := [name for name in FIXED_BY_PREPARATION if before.get(name) != after.get(name)]:
        raise SuperVqaError(
            f"{fixed[0]} decides what the folder holds. Give it to `kgvqa prepare --set` instead."
        )
    is_other = model and not own and model.lower() != config.model.KIND
    if is_other or (own and (examples.candidates_QC is not None or examples.graphs)):
        raise SuperVqaError(f"{folder} is for another model. Give `kgvqa prepare` --model too.")
    if about["own_model"] and not own:
        raise SuperVqaError(f"{folder} is for your own model. Name it with --model.")
    place = run_folder(
        *(runs.resolve(), about["name"], about["key"], config, own),
        is_same_data=lambda origin: data.origin.items() <= origin.items(),
    )
    trainer = Trainer(
        say=_say, watch=lambda: nullcontext(_EpochLines()), execution=execution, own=own
    )
    with trainer.claim(place) as is_finished:
        run = None if is_finished else trainer.train(replace(data, config=config), place)
    if is_finished and not all(group.gathered((place / WEIGHTS).exists())):
        # Hosts that do not share the main process's disk lack the run, so it answers alone.
        if not group.is_main:
            return None
        group = ProcessGroup()
    report: dict[str, Any] = {
        "accuracy": None,
        "interval": None,
        "questions": 0,
        "predictions": None,
    }
    if scored := data.evaluation_set:
        answers = [text for text, _ in top_answers(run or Run.load(place, own), scored, group)]
        if group.is_main:
            report |= _scores(scored, answers, about["layout"], place / "predictions.json")
    report |= {"run": str(place), "seed": config.training.seed, **about["facts"]}
    return report if group.is_main else None


def _scores(scored: EvaluationSet, answers: list[str], layout: str, path: Path) -> dict[str, Any]:
    """The answers are written to `path`."""
    questions = (scored.examples.texts[row] for row in scored.examples.question_Q.tolist())
    results = whole_file(layout, map(LAYOUTS[layout], scored.ids, questions, answers))
    write_whole(path, json.dumps(results).encode())
    scores = scored.scores(answers)
    return {
        "accuracy": round(100 * fmean(scores), 2) if scores else None,
        "interval": scored.interval(answers),
        "questions": len(scores or answers),
        "predictions": str(path),
    }
