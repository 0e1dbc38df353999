"""Users' files, plain or compressed, read so that every fault names the file."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from types import UnionType
from typing import Any, BinaryIO, TypeVar, overload

import msgspec
from pydantic import TypeAdapter, ValidationError
from xopen import xopen

from kg.errors import KgvqaError

T = TypeVar("T")

MAX_JSON_BYTES = 2**31
MAX_TEXT_BYTES = 2**28
MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 2**20

_BLOCK_BYTES = 2**24
# A sheet of Excel's has 1,048,576 rows, and may be saved with all of them.
_MAX_EMPTY_LINES = 2_100_000
_ROOM_FOR_TITLES = 100
_FILLED = re.compile(r"[^\s,;|\"]")


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise KgvqaError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise KgvqaError(
            f"{path} is not UTF-8 text. Save it as UTF-8, which Excel calls CSV UTF-8."
        ) from error
    except KgvqaError:
        raise
    except Exception as error:  # every decompressor has an error class of its own
        raise KgvqaError(
            f"{path} is cut short or damaged ({error}). Download or copy it again."
        ) from error


def _too_large(path: Path, limit: int) -> KgvqaError:
    return KgvqaError(f"{path} holds more than {limit >> 20:,} MiB of text. Use a smaller file.")


def _read_text(path: Path, limit: int) -> str:
    content = bytearray()
    with open_bytes(path) as stream:
        stored = path.stat().st_size
        while block := stream.read(_BLOCK_BYTES):
            content += block
            if max(stored, len(content)) > limit:
                raise _too_large(path, limit)
        return content.decode("utf-8-sig")


def read_lines(path: Path, limit: int = MAX_TEXT_BYTES) -> list[str]:
    """With their endings. All are read first, so that too many are refused before any is parsed."""
    lines: list[str] = []
    size = filled = 0
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
        for line in iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""):
            lines.append(line)
            size += len(line)
            filled += _FILLED.search(line) is not None
            if len(line) > MAX_LINE_CHARACTERS:
                raise KgvqaError(
                    f"{path}, line {len(lines)} is longer than 1 MiB. Put each record on a line."
                )
            if size > limit:
                raise _too_large(path, limit)
            if filled > MAX_LINES + _ROOM_FOR_TITLES or len(lines) - filled > _MAX_EMPTY_LINES:
                raise KgvqaError(f"{path} has more than {MAX_LINES:,} rows. Split it.")
    return lines


@overload
def read_json(path: Path, shape: type[T], layout: str, limit: int = ...) -> T: ...
@overload
def read_json(path: Path, shape: UnionType, layout: str, limit: int = ...) -> Any: ...
def read_json(path: Path, shape: Any, layout: str, limit: int = MAX_JSON_BYTES) -> Any:
    """Parse a file as `shape`, and keep nothing else of it. `layout` says what was expected."""
    try:
        return msgspec.json.decode(_read_text(path, limit), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise KgvqaError(f"{path}: {error}. Expected {layout}.") from error


def read_json_lines(
    path: Path, shape: type[T], layout: str, limit: int = MAX_TEXT_BYTES
) -> Iterator[T]:
    adapter = TypeAdapter(shape)
    for number, line in enumerate(read_lines(path, limit), 1):
        try:
            if line.strip():
                yield adapter.validate_json(line.strip())
        except ValidationError as error:
            fault = first_fault(error)
            raise KgvqaError(f"{path}, line {number}: {fault}. Expected {layout}.") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ").replace(" at line 1 column", " at column")
    return f"{'.'.join(map(str, fault['loc']))}: {message}" if fault["loc"] else message


def endings(path: PurePath) -> list[str]:
    """A path in lower case, and then with one outer folder after another left off."""
    return ["/".join(path.parts[start:]).lower() for start in range(len(path.parts))]
