"""The workspace's folder of downloads."""

from collections.abc import Iterator
from contextlib import contextmanager

from ingest.download import Downloads
from kg.errors import KgvqaError
from kg.files import locked
from kgvqa.console import progress
from kgvqa.workspace.layout import Workspace


@contextmanager
def downloading(workspace: Workspace, name: str, by_hand: str) -> Iterator[Downloads]:
    with locked(workspace.downloads / f"{name}.lock"):
        try:
            yield Downloads(workspace.downloads / name, progress)
        except KgvqaError as error:
            raise KgvqaError(f"{error} With a copy of your own, run `{by_hand}`.") from error
