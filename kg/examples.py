"""Example photos of the user's things, which a store keeps beside its graph."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from kg.errors import UnavailableError

FORMAT = 1


class ExamplePhoto(NamedTuple):
    key: str
    """Made from the thing and the content."""
    thing: str
    """Its name, as typed."""
    content: str
    """A digest of the photo's file."""
    file: str
    """What to cite it as."""
    source: str
    """The folder or the table that it came from."""
    model: str
    vectors: bytes
    """What `model` made of the photo and of the name."""


class ExampleStore(Protocol):
    """Each change is one transaction."""

    def version(self) -> str | None:
        """It is new after each change, and None before the first."""

    def all(self) -> list[ExamplePhoto]:
        """In the order of their keys."""

    def things(self) -> list[str]: ...

    def thumbnails(self, keys: Sequence[str]) -> dict[str, bytes]: ...

    def add(self, examples: Sequence[ExamplePhoto], thumbnails: Sequence[bytes]) -> None:
        """In place of any with the same keys."""

    def remove(self, keys: Sequence[str]) -> None: ...


def require_known_format(stored: int, place: str) -> None:
    if stored > FORMAT:
        raise UnavailableError(f"The examples in {place} are a newer kgvqa's. Upgrade kgvqa.")
