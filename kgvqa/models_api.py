"""Training, scoring and example photos for Python programs. These names of `kgvqa` load torch."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from kg.errors import KgvqaError
from kgvqa.datasets.tasks import task_named
from kgvqa.errors import as_kgvqa_error
from kgvqa.evaluation import comparison, pipeline_scores, results_files, run_scores
from kgvqa.evaluation.dataset_questions import DatasetQuestion, questions
from kgvqa.explanation.question_page import explain_question
from kgvqa.maintenance import removal
from kgvqa.training import runner
from kgvqa.training.plans import Plan
from kgvqa.vision import examples
from kgvqa.workspace.layout import Workspace
from supervqa.config import Execution, Shapes
from supervqa.data.batch import Batch
from supervqa.models.own import OwnModule, own_module

__all__ = [
    "Batch",
    "DatasetQuestion",
    "Shapes",
    "compare",
    "evaluate",
    "explain",
    "ingest_examples",
    "list_examples",
    "questions",
    "remove_dataset",
    "remove_examples",
    "remove_run",
    "train",
]


def train(
    dataset: str,
    model: str | OwnModule = "super",
    *,
    preset: str = "default",
    settings: Mapping[str, Any] | None = None,
    fold: int | str | None = None,
    knowledge: bool | None = None,
    train_on: Sequence[str] = (),
    split: str | None = None,
    holdout: bool = False,
    init: str | Path | None = None,
    glove: str | Path | None = None,
    devices: int = 1,
    workspace: Workspace | None = None,
) -> dict[str, Any]:
    """As `kgvqa train`, and returns its JSON. Under `torchrun`, that is empty but for rank 0."""
    plan = Plan(
        dataset=dataset,
        model=model,
        preset=preset,
        fold=_text(fold),
        changes=[f"{name}={value}" for name, value in (settings or {}).items()],
        knowledge=knowledge,
        train_on=[train_on] if isinstance(train_on, str) else train_on,
        split=split,
        holdout=holdout,
        init=_text(init),
        glove=Path(glove) if glove else None,
    )
    with as_kgvqa_error():
        workspace = workspace or Workspace.from_environment()
        return runner.train(workspace, plan, Execution(devices=devices)) or {}


def evaluate(
    dataset: str,
    run: str | Path | Sequence[str | Path] = (),
    model: str | OwnModule | None = None,
    *,
    predictions: str | Path | Mapping[Any, str] | None = None,
    details: str | Path | None = None,
    fold: int | str | None = None,
    split: str | None = None,
    stem: bool = False,
    pipeline: bool = False,
    without: str | Collection[str] = (),
    ablate: bool = False,
    workspace: Workspace | None = None,
) -> dict[str, Any]:
    """As `kgvqa eval`, and returns its JSON. `model` is the class of a run of your own.

    In place of a run, `predictions` is a results file, or the answers by question id.
    """
    runs = list(map(str, [run] if isinstance(run, str | Path) else run))
    if pipeline and (len(runs) > 1 or predictions is not None):
        raise KgvqaError("The pipeline takes one run at most, and no predictions.")
    if not pipeline and (bool(runs) == (predictions is not None) or without or ablate):
        raise KgvqaError("Give either a run or predictions, or pipeline=True.")
    with as_kgvqa_error():
        workspace = workspace or Workspace.from_environment()
        task = task_named(dataset).stemming() if stem else task_named(dataset)
        file = Path(details) if details else None
        if pipeline:
            asked = next(iter(runs), None), _text(fold), split, model, file
            off = [without] if isinstance(without, str) else without
            return pipeline_scores.evaluate_pipeline(workspace, task, *asked, off, ablate)
        if predictions is None:
            own = own_module(model)
            return run_scores.evaluate_runs(workspace, task, runs, _text(fold), split, own, file)
        if isinstance(predictions, Mapping):
            results = [{"question_id": str(k), "answer": str(a)} for k, a in predictions.items()]
            predictions = results_files.save_results(workspace, task.name, results)
        return results_files.score_file(
            workspace, task, Path(predictions), _text(fold), split, file
        )


def explain(
    dataset: str,
    id: int | str,
    run: str | Path | None = None,
    model: str | OwnModule | None = None,
    *,
    k: int = 5,
    output: str | Path | None = None,
    workspace: Workspace | None = None,
) -> dict[str, Any]:
    """As `kgvqa explain --dataset --id`, and returns its JSON."""
    workspace, file = workspace or Workspace.from_environment(), Path(output) if output else None
    with as_kgvqa_error():
        asked = task_named(dataset), str(id), _text(run), model
        return explain_question(workspace, *asked, k, file)


def compare(*runs: str | Path, workspace: Workspace | None = None) -> dict[str, Any]:
    """As `kgvqa runs`, and returns its JSON."""
    workspace = workspace or Workspace.from_environment()
    return comparison.compare(workspace, list(map(str, runs)), None, None)


def remove_run(run: str | Path, *, workspace: Workspace | None = None) -> dict[str, Any]:
    """As `kgvqa remove run`, and returns its JSON."""
    return removal.remove_run(workspace or Workspace.from_environment(), run)


def remove_dataset(name: str, *, workspace: Workspace | None = None) -> dict[str, Any]:
    """As `kgvqa remove dataset`, and returns its JSON."""
    return removal.remove_dataset(workspace or Workspace.from_environment(), name)


def ingest_examples(folder: str | Path, *, workspace: Workspace | None = None) -> dict[str, Any]:
    """As `kgvqa ingest examples`, and returns its JSON."""
    store = (workspace or Workspace.from_environment()).graph_store
    return examples.ingest_folder(store, Path(folder).expanduser())


def list_examples(*, workspace: Workspace | None = None) -> dict[str, Any]:
    """As `kgvqa examples list`, and returns its JSON."""
    return examples.list_examples((workspace or Workspace.from_environment()).graph_store)


def remove_examples(name: str | Path, *, workspace: Workspace | None = None) -> dict[str, Any]:
    """As `kgvqa examples remove`, and returns its JSON."""
    store = (workspace or Workspace.from_environment()).graph_store
    return examples.remove_examples(store, str(name))


def _text(value: object) -> str | None:
    return None if value is None else str(value)
