"""Python programs catch one kind of error."""

from collections.abc import Iterator
from contextlib import contextmanager

from kg.errors import KgvqaError
from supervqa.errors import SuperVqaError


@contextmanager
def as_kgvqa_error() -> Iterator[None]:
    try:
        yield
    except SuperVqaError as error:
        raise KgvqaError(str(error)) from error
