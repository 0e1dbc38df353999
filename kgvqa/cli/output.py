"""What all commands share: `--json`, the workspace, and errors without tracebacks."""

import functools
import json
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import click

from kg.errors import GraphReplacedError, KgvqaError
from supervqa.errors import SuperVqaError

Result = dict[str, Any]
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Output:
    stream: TextIO
    as_json: bool

    def show(self, result: Result, view: Callable[[Result], Any]) -> None:
        if self.as_json:
            click.echo(json.dumps(result), self.stream)
            return
        from rich.console import Console

        console = Console(file=self.stream, markup=False, highlight=False, emoji=False)
        console.print(view(_inert(result)), soft_wrap=True)


def _inert(value: Any) -> Any:
    """Without the control characters by which a user's text could steer the terminal."""
    if isinstance(value, dict):
        return {_inert(key): _inert(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_inert, value))
    return _CONTROLS.sub("\ufffd", value) if isinstance(value, str) else value


def as_shown(error: Exception) -> click.ClickException:
    return click.ClickException(_inert(str(error)))


def _on_one_graph(work: Callable[[], None]) -> None:
    while True:
        try:
            return work()
        except GraphReplacedError:
            click.echo("An ingest has replaced the graph. Starting again on the new one.", err=True)


def workspace_command(command: Callable[..., None]) -> Callable[..., None]:
    """Call `command` with the workspace and the output before its own options."""

    @click.option("--json", "as_json", is_flag=True, help="Print only JSON on standard output.")
    @functools.wraps(command)
    def run(as_json: bool, **options: Any) -> None:
        from kgvqa.workspace.layout import Workspace

        output = Output(sys.stdout, as_json)
        try:
            # Whatever a library prints must not end up among the results.
            with redirect_stdout(sys.stderr):
                _on_one_graph(lambda: command(Workspace.from_environment(), output, **options))
        except (KgvqaError, SuperVqaError) as error:
            raise as_shown(error) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(
                f"{error}. Check that the path is right, that KGVQA_HOME is a folder you may "
                "write to, and that the disk has room."
            ) from error

    return run
