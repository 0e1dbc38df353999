"""Progress and messages, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from kg.progress import Advance

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Advance]:
    count = "{task.completed:,.0f}" + (f"/{total:,}" if total else "")
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn(count), TimeElapsedColumn()
    with Progress(*columns, console=_console, redirect_stdout=False) as bars:
        task = bars.add_task(description, total=total)
        yield lambda count: bars.advance(task, count)
