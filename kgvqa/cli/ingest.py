"""The commands that bring a graph, facts and data sets into the workspace."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kgvqa.cli import views
from kgvqa.cli.output import FILE, Output, workspace_command

if TYPE_CHECKING:
    from kgvqa.workspace.layout import Workspace

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.group()
def ingest() -> None:
    """Load ConceptNet, your own facts and example photos, or a data set."""


@ingest.command()
@click.argument("source", required=False)
@workspace_command
def conceptnet(workspace: Workspace, output: Output, source: str | None) -> None:
    """Build the graph from a ConceptNet dump. Your own facts are kept.

    SOURCE is a file or a URL. By default the official dump is downloaded (498 MB).
    """
    from kgvqa.graph.ingestion import ingest_conceptnet

    output.show(ingest_conceptnet(workspace, source), views.conceptnet)


@ingest.command("facts")
@click.argument("file", type=FILE)
@click.option(
    "--name", help="What to cite it as. It replaces the table of that name, from any file."
)
@click.option("--key", metavar="COLUMN", help="The column that names the thing of each row.")
@workspace_command
def ingest_facts(
    workspace: Workspace, output: Output, file: Path, name: str | None, key: str | None
) -> None:
    """Add your own facts to the graph, in place of that file's earlier ones.

    FILE is CSV, TSV, JSON or xlsx. It has a row for each thing and a column for each attribute,
    or the columns head, relation and tail. A column of paths to photos gives examples.
    """
    from kgvqa.graph import facts

    output.show(facts.ingest_facts(workspace, file, name, key), views.loaded_facts)


@ingest.command("examples")
@click.argument("folder", type=FOLDER)
@workspace_command
def ingest_examples(workspace: Workspace, output: Output, folder: Path) -> None:
    """Add photos by which your own things are recognised.

    FOLDER has a subfolder of photos for each thing, or one photo named after it.
    """
    from kgvqa.vision import examples

    output.show(examples.ingest_folder(workspace.graph_store, folder), views.loaded_examples)


@ingest.command()
@click.argument("name")
@click.option("--from", "folder", type=FOLDER, help="The files; a benchmark's can be downloaded.")
@click.option("--detections", type=FILE, help="JSON Lines to use in place of the detector.")
@click.option("--features", type=FILE, multiple=True, help="A TSV file of bottom-up features.")
@click.option("--pixels", is_flag=True, help="Use the pictures, not the gold scene graphs.")
@click.option("--extra", type=FILE, multiple=True, help="A file of further training questions.")
@click.option("--available-only", is_flag=True, help="Go on without missing or damaged images.")
@workspace_command
def dataset(
    workspace: Workspace,
    output: Output,
    name: str,
    folder: Path | None,
    detections: Path | None,
    features: tuple[Path, ...],
    extra: tuple[Path, ...],
    pixels: bool,
    available_only: bool,
) -> None:
    """Catalogue a data set: fvqa, okvqa, vqa2, vqacp2, visual7w, gqa, or your own.

    Your own, under any other NAME, is a folder of photos with a table of image, question and
    answer. --features and --extra may be repeated.
    """
    from kgvqa.datasets import ingestion

    if pixels and (features or detections):
        raise click.UsageError("A data set has one visual source. Give --pixels alone.")
    files = ingestion.Files(folder, detections, features, extra, pixels)
    summary = ingestion.ingest_dataset(workspace, name, files, available_only)
    output.show(summary, views.dataset)


@click.group("facts")
def own_facts() -> None:
    """List or remove the facts that you have ingested."""


@own_facts.command("list")
@click.argument("file", required=False)
@workspace_command
def list_facts(workspace: Workspace, output: Output, file: str | None) -> None:
    """List the files that are loaded, or the facts of one FILE."""
    from kgvqa.graph import facts

    if file is None:
        output.show(facts.list_files(workspace), views.fact_files)
    else:
        output.show(facts.list_facts(workspace, file), views.facts)


@own_facts.command()
@click.argument("file")
@workspace_command
def remove(workspace: Workspace, output: Output, file: str) -> None:
    """Take the facts of FILE out of the graph."""
    from kgvqa.graph import facts

    output.show(facts.remove_facts(workspace, file), views.removed_facts)


@click.group("examples")
def own_examples() -> None:
    """List or remove the example photos of your things."""


@own_examples.command("list")
@workspace_command
def list_examples(workspace: Workspace, output: Output) -> None:
    """List the things, with their photos."""
    from kgvqa.vision import examples

    output.show(examples.list_examples(workspace.graph_store), views.examples)


@own_examples.command("remove")
@click.argument("name")
@workspace_command
def remove_examples(workspace: Workspace, output: Output, name: str) -> None:
    """Remove examples. NAME is a thing, a photo as it is listed, or a folder that was ingested."""
    from kgvqa.vision import examples

    output.show(examples.remove_examples(workspace.graph_store, name), views.removed_examples)
