"""The commands that take a question and a picture."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kgvqa.cli import views
from kgvqa.cli.output import FILE, Output, workspace_command

if TYPE_CHECKING:
    from kgvqa.queries import Request
    from kgvqa.workspace import Workspace

COUNT = click.IntRange(1, 10_000)


def takes_requests(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the options for one question or a batch into the argument `requests`."""

    @click.option("--question", "-q")
    @click.option("--image", type=FILE, help="A photo, whose objects the detector finds.")
    @click.option("--labels", metavar="A,B,C", help="What is in the picture, in place of --image.")
    @click.option(
        "--batch", type=FILE, help='JSON Lines of {"question", "labels" or "image", "id"}.'
    )
    @functools.wraps(command)
    def run(
        *arguments: Any,
        question: str | None,
        image: Path | None,
        labels: str | None,
        batch: Path | None,
        **options: Any,
    ) -> None:
        from kgvqa.queries import checked, read_requests

        if batch and (question, image, labels) == (None, None, None):
            requests = read_requests(batch)
        elif not batch and question is not None and (image is None) != (labels is None):
            requests = [checked({"question": question, "labels": labels, "image": image}, "--")]
        else:
            raise click.UsageError(
                "Give --question with either --image or --labels, or --batch alone."
            )
        command(*arguments, requests, **options)

    return run


@click.command()
@click.option("--all", "uncut", is_flag=True, help="List every walk of one or two edges.")
@click.option("-k", "count", type=COUNT, default=10, help="Paths to keep.")
@workspace_command
@takes_requests
def paths(
    workspace: Workspace, output: Output, requests: list[Request], count: int, uncut: bool
) -> None:
    """Find the facts that join a question to a picture."""
    from kgvqa.engine import Engine

    with Engine(workspace, cache_texts=True) as engine:
        walks = (engine.all_paths(r.question, labels=r.labels, image=r.image) for r in requests)
        found = walks if uncut else engine.paths_batch(requests, k=count)
        for request, retrieved in zip(requests, found, strict=True):
            output.show(request.reply(retrieved.to_json()), views.paths)


@click.command()
@click.option("--run", metavar="RUN", help="A trained run's name or folder. It answers better.")
@click.option("-k", "count", type=COUNT, default=5, help="The most paths to cite.")
@workspace_command
@takes_requests
def ask(
    workspace: Workspace, output: Output, requests: list[Request], count: int, run: str | None
) -> None:
    """Answer a question about a picture, and cite the facts."""
    from kgvqa.engine import Engine

    with Engine(workspace, run=run, cache_texts=True) as engine:
        for request, answer in zip(requests, engine.ask_batch(requests, k=count), strict=True):
            output.show(request.reply(answer.to_json()), views.answer)


@click.command()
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
