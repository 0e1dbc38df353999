"""Users' files, plain or compressed, read so that every fault names the file."""

import io
import json
import os
import re
import unicodedata
from codecs import BOM_UTF8
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path, PurePath
from types import UnionType
from typing import Any, BinaryIO, NamedTuple, TextIO, overload

import chardet
import ijson
import msgspec
from pydantic import TypeAdapter, ValidationError
from xopen import xopen

from kg.errors import KgvqaError

MAX_JSON_BYTES = 2**31
MAX_TEXT_BYTES = 2**28
MAX_LINES = 1_000_000
MAX_LINE_CHARACTERS = 2**20

_BLOCK_BYTES = 2**24
# A sheet of Excel's has 1,048,576 rows, and may be saved with all of them.
_MAX_EMPTY_LINES = 2_100_000
_ROOM_FOR_TITLES = 100
_FILLED = re.compile(r"[^\s,;|\"]")
_ENCODINGS = "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"
_ARRAY_START, _BETWEEN_ENTRIES = re.compile(r"\s*\[\s*[{\]]"), re.compile(r"[\s,]*")


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield stream
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise KgvqaError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise KgvqaError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text. "
            "Save it as UTF-8, which Excel calls CSV UTF-8."
        ) from error
    except KgvqaError:
        raise
    except Exception as error:  # every decompressor has an error class of its own
        raise KgvqaError(
            f"{path} is cut short or damaged ({error}). Download or copy it again."
        ) from error


def _too_large(path: Path, limit: int) -> KgvqaError:
    return KgvqaError(f"{path} holds more than {limit >> 20:,} MiB of text. Use a smaller file.")


def too_many_rows(path: Path) -> KgvqaError:
    return KgvqaError(f"{path} has more than {MAX_LINES:,} rows. Split it.")


def _encoding(start: bytes) -> str:
    name = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=_BLOCK_BYTES)["encoding"]
    return "utf-8-sig" if name is None or name in ("ascii", "utf-8") else name


def _read_text(path: Path, limit: int) -> str:
    content = bytearray()
    with open_bytes(path) as stream:
        stored = path.stat().st_size
        while block := stream.read(_BLOCK_BYTES):
            content += block
            if max(stored, len(content)) > limit:
                raise _too_large(path, limit)
        return content.decode(_encoding(bytes(content[:_BLOCK_BYTES])))


class Records(NamedTuple):
    """A file's lines with their endings, or the entries of a JSON array of objects."""

    unit: str
    texts: list[str]

    def placed(self) -> Iterator[tuple[str, str]]:
        """Those that are not blank, each after its place."""
        numbered = enumerate(map(str.strip, self.texts), 1)
        return ((f"{self.unit} {number}", text) for number, text in numbered if text)


def read_records(path: Path, limit: int = MAX_TEXT_BYTES) -> Records:
    """All are read first, so that too many are refused before any is parsed."""
    size = filled = 0
    with open_bytes(path) as stream:
        buffered = io.BufferedReader(stream, _BLOCK_BYTES)  # type: ignore[type-var]
        encoding = _encoding(start := buffered.peek())
        text = io.TextIOWrapper(buffered, encoding, newline="")
        is_array = _ARRAY_START.match(start[:1000].decode(encoding, "ignore"))
        unit, texts = records = Records(f"{path}, {'entry' if is_array else 'line'}", [])
        lines = iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), "")
        for each in _array_entries(path, text) if is_array else lines:
            texts.append(each)
            size += len(each)
            filled += _FILLED.search(each) is not None
            if len(each) > MAX_LINE_CHARACTERS:
                raise KgvqaError(
                    f"{unit} {len(texts)} is longer than 1 MiB. Put each record on a line."
                )
            if size > limit:
                raise _too_large(path, limit)
            if filled > MAX_LINES + _ROOM_FOR_TITLES or len(texts) - filled > _MAX_EMPTY_LINES:
                raise too_many_rows(path)
    return records


