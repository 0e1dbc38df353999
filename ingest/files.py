"""Users' files, plain or compressed, read so that every fault names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from pydantic import TypeAdapter, ValidationError
from xopen import xopen

from kg.errors import KgvqaError

T = TypeVar("T")

MAX_TEXT_BYTES = 2**30


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise KgvqaError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    except KgvqaError:
        raise
    except Exception as error:  # every decompressor has an error class of its own
        raise KgvqaError(
            f"{path} is cut short or damaged ({error}). Download or copy it again."
        ) from error


def read_text(path: Path) -> str:
    with open_bytes(path) as stream:
        content = stream.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise KgvqaError(f"{path} holds more than 1 GiB of text. Use a smaller file.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise KgvqaError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_json(path: Path, shape: type[T], layout: str) -> T:
    """Parse a file as `shape`. `layout` tells the user what was expected."""
    return _parse(read_text(path), TypeAdapter(shape), str(path), layout)


def read_json_lines(path: Path, shape: type[T], layout: str) -> Iterator[T]:
    adapter = TypeAdapter(shape)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield _parse(line, adapter, f"{path}, line {number}", layout)


def _parse(text: str, adapter: TypeAdapter[T], place: str, layout: str) -> T:
    try:
        return adapter.validate_json(text)
    except ValidationError as error:
        raise KgvqaError(f"{place}: {first_fault(error)}. Expected {layout}.") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ").replace(" at line 1 column", " at column")
    return f"{'.'.join(map(str, fault['loc']))}: {message}" if fault["loc"] else message
