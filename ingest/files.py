"""Users' files, plain or compressed, read so that every fault names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, TypeVar, overload

import msgspec
from pydantic import TypeAdapter, ValidationError
from xopen import xopen

from kg.errors import KgvqaError

T = TypeVar("T")

MAX_TEXT_BYTES = 2**30
MAX_JSON_BYTES = 2**31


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


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    with open_bytes(path) as stream:
        content = stream.read(limit + 1)
    if len(content) > limit:
        raise KgvqaError(
            f"{path} holds more than {limit // 2**30} GiB of text. Use a smaller file."
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise KgvqaError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


@overload
def read_json(path: Path, shape: type[T], layout: str) -> T: ...
@overload
def read_json(path: Path, shape: UnionType, layout: str) -> Any: ...
def read_json(path: Path, shape: Any, layout: str) -> Any:
    """Parse a file as `shape`, and keep nothing else of it. `layout` says what was expected."""
    try:
        return msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise KgvqaError(f"{path}: {error}. Expected {layout}.") from error


def read_json_lines(path: Path, shape: type[T], layout: str) -> Iterator[T]:
    adapter = TypeAdapter(shape)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            if line.strip():
                yield adapter.validate_json(line)
        except ValidationError as error:
            fault = first_fault(error)
            raise KgvqaError(f"{path}, line {number}: {fault}. Expected {layout}.") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ").replace(" at line 1 column", " at column")
    return f"{'.'.join(map(str, fault['loc']))}: {message}" if fault["loc"] else message
