"""A trained run's answers to a benchmark."""

import json
from collections.abc import Sequence
from pathlib import Path

from kg.errors import KgvqaError
from kg.files import replace_text
from kgvqa import splits
from kgvqa.console import say
from kgvqa.ingestion import require_dataset
from kgvqa.prepared import Prepared
from kgvqa.run_inputs import Inputs
from kgvqa.runs import model_folders, trained_splits
from kgvqa.scoring import Answered, Report, score
from kgvqa.tasks import Task
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.metrics import calibration_error
from supervqa.own import OwnModule
from supervqa.results import LAYOUTS
from supervqa.run import Run


def evaluate_run(
    workspace: Workspace,
    task: Task,
    name: str,
    fold: str | None = None,
    split: str | None = None,
    own: OwnModule | None = None,
) -> Report:
    folder, models = model_folders(workspace, name)
    runs = [Run.load(each, own) for each in models]
    if (trained_on := runs[0].origin["dataset"]) != task.name:
        raise KgvqaError(f"{name} was trained on {trained_on}. Pass --dataset {trained_on}.")
    if fold is not None:
        by_fold = {run.origin["fold"]: run for run in runs}
        if others := [each for each in task.chosen_folds(fold) if each not in by_fold]:
            raise KgvqaError(
                f"{name} was not trained for fold {others[0]}, and the folds overlap: it has seen "
                f"some of those test questions. Train with --fold {fold}."
            )
        runs = [by_fold[each] for each in task.chosen_folds(fold)]
    dataset = require_dataset(workspace, task)
    parts = []
    for run in runs:
        own_fold, trained = run.origin["fold"], trained_splits(run.origin, task.name)
        if (chosen := splits.scored_split(task, dataset, split, own_fold, trained)) is None:
            raise KgvqaError(
                f"{name} was trained on {' and '.join(trained)}, and {task.name} has no other "
                f"split. Run `kgvqa ingest dataset {task.name}` with the test questions."
            )
        parts.append(splits.scored(task, dataset, chosen, own_fold, trained))
    first = runs[0]
    prepared = Prepared(
        workspace, dataset, Inputs.of(first), first.settings.model, first.path_encoder
    )
    return score_runs(prepared, task, folder, runs, parts)


def run_facts(prepared: Prepared) -> Report:
    return {"visual_input": prepared.visual_input, "graph": prepared.graph}


def score_runs(
    prepared: Prepared,
    task: Task,
    folder: Path,
    runs: Sequence[Run],
    scored: Sequence[splits.Scored | None],
) -> Report:
    """`runs` has one model for each fold, all with the same settings."""
    facts = {"run": str(folder), "seed": runs[0].settings.training.seed, **run_facts(prepared)}
    confidences, parts = [], []
    for run, each in zip(runs, scored, strict=True):
        if each is None:
            say("Every split with answers was trained on, so there is nothing to score.")
            return score(prepared.workspace, task, [], facts | {"predictions": None})
        predictions = run.predict(prepared.examples(each.questions, run.vocabulary))
        answers = [[answer.text for answer in one.answers] for one in predictions]
        confidences += [one.confidences[0] for one in predictions]
        parts.append(Answered(run.origin["fold"], *each, answers))
    firsts = [
        (part.fold, question, answers[0])
        for part in parts
        for question, answers in zip(part.questions, part.answers, strict=True)
    ]
    results = [
        LAYOUTS[task.layout](question.id, question.text, answer)
        | ({"fold": fold} if len(parts) > 1 else {})
        for fold, question, answer in firsts
    ]
    path = prepared.workspace.predictions / f"{folder.name}-{digest(results)[:8]}.json"
    replace_text(path, json.dumps(results))
    facts["predictions"] = str(path)
    if all(question.answers for _, question, _ in firsts):
        earned = [task.rule.score(answer, question.answers) for _, question, answer in firsts]
        facts["calibration_error"] = round(calibration_error(confidences, earned), 4)
    return score(prepared.workspace, task, parts, facts)
