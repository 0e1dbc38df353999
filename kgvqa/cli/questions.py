"""The commands that take a question and a picture."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import click

from kg.errors import KgvqaError
from kg.progress import unwatched
from kgvqa.cli import views
from kgvqa.cli.output import FILE, Output, Result, as_shown, workspace_command

if TYPE_CHECKING:
    from kgvqa.answering.answer import Answer
    from kgvqa.engine import Engine
    from kgvqa.requests import Request
    from kgvqa.workspace.layout import Workspace
    from retrieval.retriever import Retrieved

COUNT = click.IntRange(1, 10_000)


_ONE_QUESTION = (
    click.option("--question", "-q"),
    click.option("--image", type=click.Path(exists=True, path_type=Path), help="A photo."),
    click.option(
        "--labels", metavar="A,B,C", help="What is in the picture, in place of the detector."
    ),
)
run_option = click.option("--run", metavar="RUN", help="A trained run's name or folder.")
model_option = click.option(
    "--model", metavar="FILE.py:CLASS", help="The class of a run of your own model."
)
citations_option = click.option(
    "-k", "count", type=COUNT, default=5, help="The most paths to cite."
)


def one_question(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_ONE_QUESTION):
        command = option(command)
    return command


def _request(question: str | None, image: Path | None, labels: str | None) -> Request:
    from kgvqa.requests import checked

    if question is None:
        raise click.UsageError("Give --question with either --image or --labels.")
    return checked({"question": question, "labels": labels, "image": image}, "--")


def takes_requests(command: Callable[..., None]) -> Callable[..., None]:
    """The options for one question, a folder of photos or a batch."""
    batch = click.option(
        "--batch",
        type=FILE,
        help='JSON Lines, or an array, of {"question", "labels" or "image", "id"}.',
    )
    return one_question(batch(command))


def _requests(
    question: str | None, image: Path | None, labels: str | None, batch: Path | None
) -> Request | list[Request]:
    from kgvqa.requests import about_each_photo, read_requests

    if batch and (question, image, labels) != (None, None, None):
        raise click.UsageError("Give --question with --image or --labels, or --batch alone.")
    if batch:
        return read_requests(batch)
    request = _request(question, image, labels)
    return about_each_photo(request, image) if image and image.is_dir() else request


def _import_spacy_quickly() -> None:
    """Without PyTorch and its own command line, which would be most of a command's time."""
    stand_ins: dict[str, Any] = {"torch": None, "spacy.cli.info": SimpleNamespace(info=None)}
    left_out = stand_ins.keys() - sys.modules.keys()
    sys.modules.update({name: stand_ins[name] for name in left_out})
    try:
        import_module("spacy")
    finally:
        for name in left_out:
            del sys.modules[name]


def _typed_questions() -> Iterator[str]:
    click.echo("Type a question. An empty line ends.", err=True)
    with suppress(click.Abort):
        while question := click.prompt("Question", "", show_default=False, err=True).strip():
            yield question


def _show_each(
    requests: Request | list[Request],
    engine: Engine,
    work: Callable[[list[Request]], Iterator[Retrieved | Answer]],
    output: Output,
    view: Callable[[Result], Any],
    spreadsheet: Path | None = None,
) -> None:
    """Of several requests, one whose photo cannot be read does not stop the others."""
    from kgvqa.cli.stocktake import write_stocktake
    from kgvqa.console import progress, say

    asked = requests if isinstance(requests, list) else [requests]
    faults = engine.unreadable(asked) if isinstance(requests, list) else {}
    results = work([request for n, request in enumerate(asked) if n not in faults])
    # On a terminal, the results themselves show how far it has come.
    watched = progress if len(asked) > 1 and not output.stream.isatty() else unwatched
    kept = []
    with watched("Questions", len(asked)) as advance:
        for n, request in enumerate(asked):
            result = {"error": faults[n]} if n in faults else next(results).to_json()
            output.show(request.reply(result), view)
            kept += [result] if spreadsheet else []
            advance(1)
    if spreadsheet:
        write_stocktake(spreadsheet, asked, kept)
        say(f"Wrote {spreadsheet}.")
    if faults:
        failed = f"{len(faults)} of {len(asked)} failed, and the rest are done:"
        raise KgvqaError("\n  ".join([failed, *dict.fromkeys(faults.values())]))


@click.command()
@click.option("--all", "uncut", is_flag=True, help="List every walk of one or two edges.")
@click.option("-k", "count", type=COUNT, default=10, help="Paths to keep.")
@workspace_command
@takes_requests
def paths(workspace: Workspace, output: Output, count: int, uncut: bool, **asked: Any) -> None:
    """Find the facts that join a question to a picture.

    --image may also be a folder of photos.
    """
    from kgvqa.engine import Engine

    requests = _requests(**asked)
    if not (isinstance(requests, list) or requests.has_one_picture):
        raise click.UsageError("Give --question with either --image or --labels.")

    def find(part: list[Request]) -> Iterator[Retrieved]:
        return engine.all_paths_batch(part) if uncut else engine.paths_batch(part, k=count)

    _import_spacy_quickly()
    with Engine(workspace, cache_texts=True) as engine:
        _show_each(requests, engine, find, output, views.paths)


