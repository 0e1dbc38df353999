"""Training and scoring for Python programs. These names of `kgvqa` load torch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kg.errors import KgvqaError
from kgvqa import evaluation, training
from kgvqa.plans import Plan
from kgvqa.tasks import task_named
from kgvqa.workspace import Workspace
from supervqa.batch import Batch
from supervqa.errors import SuperVqaError
from supervqa.own import OwnModule, own_module
from supervqa.settings import Execution, Shapes

__all__ = ["Batch", "Shapes", "evaluate", "train"]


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
    with _one_kind_of_error():
        workspace = workspace or Workspace.from_environment()
        return training.train(workspace, plan, Execution(devices=devices)) or {}


def evaluate(
    dataset: str,
    run: str | Path | Sequence[str | Path],
    model: str | OwnModule | None = None,
    *,
    fold: int | str | None = None,
    split: str | None = None,
    stem: bool = False,
    workspace: Workspace | None = None,
) -> dict[str, Any]:
    """As `kgvqa eval --run`, and returns its JSON. `model` is the class of a run of your own."""
    with _one_kind_of_error():
        workspace = workspace or Workspace.from_environment()
        own = own_module(model) if model else None
        task, runs = task_named(dataset), [run] if isinstance(run, str | Path) else run
        return evaluation.evaluate_runs(
            workspace,
            task.stemming() if stem else task,
            list(map(str, runs)),
            _text(fold),
            split,
            own,
        )


def _text(value: object) -> str | None:
    return None if value is None else str(value)


@contextmanager
def _one_kind_of_error() -> Iterator[None]:
    try:
        yield
    except SuperVqaError as error:
        raise KgvqaError(str(error)) from error
