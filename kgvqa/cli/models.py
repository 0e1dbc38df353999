"""The commands that train and score."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kgvqa.cli import views
from kgvqa.cli.output import FILE, Output, workspace_command
from supervqa.settings import ABLATIONS, PRESETS

if TYPE_CHECKING:
    from kgvqa.workspace import Workspace

dataset_option = click.option(
    "--dataset", required=True, metavar="NAME", help="fvqa, okvqa, or your own."
)
_TRAINING_OPTIONS = (
    dataset_option,
    click.option("--model", type=click.Choice(["super"]), default="super", expose_value=False),
    click.option("--preset", type=click.Choice(sorted(PRESETS)), default="default"),
    click.option("--fold", metavar="N|all", help="FVQA's fold.  [default: 0]"),
    click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change a setting."),
    click.option(
        "--holdout", is_flag=True, help="To tune: score on a fifth of the training images."
    ),
)


def training_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_TRAINING_OPTIONS):
        command = option(command)
    return command


@click.command()
@training_options
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option("--init", metavar="RUN", help="Fine-tune this run, in place of a new model.")
@workspace_command
def train(
    workspace: Workspace,
    output: Output,
    dataset: str,
    preset: str,
    fold: str | None,
    seed: int,
    init: str | None,
    changes: tuple[str, ...],
    holdout: bool,
) -> None:
    """Train a model and score it.

    Whatever is missing is fetched and prepared first. Repeat the command to resume.
    """
    from kgvqa.tasks import task_named

    task = task_named(dataset)
    folds = task.chosen_folds(fold)
    changes = (f"seed={seed}", *changes)
    PRESETS[preset].changed(changes)  # a mistake should not wait for torch to load

    from kgvqa import training

    report = training.train(workspace, task, folds, preset, changes, holdout, init)
    output.show(report, views.report)


@click.command("eval")
@dataset_option
@click.option("--run", metavar="RUN", help="A run's name or folder.")
@click.option("--predictions", type=FILE, help='A results file: [{"question_id", "answer"}].')
@click.option("--fold", metavar="N|all", help="FVQA's fold.  [default: the run's, or 0]")
@workspace_command
def evaluate(
    workspace: Workspace,
    output: Output,
    dataset: str,
    run: str | None,
    predictions: Path | None,
    fold: str | None,
) -> None:
    """Score a run, or anyone's results file."""
    from kgvqa.tasks import task_named

    task = task_named(dataset)
    if predictions and run is None:
        from kgvqa.scoring import score_file

        report = score_file(workspace, task, predictions, fold)
    elif run is not None and not predictions:
        from kgvqa.evaluation import evaluate_run

        report = evaluate_run(workspace, task, run, fold)
    else:
        raise click.UsageError("Give either --run or --predictions.")
    output.show(report, views.report)


@click.command(epilog=f"The variants are {', '.join(ABLATIONS)}.")
@click.argument("variants", nargs=-1)
@training_options
@click.option("--seeds", type=click.IntRange(min=1), default=3, help="How many, from seed 0.")
@workspace_command
def ablate(
    workspace: Workspace,
    output: Output,
    variants: tuple[str, ...],
    dataset: str,
    preset: str,
    fold: str | None,
    seeds: int,
    changes: tuple[str, ...],
    holdout: bool,
) -> None:
    """Train variants of a model, and compare them.

    A variant is one of the names below, or settings such as iterations=2,gating=false. By default
    all the named ones are run. Repeat the command to resume.
    """
    from kgvqa import ablation
    from kgvqa.tasks import task_named

    task = task_named(dataset)
    folds = task.chosen_folds(fold)
    table = ablation.ablate(workspace, task, folds, preset, changes, variants, seeds, holdout)
    output.show(table, views.ablation)


@click.command()
@workspace_command
def pretrain(workspace: Workspace, output: Output) -> None:
    """Train the graph's path encoder by link prediction.

    `train --set path_encoder=graph` uses it.
    """
    from kgvqa.path_encoding import pretraining_report

    output.show(pretraining_report(workspace), views.pretraining)
