"""A trained run's answers to a benchmark."""

import json
from collections.abc import Sequence
from pathlib import Path

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kg.files import replace_text
from kgvqa.dataset import Dataset
from kgvqa.ingestion import require_dataset
from kgvqa.prepared import Prepared
from kgvqa.run_inputs import Inputs
from kgvqa.runs import model_folders
from kgvqa.scoring import Answered, Report, score
from kgvqa.tasks import Fold, Task
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.metrics import calibration_error
from supervqa.run import Run

HOLDOUT_SHARE = 5


def is_held_out(question: Question, *purpose: str) -> bool:
    """One training image in five, the same ones every time for one purpose."""
    return int(digest(question.image, *purpose), 16) % HOLDOUT_SHARE == 0


def evaluate_run(workspace: Workspace, task: Task, name: str, fold: str | None) -> Report:
    folder, models = model_folders(workspace, name)
    runs = [Run.load(each) for each in models]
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
    first = runs[0]
    prepared = Prepared(
        workspace, dataset, Inputs.of(first), first.settings.model, first.path_encoder
    )
    return score_runs(prepared, task, folder, runs)


def score_runs(
    prepared: Prepared,
    task: Task,
    folder: Path,
    runs: Sequence[Run],
    holdout: bool = False,
) -> Report:
    """`runs` has one model for each fold, all with the same settings."""
    workspace, dataset = prepared.workspace, prepared.dataset
    confidences, earned = [], []
    parts = []
    for run in runs:
        fold: Fold = run.origin["fold"]
        split = task.train_split(fold) if holdout else task.test_split(fold)
        questions = dataset.available(split)
        if holdout:
            split, questions = f"{split}-holdout", list(filter(is_held_out, questions))
        require_questions(questions, dataset, split)
        predictions = run.predict(prepared.examples(questions, run.vocabulary))
        answers = [[answer.text for answer in each.answers] for each in predictions]
        confidences += [each.confidences[0] for each in predictions]
        earned += [
            task.rule.score(a[0], q.answers) for a, q in zip(answers, questions, strict=True)
        ]
        parts.append(Answered(fold, split, questions, answers, task.is_partial(dataset, fold)))
    results = [
        {"question_id": question.id, "answer": answers[0]}
        | ({"fold": part.fold} if len(parts) > 1 else {})
        for part in parts
        for question, answers in zip(part.questions, part.answers, strict=True)
    ]
    path = workspace.predictions / f"{folder.name}-{digest(results)[:8]}.json"
    replace_text(path, json.dumps(results))
    facts = {
        "predictions": str(path),
        "run": str(folder),
        "seed": runs[0].settings.training.seed,
        "visual_input": dataset.visual_input,
        "graph": prepared.graph,
        "calibration_error": round(calibration_error(confidences, earned), 4),
    }
    return score(workspace, task, parts, facts)


def require_questions(questions: Sequence[Question], dataset: Dataset, split: str) -> None:
    if not questions:
        raise KgvqaError(
            f"No question of {dataset.name} {split} has a picture. "
            f"Run `kgvqa ingest dataset {dataset.name}` with more pictures, or with --detections."
        )
