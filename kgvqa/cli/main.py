"""The `kgvqa` command."""

from __future__ import annotations

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kgvqa.cli import views
from kgvqa.cli.output import Output, workspace_command
from supervqa.settings import PRESETS

if TYPE_CHECKING:
    from kgvqa.workspace import Workspace

MAX_PATHS = 10_000

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
dataset_option = click.option("--dataset", required=True, metavar="NAME", help="fvqa or okvqa.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="kgvqa")
def main() -> None:
    """Visual question answering that draws on a knowledge graph. Start with `kgvqa demo`."""
    # Idle torch threads spin for so long that two commands on the same cores nearly stop.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    # At Python's 700, a fifth of the time to import torch and spaCy goes on collecting garbage.
    gc.set_threshold(100_000)


@main.command()
@workspace_command
def demo(workspace: Workspace, output: Output) -> None:
    """Try it all on a bundled photo and a starter graph."""
    from kgvqa.demo.tour import run_demo

    output.show(run_demo(workspace), views.demo)


@main.command()
@workspace_command
def status(workspace: Workspace, output: Output) -> None:
    """Show the workspace's graph, data sets and runs."""
    from kgvqa.status import describe

    output.show(describe(workspace), views.status)


@main.group()
def ingest() -> None:
    """Load a graph or a data set."""


@ingest.command()
@click.argument("source", required=False)
@workspace_command
def conceptnet(workspace: Workspace, output: Output, source: str | None) -> None:
    """Build the graph from a ConceptNet dump.

    SOURCE is a file or a URL. By default the official dump is downloaded (498 MB).
    """
    from kgvqa.ingestion import ingest_conceptnet

    output.show(ingest_conceptnet(workspace, source), views.conceptnet)


@ingest.command("dataset")
@click.argument("name")
@click.option("--from", "folder", type=FOLDER, help="The official files; by default, downloaded.")
@click.option("--detections", type=FILE, help="JSON Lines to use in place of the detector.")
@click.option("--available-only", is_flag=True, help="Go on without missing images.")
@workspace_command
def ingest_dataset(
    workspace: Workspace,
    output: Output,
    name: str,
    folder: Path | None,
    detections: Path | None,
    available_only: bool,
) -> None:
    """Catalogue a data set: fvqa or okvqa."""
    from kgvqa import ingestion
    from kgvqa.tasks import task_named

    summary = ingestion.ingest_dataset(
        workspace, task_named(name), folder, detections, available_only
    )
    output.show(summary, views.dataset)


@main.command()
@click.option("--question", "-q")
@click.option("--image", type=FILE, help="A photo, whose objects the detector finds.")
@click.option("--labels", metavar="A,B,C", help="What is in the picture, in place of --image.")
@click.option("--batch", type=FILE, help='JSON Lines of {"question", "labels" or "image", "id"}.')
@click.option("-k", "count", type=click.IntRange(1, MAX_PATHS), default=10, help="Paths to keep.")
@click.option("--all", "uncut", is_flag=True, help="List every walk of one or two edges.")
@workspace_command
def paths(
    workspace: Workspace,
    output: Output,
    question: str | None,
    image: Path | None,
    labels: str | None,
    batch: Path | None,
    count: int,
    uncut: bool,
) -> None:
    """Find the facts that join a question to a picture."""
    from kgvqa.engine import Engine
    from kgvqa.queries import checked, read_requests

    if batch and (question, image, labels) == (None, None, None):
        requests = read_requests(batch)
    elif not batch and question is not None and (image is None) != (labels is None):
        requests = [checked({"question": question, "labels": labels, "image": image}, "--")]
    else:
        raise click.UsageError("Give --question with either --image or --labels, or --batch alone.")
    with Engine(workspace, cache_texts=True) as engine:
        walks = (engine.all_paths(r.question, labels=r.labels, image=r.image) for r in requests)
        found = walks if uncut else engine.paths_batch(requests, k=count)
        for request, retrieved in zip(requests, found, strict=True):
            output.show(request.reply(retrieved.to_json()), views.paths)


@main.command()
@click.option("--host", default="127.0.0.1", help="Any but loopback needs KGVQA_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that callers use for it.")
@workspace_command
def serve(
    workspace: Workspace, output: Output, host: str, port: int, allow_host: tuple[str, ...]
) -> None:
    """Serve paths and knowledge tensors over HTTP."""
    from kgvqa.service import server

    server.serve(
        workspace, host, port, allow_host, lambda url: output.show({"url": url}, views.serving)
    )


@main.command()
@dataset_option
@click.option("--model", type=click.Choice(["super"]), default="super", expose_value=False)
@click.option("--preset", type=click.Choice(sorted(PRESETS)), default="default")
@click.option("--fold", metavar="N|all", help="FVQA's fold.  [default: 0]")
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option("--set", "changes", multiple=True, metavar="NAME=VALUE", help="Change a setting.")
@click.option("--holdout", is_flag=True, help="To tune: score on a fifth of the training images.")
@workspace_command
def train(
    workspace: Workspace,
    output: Output,
    dataset: str,
    preset: str,
    fold: str | None,
    seed: int,
    changes: tuple[str, ...],
    holdout: bool,
) -> None:
    """Train a model and score it.

    Whatever is missing is fetched and prepared first. Repeat the command to resume.
    """
    from kgvqa.tasks import task_named

    task = task_named(dataset)
    folds = task.chosen_folds(fold)
    settings = PRESETS[preset].changed([f"seed={seed}", *changes])

    from kgvqa import training

    output.show(training.train(workspace, task, folds, preset, settings, holdout), views.report)


@main.command("eval")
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