@click.command()
@run_option
@model_option
@citations_option
@click.option("--only-facts", is_flag=True, help="Answer from your own tables, or not at all.")
@click.option("--box", metavar="X1,Y1,X2,Y2", help="Around the thing that is meant, in pixels.")
@click.option(
    "--output",
    "-o",
    "spreadsheet",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .csv or .xlsx file to write, with a row for each photo.",
)
@workspace_command
@takes_requests
def ask(
    workspace: Workspace,
    output: Output,
    question: str | None,
    count: int,
    run: str | None,
    model: str | None,
    only_facts: bool,
    box: str | None,
    spreadsheet: Path | None,
    **about: Any,
) -> None:
    """Answer a question about a picture, or about a thing that it names, and cite the facts.

    --image may also be a folder of photos. A trained --run answers better. With no --question,
    it asks you for one after another, and keeps its models loaded. With --output, the default
    question is "What is this?".
    """
    from kgvqa.cli.stocktake import require_free
    from kgvqa.engine import Engine
    from kgvqa.requests import WHAT_IS_THIS, checked

    def with_options(each: Request) -> Request:
        return checked(
            dict(each) | {"only_facts": each.only_facts or only_facts, "box": each.box or box}, "--"
        )

    def requests_for(text: str | None) -> Request | list[Request]:
        asked = _requests(text, **about)
        return list(map(with_options, asked)) if isinstance(asked, list) else with_options(asked)

    if spreadsheet:
        require_free(spreadsheet)
        question = question or (WHAT_IS_THIS if about["image"] else None)
    is_dialogue = (
        not spreadsheet and question is None and about["batch"] is None and sys.stdin.isatty()
    )
    # Wrong options are reported before anything is loaded or typed.
    requests = requests_for(WHAT_IS_THIS if is_dialogue else question)
    _import_spacy_quickly()
    with Engine(workspace, run=run, model=model, cache_texts=True) as engine:
        answers = functools.partial(engine.ask_batch, k=count)
        if not is_dialogue:
            _show_each(requests, engine, answers, output, views.answer, spreadsheet)
            return
        for typed in _typed_questions():
            try:
                _show_each(requests_for(typed), engine, answers, output, views.answer)
            except KgvqaError as error:
                as_shown(error).show()


@click.command()
@one_question
@click.option("--dataset", metavar="NAME", help="With --id, in place of a question of your own.")
@click.option("--id", "key", metavar="ID", help="A question_id of that data set.")
@run_option
@model_option
@citations_option
@click.option(
    "--output",
    "-o",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The HTML file.  [default: a new explanation*.html]",
)
@workspace_command
def explain(
    workspace: Workspace,
    output: Output,
    question: str | None,
    image: Path | None,
    labels: str | None,
    dataset: str | None,
    key: str | None,
    run: str | None,
    model: str | None,
    count: int,
    file: Path | None,
) -> None:
    """Write an answer, its boxes and its facts to a page.

    --run adds the routes through SUPER's modules, and a t-SNE map of many questions' routes.
    --run alone gives only the map. For a state machine, the page shows its steps instead.
    """
    is_own_question = (question, image, labels) != (None, None, None)
    if (dataset is None) != (key is None) or (dataset and is_own_question):
        raise click.UsageError("Give --dataset with --id, or --question with --image or --labels.")
    request = _request(question, image, labels) if is_own_question or not (run or dataset) else None
    if request and not request.has_one_picture:
        raise click.UsageError("Give --question with either --image or --labels.")
    if file and file.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"The page is HTML, so --output must end in .html, not {file.name}.")

    from kgvqa.explanation import answer_page

    if dataset and key is not None:
        from kgvqa.datasets.tasks import task_named
        from kgvqa.explanation.question_page import explain_question

        task = task_named(dataset)
        result = explain_question(workspace, task, key, run, model, count, file)
    else:
        result = answer_page.explain(workspace, request, run, model, count, file)
    output.show(result, views.explanation)


@click.command()
@click.option("--host", default="127.0.0.1", help="Any but loopback needs KGVQA_TOKEN.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 picks a free one.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A name that callers use for it.")
@click.option("--edit", is_flag=True, help="Let callers change your tables and example photos.")
@run_option
@model_option
@workspace_command
def serve(
    workspace: Workspace,
    output: Output,
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    edit: bool,
    run: str | None,
    model: str | None,
) -> None:
    """Serve a page for photos and questions, and answers, paths and tensors over HTTP."""
    from kgvqa.service import server

    server.serve(
        workspace,
        run,
        model,
        host,
        port,
        allow_host,
        edit,
        lambda url: output.show({"url": url}, views.serving),
    )
