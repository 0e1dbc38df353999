"""The `kgvqa` command."""

from __future__ import annotations

import gc
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kgvqa.cli import models, questions, views
from kgvqa.cli.output import FILE, Output, workspace_command

if TYPE_CHECKING:
    from kgvqa.workspace import Workspace

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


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


for command in (
    questions.paths,
    questions.ask,
    questions.serve,
    models.pretrain,
    models.train,
    models.evaluate,
    models.ablate,
):
    main.add_command(command)
