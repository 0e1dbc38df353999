"""The `kgvqa` command."""

import gc
import os
from typing import TYPE_CHECKING

import click

from kgvqa.cli import ingest, models, questions, views
from kgvqa.cli.output import Output, workspace_command

if TYPE_CHECKING:
    from kgvqa.workspace.layout import Workspace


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
    """Show the workspace's graph, data sets and runs, and what takes disk space."""
    from kgvqa.maintenance.status import describe

    output.show(describe(workspace), views.status)


@main.command()
@click.option("--days", type=click.IntRange(min=0), default=30, help="Unused for so long is stale.")
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@workspace_command
def prune(workspace: Workspace, output: Output, days: int, dry_run: bool) -> None:
    """Remove stale caches: those of a replaced graph or data set, and those long unused.

    --days 0 removes every cache. Graphs, data sets, runs, downloads and models are never removed.
    """
    from kgvqa.maintenance import disk

    output.show(disk.prune(workspace, days, dry_run), views.pruned)


for command in (
    ingest.ingest,
    ingest.own_facts,
    ingest.own_examples,
    questions.paths,
    questions.ask,
    questions.explain,
    questions.serve,
    models.pretrain,
    models.prepare,
    models.train,
    models.evaluate,
    models.ablate,
    models.runs,
    models.questions,
    models.remove,
):
    main.add_command(command)
