"""A trained run's answers to a benchmark."""

import json
from collections.abc import Sequence
from pathlib import Path

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kg.files import replace_text
from kgvqa.dataset import Dataset
from kgvqa.ingestion import require_dataset
from kgvqa.preparation import Preparer
from kgvqa.regions import DESCRIPTOR_WIDTH
from kgvqa.scoring import Answered, Report, score
from kgvqa.tasks import Fold, Task
from kgvqa.workspace import Workspace
from retrieval.cache import digest
from supervqa.run import Run

HOLDOUT_SHARE = 5


def is_held_out(question: Question) -> bool:
    """One training image in five, the same ones every time."""
    return int(digest(question.image), 16) % HOLDOUT_SHARE == 0


def evaluate_run(workspace: Workspace, task: Task, name: str, fold: str | None) -> Report:
    folder = next((p for p in (Path(name), workspace.runs / name) if name and p.is_dir()), None)
    if folder is None:
        raise KgvqaError(
            f"There is no run {name!r}. Give a run's folder, or a name that `kgvqa status` lists."
        )
    runs = [Run.load(each) for each in sorted(folder.glob("fold[0-9]")) or [folder]]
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
    preparer = preparer_for(workspace, runs[0], dataset.extractor)
    return score_runs(preparer, task, dataset, folder.resolve(), runs)


def score_runs(
    preparer: Preparer,
    task: Task,
    dataset: Dataset,
    folder: Path,
    runs: Sequence[Run],
    holdout: bool = False,
) -> Report:
    """`runs` has one model for each fold, all with the same settings."""
    workspace = preparer.workspace
    parts = []
    for run in runs:
        fold: Fold = run.origin["fold"]
        split = task.train_split(fold) if holdout else task.test_split(fold)
        questions = dataset.available(split)
        if holdout:
            split, questions = f"{split}-holdout", list(filter(is_held_out, questions))
        require_questions(questions, dataset, split)
        best = run.predict(preparer.dataset_examples(dataset, questions))
        answers = [[answer.text for answer in each] for each in best]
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
        "graph": preparer.graph,
    }
    return score(workspace, task, parts, facts)


def preparer_for(workspace: Workspace, run: Run, extractor: str | None) -> Preparer:
    """Prepares pictures from `extractor` as the run's training pictures were prepared."""
    features = run.shapes.region_width - run.shapes.text_width - DESCRIPTOR_WIDTH
    if features and extractor != run.origin["extractor"]:
        raise KgvqaError(
            f"This run needs features from {run.origin['extractor']}, but the data set has "
            f"{extractor or 'supplied detections'}. Ingest it again with that detector, or retrain."
        )
    return Preparer(workspace, run.origin["text_model"], run.settings.model, features)


def require_questions(questions: Sequence[Question], dataset: Dataset, split: str) -> None:
    if not questions:
        raise KgvqaError(
            f"No question of {dataset.name} {split} has a picture. "
            f"Run `kgvqa ingest dataset {dataset.name}` with more pictures, or with --detections."
        )
