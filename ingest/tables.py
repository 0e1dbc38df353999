"""Tables as people save them: CSV with any usual separator, JSON Lines, or an Excel workbook."""

import csv
import datetime
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ingest.files import MAX_LINES, read_lines
from kg.errors import KgvqaError

MAX_CELL_CHARACTERS = 1000
SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")

_SEPARATORS = "\t;,|"
_ROWS_ABOVE_HEADER = 50
_MAX_COLUMNS = 256
_MAX_WORKBOOK_BYTES = 2**30

Line = tuple[str, list[str]]
"""A place, such as "line 3", and the cells there."""


class NoHeaderError(KgvqaError):
    """The file may be a good table of something else."""


class Row(NamedTuple):
    place: str
    cells: dict[str, str]
    """Every column, trimmed; an optional one may be empty."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    columns: Mapping[str, tuple[str, ...]]
    """Each column's name, and the other headers that mean it."""
    required: tuple[str, ...]
    is_bare: Callable[[Sequence[list[str]]], bool] = lambda rows: False
    """Whether the first rows of a table without a header surely are `columns`, in that order."""

    def named(self, header: str) -> str | None:
        word = re.sub(r"[\W_]", "", header.lower())
        names = (n for n, others in self.columns.items() if word in (n, *others))
        return next(names, None)

    @property
    def expected(self) -> str:
        optional = [name for name in self.columns if name not in self.required]
        return f"The columns are {', '.join(self.required)}, and optionally {', '.join(optional)}."


def read_table(path: Path, layout: Layout) -> Iterator[Row]:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".xlsx", ".xls"} or zipfile.is_zipfile(path):
        rows = _workbook_rows(path, layout)
    else:
        lines = read_lines(path)
        is_json = next(filter(None, map(str.strip, lines)), "").startswith("{")
        parse = _json_rows if is_json or suffixes & {".json", ".jsonl"} else _separated_rows
        rows = parse(path, lines, layout)
    count = 0
    for count, row in enumerate(rows, 1):
        if count > MAX_LINES:
            raise KgvqaError(f"{path} has more than {MAX_LINES:,} rows. Split it.")
        if empty := [name for name in layout.required if not row.cells[name]]:
            raise KgvqaError(f"{row.place}: there is no {empty[0]}. Fill it in, or delete the row.")
        if max(map(len, row.cells.values())) > MAX_CELL_CHARACTERS:
            raise KgvqaError(
                f"{row.place} has a cell of over {MAX_CELL_CHARACTERS:,} characters. Shorten it."
            )
        yield row
    if not count:
        raise NoHeaderError(f"{path} has no rows of data. {layout.expected}")


def _no_header(path: Path, layout: Layout) -> NoHeaderError:
    return NoHeaderError(
        f"{path} does not name its columns, in a header row or as keys. Add them. {layout.expected}"
    )


def _separated_rows(path: Path, text: list[str], layout: Layout) -> Iterator[Row]:
    def lines(separator: str, strict: bool) -> Iterator[Line]:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        start = 1
        try:
            for cells in reader:
                yield f"{path}, line {start}", cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise KgvqaError(
                f"{path}, line {start}: {error}. Close the quotes there, and double inner ones."
            ) from error

    for separator in _SEPARATORS:
        if _header(list(islice(_filled(lines(separator, False)), _ROWS_ABOVE_HEADER)), layout):
            return _rows(lines(separator, True), layout) or iter(())
    raise _no_header(path, layout)


def _workbook_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """The rows of every sheet that has the columns."""
    import openpyxl

    found = False
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if (
                sum(member.file_size for member in zipfile.ZipFile(file).filelist)
                > _MAX_WORKBOOK_BYTES
            ):
                raise KgvqaError(f"{path} holds more than 1 GiB. Use a smaller file.")
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                lines = (
                    (
                        f"{path}, sheet {sheet.title}, row {n}",
                        list(map(_shown, cells[:_MAX_COLUMNS])),
                    )
                    for n, cells in enumerate(islice(sheet.iter_rows(), 2 * MAX_LINES), 1)
                )
                if rows := _rows(lines, layout):
                    found = True
                    yield from rows
    except KgvqaError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise KgvqaError(
            f"{path} is not a workbook that can be read ({error}). Save it as .xlsx or as CSV."
        ) from error
    if not found:
        raise _no_header(path, layout)


def _shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it, where the stored value would mean something else."""
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    if cell.number_format.endswith("%"):
        return f"{100 * value:.15g}%"
    digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 1
    return f"{value:0{digits}.15g}"


def _json_rows(path: Path, text: list[str], layout: Layout) -> Iterator[Row]:
    is_first = True
    for number, line in enumerate(text, 1):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        try:
            # Numbers keep their spelling, since they may be names.
            record = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
            given = {name: value for key, value in record.items() if (name := layout.named(key))}
            "".join(map(str, given.values())).encode()  # refuses half a surrogate pair
        except (ValueError, AttributeError, RecursionError) as error:
            raise KgvqaError(
                f"{place} is not a whole JSON object. Write one on each line. {layout.expected}"
            ) from error
        if is_first and not given.keys() >= set(layout.required):
            raise _no_header(path, layout)
        is_first = False
        if nested := [name for name, value in given.items() if isinstance(value, list | dict)]:
            raise KgvqaError(f"{place}: {nested[0]} must be one text. Give each its own line.")
        values = ((name, given.get(name)) for name in layout.columns)
        yield Row(place, {n: "" if value is None else str(value).strip() for n, value in values})


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    for place, cells in lines:
        if any(trimmed := [cell.strip() for cell in cells]):
            yield place, trimmed


def _header(first: Sequence[Line], layout: Layout) -> tuple[int, list[str | None]] | None:
    """How many lines come before the data, and the name of each column."""
    for count, (place, cells) in enumerate(first, 1):
        names = [layout.named(cell) for cell in cells]
        # A column that has the name itself wins over one that has another word for it.
        exact = {cell.lower() for cell in cells} & layout.columns.keys()
        names = [
            None if name in exact and cell.lower() != name else name
            for name, cell in zip(names, cells, strict=True)
        ]
        if set(layout.required) <= set(names):
            if twice := [name for name in layout.columns if names.count(name) > 1]:
                raise KgvqaError(f"{place}: two columns are the {twice[0]}. Rename one.")
            width = max(n for n, cell in enumerate(cells, 1) if cell)
            return count, names[:width]
    return (0, list(layout.columns)) if first and layout.is_bare([c for _, c in first]) else None


def _rows(lines: Iterable[Line], layout: Layout) -> Iterator[Row] | None:
    filled = _filled(lines)
    first = list(islice(filled, _ROWS_ABOVE_HEADER))
    if (header := _header(first, layout)) is None:
        return None
    above, names = header

    def rows() -> Iterator[Row]:
        for place, cells in chain(first[above:], filled):
            if any(cells[len(names) :]):
                raise KgvqaError(
                    f"{place} has more cells than the header. Put quotes around a text that holds "
                    "the separator, or give the last column a name."
                )
            if not above or cells != first[above - 1][1]:  # files joined end to end repeat it
                given = dict(zip(names, cells, strict=False))
                yield Row(place, {name: given.get(name, "") for name in layout.columns})

    return rows()