def _array_entries(path: Path, text: TextIO) -> Iterator[str]:
    """Each one's own text, so that it is read exactly as it would be on a line."""
    window, decoder = text.read(2 * MAX_LINE_CHARACTERS), json.JSONDecoder()
    end = window.index("[") + 1
    for number in count(1):
        if end > MAX_LINE_CHARACTERS:
            window, end = window[end:] + text.read(end), 0
        start = next(_BETWEEN_ENTRIES.finditer(window, end)).end()
        if window.startswith("]", start) and not window[start + 1 :].strip():
            return
        try:
            end = decoder.raw_decode(window, start)[1]
        except (ValueError, RecursionError) as error:
            raise KgvqaError(
                f"{path}, entry {number} is not whole JSON of under 1 MiB. Mend it, or the end of "
                "the array."
            ) from error
        yield window[start:end]


def read_lines(path: Path) -> list[str]:
    return read_records(path).texts


@overload
def read_json[T](path: Path, shape: type[T], layout: str, limit: int = ...) -> T: ...
@overload
def read_json(path: Path, shape: UnionType, layout: str, limit: int = ...) -> Any: ...
def read_json(path: Path, shape: Any, layout: str, limit: int = MAX_JSON_BYTES) -> Any:
    """Parse a file as `shape`, and keep nothing else of it. `layout` says what was expected."""
    try:
        return msgspec.json.decode(_read_text(path, limit), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise KgvqaError(f"{path}: {error}. Expected {layout}.") from error


def read_json_entries[T](path: Path, shape: type[T], layout: str, limit: int) -> list[T]:
    """Those of an array, or one from each line. Unlike `read_records`, it keeps no text."""
    text, place = _read_text(path, limit), str(path)
    try:
        if re.match(r"\s*\[", text):
            return msgspec.json.decode(text, type=list[shape])  # type: ignore[valid-type]
        decode, entries = msgspec.json.Decoder(shape).decode, []
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if not line.isspace():
                place = f"{path}, line {number}"
                entries.append(decode(line))
        return entries
    except (msgspec.DecodeError, RecursionError) as error:
        raise KgvqaError(f"{place}: {error}. Expected {layout}.") from error


def read_json_members[T](
    path: Path, keys: Container[str], shape: type[T], layout: str
) -> Iterator[tuple[str, T]]:
    """Some members of an object that is too large to be held in memory."""
    with open_bytes(path) as stream:
        buffered = io.BufferedReader(stream)  # type: ignore[type-var]
        buffered.read(len(BOM_UTF8) * buffered.peek().startswith(BOM_UTF8))
        try:
            for key, value in ijson.kvitems(buffered, "", use_float=True):
                if key in keys:
                    yield key, msgspec.convert(value, shape)
        except (ijson.JSONError, msgspec.ValidationError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise KgvqaError(f"{path}: {cause}. Expected {layout}.") from error


def read_json_lines[T](
    path: Path, shape: type[T], layout: str, limit: int = MAX_TEXT_BYTES
) -> Iterator[T]:
    adapter = TypeAdapter(shape)
    for place, text in read_records(path, limit).placed():
        try:
            yield adapter.validate_json(text)
        except ValidationError as error:
            raise KgvqaError(f"{place}: {first_fault(error)}. Expected {layout}.") from error


def first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ").replace(" at line 1 column", " at column")
    return f"{'.'.join(map(str, fault['loc']))}: {message}" if fault["loc"] else message


def folded(name: str) -> str:
    """A file's name whatever its case, and whether or not macOS has split off its accents."""
    return unicodedata.normalize("NFC", name).lower()


def as_on_disk(path: Path) -> Path | None:
    """The file, if it is there with its accents stored in either way."""
    forms = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next(filter(os.path.exists, [path, *forms]), None)


def endings(path: PurePath) -> list[str]:
    """A folded path, and then with one outer folder after another left off."""
    return [folded("/".join(path.parts[start:])) for start in range(len(path.parts))]
