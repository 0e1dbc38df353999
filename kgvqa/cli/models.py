"""The commands that train and score."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kgvqa.cli import score_views, views
from kgvqa.cli.output import FILE, Output, workspace_command
from kgvqa.cli.questions import model_option
from supervqa.config import MAX_PROCESSES, Execution
from supervqa.presets import ABLATIONS, NSM_ABLATIONS, PRESETS, preset_of

if TYPE_CHECKING:
    from kgvqa.training.plans import Plan
    from kgvqa.workspace.layout import Workspace

Command = Callable[..., None]

dataset_option = click.option(
    "--dataset", required=True, metavar="NAME", help="A benchmark, or your own."
)
split_option = click.option(
    "--split", metavar="NAME", help="What to score or to answer.  [default: the benchmark's]"
)
seed_option = click.option("--seed", type=click.IntRange(min=0), default=0)
_PLAN_OPTIONS = (
    dataset_option,
    click.option("--model", default="super", help="super, nsm, or your own as FILE.py:CLASS."),
    click.option("--preset", type=click.Choice(sorted(PRESETS)), default="default"),
    click.option("--fold", metavar="N|all", help="FVQA's fold.  [default: 0]"),
    click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change a setting."),
    click.option(
        "--knowledge/--no-knowledge",
        default=None,
        help="Use the graph.  [default: on, but off for the conventional benchmarks]",
    ),
    click.option("--glove", type=FILE, help="Word vectors for nsm, in place of the text model."),
    click.option("--train-on", default="", metavar="A,B", help="Splits, such as train,val."),
    split_option,
    click.option(
        "--holdout", is_flag=True, help="To tune: score on a fifth of the training images."
    ),
)
_EXECUTION_OPTIONS = (
    click.option(
        "--devices", type=click.IntRange(1, MAX_PROCESSES), default=1, help="GPUs, or processes."
    ),
    click.option(
        "--workers",
        type=click.IntRange(0, MAX_PROCESSES),
        help="Threads that gather batches.  [default: 4 on a GPU, else 0]",
    ),
    click.option("--compile", is_flag=True, help="Use torch.compile, for long trainings."),
)


def _with_options(command: Command, options: tuple[Callable[[Command], Command], ...]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def takes_plan(command: Command) -> Command:
    @functools.wraps(command)
    def run(*arguments: Any, train_on: str, seed: int | None = None, **options: Any) -> None:
        from kgvqa.datasets.tasks import task_named

        names = "dataset model preset fold changes knowledge glove split holdout".split()
        chosen = {name: options.pop(name) for name in names}
        if seed is not None:
            chosen["changes"] = (f"seed={seed}", *chosen["changes"])
        # A mistake should not wait for torch to load.
        task_named(chosen["dataset"]).chosen_folds(chosen["fold"])
        preset_of(chosen["model"], chosen["preset"]).changed(chosen["changes"])

        from kgvqa.training.plans import Plan

        plan = Plan(train_on=re.findall(r"[\w-]+", train_on), **chosen)
        command(*arguments, plan=plan, **options)

    return _with_options(run, _PLAN_OPTIONS)


def takes_execution(command: Command) -> Command:
    @functools.wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        chosen = {name: options.pop(name) for name in ("devices", "workers", "compile")}
        command(*arguments, execution=Execution(**chosen), **options)

    return _with_options(run, _EXECUTION_OPTIONS)


@click.command()
@workspace_command
@takes_plan
@seed_option
@click.option("--init", metavar="RUN", help="Fine-tune this run, in place of a new model.")
@takes_execution
def train(
    workspace: Workspace, output: Output, plan: Plan, init: str | None, execution: Execution
) -> None:
    """Train a model and score it.

    Whatever is missing is fetched and prepared first. Repeat the command to resume.
    """
    from kgvqa.training import runner

    if report := runner.train(workspace, replace(plan, init=init), execution):
        output.show(report, score_views.report)


@click.command()
@workspace_command
@takes_plan
@click.option(
    "--output",
    "-o",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder.  [default: one in the workspace]",
)
def prepare(workspace: Workspace, output: Output, plan: Plan, folder: Path | None) -> None:
    """Write a folder to train from on another host, with `python -m supervqa FOLDER`."""
    from kgvqa.training import export

    output.show(export.prepare(workspace, plan, folder), score_views.prepared)


@click.command("eval")
@dataset_option
@click.option("--run", multiple=True, help="A run's name or folder. Several answer by vote.")
@click.option(
    "--predictions", type=FILE, help="A results file: the benchmark's, LLaVA's or lmms-eval's."
)
@click.option("--fold", metavar="N|all", help="FVQA's fold.  [default: the run's, or 0]")
@split_option
@model_option
@click.option("--stem", is_flag=True, help="Stem both sides, in place of the official rule.")
@click.option(
    "--details",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a row for each question: .jsonl, .csv, or .html to browse the errors.",
)
@click.option(
    "--pipeline", is_flag=True, help="Score all of `ask` on the photos, with or without a --run."
)
@click.option(
    "--without",
    multiple=True,
    type=click.Choice(["vlm", "graph", "run"], case_sensitive=False),
    help="Switch this part of the pipeline off.",
)
@click.option("--ablate", is_flag=True, help="Score the pipeline with each choice of its parts.")
@workspace_command
def evaluate(
    workspace: Workspace,
    output: Output,
    dataset: str,
    run: tuple[str, ...],
    predictions: Path | None,
    fold: str | None,
    split: str | None,
    model: str | None,
    stem: bool,
    details: Path | None,
    pipeline: bool,
    without: tuple[str, ...],
    ablate: bool,
) -> None:
    """Score a run, the whole pipeline, or anyone's results file.

    For a split without answers, a run's results file is written for submission.
    """
    from kgvqa.datasets.tasks import task_named

    task = task_named(dataset).stemming() if stem else task_named(dataset)
    if pipeline:
        if predictions or len(run) > 1:
            raise click.UsageError("--pipeline takes one --run at most, and no --predictions.")
        from kgvqa.evaluation.pipeline_scores import evaluate_pipeline

        asked = next(iter(run), None), fold, split, model, details
        report = evaluate_pipeline(workspace, task, *asked, without, ablate)
    elif without or ablate:
        raise click.UsageError("--without and --ablate are for --pipeline.")
    elif predictions and not run:
        from kgvqa.evaluation.results_files import score_file

        report = score_file(workspace, task, predictions, fold, split, details)
    elif run and not predictions:
        from kgvqa.evaluation.run_scores import evaluate_runs
        from supervqa.models.own import own_module

        report = evaluate_runs(workspace, task, run, fold, split, own_module(model), details)
    else:
        raise click.UsageError("Give either --run or --predictions, or --pipeline.")
    output.show(report, score_views.report)


@click.command(
    epilog=f"SUPER's variants are {', '.join(ABLATIONS)}. The state machine's are "
    f"{', '.join(NSM_ABLATIONS)}."
)
@click.argument("variants", nargs=-1)
@workspace_command
@takes_plan
@click.option("--seeds", type=click.IntRange(min=1), default=3, help="How many, from seed 0.")
@takes_execution
def ablate(
    workspace: Workspace,
    output: Output,
    plan: Plan,
    variants: tuple[str, ...],
    seeds: int,
    execution: Execution,
) -> None:
    """Train variants of a model, and compare them.

    A variant is one of the names below, or settings such as iterations=2,gating=false. By default
    all the named ones are run. Repeat the command to resume.
    """
    from kgvqa.training import ablation

    if table := ablation.ablate(workspace, plan, variants, seeds, execution):
        output.show(table, score_views.ablation)


@click.command()
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--dataset", metavar="NAME", help="Only the runs of this data set.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw their curves to a PNG, SVG or PDF file.",
)
@workspace_command
def runs(
    workspace: Workspace,
    output: Output,
    names: tuple[str, ...],
    dataset: str | None,
    plot: Path | None,
) -> None:
    """List the runs, or compare the scores and settings of some.

    For two runs, it also gives the questions that the second gains and loses.
    """
    from kgvqa.datasets.tasks import task_named
    from kgvqa.evaluation.comparison import compare

    result = compare(workspace, names, dataset and task_named(dataset).name, plot)
    output.show(result, score_views.runs)


@click.command()
@dataset_option
@click.option("--split", metavar="NAME", help="[default: the one that is scored]")
@click.option("--fold", metavar="N", help="FVQA's fold.  [default: 0]")
@click.option("-k", "count", type=click.IntRange(0, 10_000), default=10, help="Paths for each.")
@workspace_command
def questions(
    workspace: Workspace,
    output: Output,
    dataset: str,
    split: str | None,
    fold: str | None,
    count: int,
) -> None:
    """Print a data set's questions as JSON Lines, with their photos, labels and ranked paths.

    Give them to any model, and its answers to `kgvqa eval --predictions`.
    """
    from kgvqa.evaluation import dataset_questions

    for each in dataset_questions.questions(
        dataset, split, fold=fold, k=count, workspace=workspace
    ):
        replace(output, as_json=True).show(each.to_json(), str)


@click.group()
def remove() -> None:
    """Remove a run or a data set from the workspace."""


@remove.command("run")
@click.argument("name", metavar="RUN")
@workspace_command
def remove_run(workspace: Workspace, output: Output, name: str) -> None:
    """Remove a run, with its scores and results files."""
    from kgvqa.maintenance import removal

    output.show(removal.remove_run(workspace, name), score_views.removed)


@remove.command("dataset")
@click.argument("name")
@workspace_command
def remove_dataset(workspace: Workspace, output: Output, name: str) -> None:
    """Remove a data set, with its features and tensors. Its files and its runs stay."""
    from kgvqa.maintenance import removal

    output.show(removal.remove_dataset(workspace, name), score_views.removed)


@click.command()
@workspace_command
def pretrain(workspace: Workspace, output: Output) -> None:
    """Train the graph's path encoder by link prediction.

    `train --set path_encoder=graph` uses it.
    """
    from kgvqa.graph.path_encoder import pretraining_report

    output.show(pretraining_report(workspace), views.pretraining)
