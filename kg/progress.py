"""Long jobs report to whoever is watching, without knowing who that is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Takes a job's description and size, and yields the function that counts work as done."""


@contextmanager
def unwatched(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda count: None
