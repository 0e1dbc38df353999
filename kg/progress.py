"""Long jobs report to whoever is watching, without knowing who that is."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Takes a job's description and size, and yields the function that counts work as done."""

_PATIENCE_SECONDS = 2


@contextmanager
def unwatched(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda count: None


@contextmanager
def waiting_for(place: str) -> Iterator[None]:
    """Around the taking of a lock: says why nothing happens, if that takes long."""
    message = f"Waiting for another kgvqa command, which is writing to {place}."
    timer = threading.Timer(_PATIENCE_SECONDS, logging.getLogger("kgvqa").warning, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
