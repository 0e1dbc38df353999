"""Tables as people save them: CSV with any usual separator, JSON records, or an Excel workbook."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple, Protocol

from ingest.files import MAX_LINES, Records, read_records, too_many_rows
from ingest.workbooks import UNCALCULATED, read_sheets
from kg.errors import KgvqaError

MAX_CELL_CHARACTERS = 1000
MAX_COLUMNS = 1000
SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")

_SEPARATORS = "\t;,|"
_QUOTES = "\"'"
_ROWS_ABOVE_HEADER = 50
_ERROR_VALUES = frozenset(
    "#N/A #REF! #VALUE! #NAME? #DIV/0! #NUM! #NULL! #SPILL! #CALC! #ERROR!".split()
) | {UNCALCULATED}


class Place(NamedTuple):
    unit: str
    """Such as "tools.csv, line"."""
    number: int

    def __str__(self) -> str:
        return f"{self.unit} {self.number}"


Line = tuple[Place, list[str]]


class NoHeaderError(KgvqaError):
    """The file may be a good table of something else."""


class NearHeaderError(NoHeaderError):
    """It has all the columns but one."""


class MisspeltHeaderError(NearHeaderError):
    """It has all the columns, but for their spelling."""


class UnreadableError(NoHeaderError):
    """It is neither text nor a workbook, or is past a limit."""


class Row(NamedTuple):
    place: Place
    cells: dict[str, str]
    """Every column, trimmed; an optional one may be empty."""
    others: dict[str, str]
    """The cells of the columns that the layout lacks, by header."""
    sheet: str = ""


class Skipped(NamedTuple):
    place: Place | str
    reason: str
    sheet: str = ""
    """Its title, if a whole sheet is skipped."""

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


class Reshaper(Protocol):
    """Gives a layout's rows from a table that has other columns."""

    @property
    def remedy(self) -> str: ...

    def claims(self, first: Sequence[Line]) -> bool:
        """Whether the user has asked for it, whatever the table looks like."""

    def rows(self, lines: Iterable[Line], skipped: list[Skipped], sheet: str) -> Iterator[Row]:
        """Raises NoHeaderError at once, if it cannot."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    columns: Mapping[str, tuple[str, ...]]
    """Each column's name, and the other headers that mean it."""
    required: tuple[str, ...]
    is_bare: Callable[[Sequence[list[str]]], bool] = lambda rows: False
    """Whether the first rows of a table without a header surely are `columns`, in that order."""
    reshaper: Reshaper | None = None

    def is_reshaped(self, first: Sequence[Line]) -> bool:
        return self.reshaper is not None and self.reshaper.claims(first)

    def named(self, header: str) -> str | None:
        word = _word(header)
        return next((n for n, others in self.columns.items() if word in (n, *others)), None)

    def resembling(self, header: str) -> str | None:
        """The column that a header names, if perhaps misspelt."""
        words = {word: name for name, others in self.columns.items() for word in (name, *others)}
        return next(map(words.get, get_close_matches(_word(header)[:40], words, 1, 0.85)), None)

    @property
    def expected(self) -> str:
        optional = [name for name in self.columns if name not in self.required]
        text = f"The columns are {', '.join(self.required)}, and optionally {', '.join(optional)}."
        return f"{text} {self.reshaper.remedy}" if self.reshaper else text


def _word(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def read_table(path: Path, layout: Layout, skipped: list[Skipped]) -> Iterator[Row]:
    """Each sheet, row and column that is not read is added to `skipped`."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    if suffixes & {".xlsx", ".xls"} or zipfile.is_zipfile(path):
        rows = _workbook_rows(path, layout, skipped)
    else:
        records = _opened(read_records, path)
        is_json = next(filter(None, map(str.strip, records.texts)), "").startswith("{")
        parse = _json_rows if is_json or suffixes & {".json", ".jsonl"} else _separated_rows
        rows = parse(path, records, layout, skipped)
    count, place, unread = 0, None, dict[str, None]()
    for row in rows:
        count, place = count + (row.place != place), row.place
        if count > MAX_LINES:
            raise too_many_rows(path)
        if row.others and not row.others.keys() <= unread.keys():
            unread |= dict.fromkeys(header for header, cell in row.others.items() if cell)
        yield _checked(row, layout)
    if not count:
        raise NoHeaderError(f"{path} has no rows of data. {layout.expected}")
    if unread:
        headers = ", ".join(repr(header[:40]) for header in islice(unread, 20))
        skipped.append(Skipped(str(path), f"the other columns ({headers})"))


def _opened[T](read: Callable[[Path], T], path: Path) -> T:
    try:
        return read(path)
    except KgvqaError as error:
        raise UnreadableError(str(error)) from error


def _checked(row: Row, layout: Layout) -> Row:
    cells = row.cells
    if empty := [name for name in layout.required if not cells[name]]:
        raise KgvqaError(f"{row.place}: there is no {empty[0]}. Fill it in, or delete the row.")
    if not _ERROR_VALUES.isdisjoint(cells.values()):
        name = next(name for name in cells if cells[name] in _ERROR_VALUES)
        cause = f"is the spreadsheet error {cells[name]}. Mend its formula, or delete the row"
        if cells[name] == UNCALCULATED:
            cause = "is a formula with no saved value. Open the file in a spreadsheet, and save it"
        raise KgvqaError(f"{row.place}: the {cells.get('column') or name} {cause}.")
    if max(map(len, cells.values())) > MAX_CELL_CHARACTERS:
        raise KgvqaError(
            f"{row.place} has a cell of over {MAX_CELL_CHARACTERS:,} characters. Shorten it."
        )
    return row


def refuse_extra_cells(place: Place, cells: Sequence[str], columns: int) -> None:
    if any(cells[columns:]):
        raise KgvqaError(
            f"{place} has more cells than the header. Put quotes around a text that holds "
            "the separator, or give the last column a name."
        )


def _no_header(path: Path, layout: Layout) -> NoHeaderError:
    return NoHeaderError(
        f"{path} does not name its columns, in a header row or as keys. Add them. {layout.expected}"
    )


def _refuse_near_header(lines: Iterable[Line], layout: Layout) -> None:
    for place, cells in lines:
        if len(absent := set(layout.required) - set(map(layout.resembling, cells))) <= 1:
            lacking = set(layout.required) - set(map(layout.named, cells))
            raise (NearHeaderError if absent else MisspeltHeaderError)(
                f"{place}: no column is headed {' or '.join(sorted(lacking))}. Mend the header, "
                f"or move this table out of the way. {layout.expected}"
            )


def _separated_rows(
    path: Path, records: Records, layout: Layout, skipped: list[Skipped]
) -> Iterator[Row]:
    text, unit = records.texts, f"{path}, line"

    def lines(separator: str, strict: bool) -> Iterator[Line]:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        start = 1
        try:
            for cells in reader:
                if strict and (end := reader.line_num) > start:
                    spanned = text[start - 1 : end]
                    _refuse_swallowed_rows(
                        f"{path}, line {start}", spanned, cells, separator, layout
                    )
                yield Place(unit, start), cells
                start = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise KgvqaError(
                    f"{path}, line {start}: {error}. Close the quotes there, and double inner ones."
                ) from error

    firsts = [list(islice(_filled(lines(s, False)), _ROWS_ABOVE_HEADER)) for s in _SEPARATORS]
    likeliest, first = max(zip(_SEPARATORS, firsts, strict=True), key=lambda x: _regularity(x[1]))
    if not layout.is_reshaped(first):
        for separator, each in zip(_SEPARATORS, firsts, strict=True):
            if _header(each, layout):
                return _rows(lines(separator, True), layout, skipped) or iter(())
        _refuse_near_header(chain(*firsts), layout)
    if layout.reshaper is None or not first:
        raise _no_header(path, layout)
    return layout.reshaper.rows(_filled(lines(likeliest, True)), skipped, "")


def _regularity(lines: Sequence[Line]) -> tuple[int, int]:
    """How well a separator makes a table of some lines."""
    widths = [len(cells) for _, cells in lines if len(cells) > 1]
    return (len(widths) + widths.count(usual := mode(widths)), usual) if widths else (0, 0)


def _refuse_swallowed_rows(
    place: str, spanned: Sequence[str], cells: Sequence[str], separator: str, layout: Layout
) -> None:
    """A quote that is part of the text, as in 27", would close a cell that began rows before."""
    least = len(layout.required) - 1
    are_rows = all(line.count(separator) >= least for line in spanned if line.strip())
    if are_rows and any(c.count(separator) >= least and re.search("[\r\n]", c) for c in cells):
        raise KgvqaError(
            f"{place}: a quote there makes one cell of {len(spanned)} lines that look like rows. "
            "If it is part of the text, put quotes around its cell and double it. If they are one "
            "cell, take out the line breaks."
        )


def _workbook_rows(path: Path, layout: Layout, skipped: list[Skipped]) -> Iterator[Row]:
    found, faults = False, []
    for title, is_hidden, cells in _opened(read_sheets, path):
        place = f"{path}, sheet {title}"
        if is_hidden:
            skipped.append(Skipped(place, "it is hidden", title))
            continue
        unit = f"{place}, row"
        lines = _filled((Place(unit, n), each) for n, each in enumerate(cells, 1))
        first = list(islice(lines, _ROWS_ABOVE_HEADER))
        lines, rows = chain(first, lines), None
        if not layout.is_reshaped(first):
            if _header(first, layout):
                rows = _rows(lines, layout, skipped, title)
            else:
                _refuse_near_header(first, layout)
        reason = f"it has no {', '.join(layout.required)} header"
        if rows is None and layout.reshaper and sum(len(x) > 1 for _, x in first) > 1:
            try:
                rows = layout.reshaper.rows(lines, skipped, title)
            except NoHeaderError as error:
                faults.append(error)
                reason = str(error).removeprefix(place).lstrip(",: ").rstrip(".")
        if rows:
            found = True
            yield from rows
        elif first:
            skipped.append(Skipped(place, reason, title))
    if not found:
        raise faults[0] if faults else _no_header(path, layout)


def _json_objects(records: Records, layout: Layout) -> Iterator[tuple[Place, dict[str, object]]]:
    fault: type[KgvqaError] = NoHeaderError
    for number, text in enumerate(records.texts, 1):
        if not text.strip():
            continue
        place = Place(records.unit, number)
        try:
            # Numbers keep their spelling, since they may be names.
            record = json.loads(text.strip(), parse_int=str, parse_float=str, parse_constant=str)
            "".join(map(_text, chain(*record.items()))).encode()  # refuses half a surrogate pair
        except (ValueError, AttributeError, RecursionError) as error:
            raise fault(
                f"{place} is not a whole JSON object. Write one on each line. {layout.expected}"
            ) from error
        fault = KgvqaError
        yield place, record


def _text(value: object) -> str:
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)


def _json_rows(
    path: Path, records: Records, layout: Layout, skipped: list[Skipped]
) -> Iterator[Row]:
    objects = _json_objects(records, layout)
    for place, record in islice(_json_objects(records, layout), 1):
        keys = [(place, list(record)[:100])]
        if not layout.is_reshaped(keys):
            if set(map(layout.named, record)) >= set(layout.required):
                break
            _refuse_near_header(keys, layout)
        if layout.reshaper is None:
            raise _no_header(path, layout)
        yield from layout.reshaper.rows(_json_lines(list(objects)), skipped, "")
    for place, record in objects:
        given = {name: value for key, value in record.items() if (name := layout.named(key))}
        if nested := [name for name, value in given.items() if isinstance(value, list | dict)]:
            raise KgvqaError(f"{place}: {nested[0]} must be one text. Give each its own line.")
        cells = {name: _text(given.get(name)).strip() for name in layout.columns}
        unread = record.items() if len(record) > len(given) else ()
        yield Row(place, cells, {key: str(value) for key, value in unread if not layout.named(key)})


def _json_lines(objects: Sequence[tuple[Place, dict[str, object]]]) -> Iterator[Line]:
    """All the keys as a header, and then each object's values."""
    keys = list(dict.fromkeys(key for _, record in objects for key in record))
    if len(keys) > MAX_COLUMNS:
        raise KgvqaError(f"{objects[0][0]} on: there are over {MAX_COLUMNS:,} keys. Use fewer.")
    yield objects[0][0], keys
    for place, record in objects:
        for key, value in record.items():
            if any(isinstance(x, dict) for x in (value if isinstance(value, list) else [value])):
                raise KgvqaError(f"{place}: {key} holds an object. Give it a text, or a list.")
        yield place, [_text(record.get(key)).strip() for key in keys]


def _filled(lines: Iterable[Line]) -> Iterator[Line]:
    for place, cells in lines:
        if any(trimmed := [cell.strip() for cell in cells]):
            is_quoted = trimmed[0][:1] in _QUOTES or trimmed[-1][:1] in _QUOTES
            yield place, _unwrapped(trimmed) if is_quoted else trimmed


def _unwrapped(cells: list[str]) -> list[str]:
    """Some exports put a second pair of quotes around every cell, or around every text."""
    texts = [cell for cell in cells if not re.fullmatch(r"[\d.,-]*", cell)]
    for quote in _QUOTES:
        wrapped = {text for text in texts if len(text) > 1 and text[0] == text[-1] == quote}
        if sum(text in wrapped for text in texts) > max(1, len(texts) / 2):
            return [c[1:-1].replace(2 * quote, quote).strip() if c in wrapped else c for c in cells]
    return cells


def _column_names(line: Line, layout: Layout) -> list[str | None] | None:
    """Each column's name, if the line is a header."""
    place, cells = line
    names = [layout.named(cell) for cell in cells]
    # A column that has the name itself wins over one that has another word for it.
    exact = {cell.lower() for cell in cells} & layout.columns.keys()
    names = [
        None if name in exact and cell.lower() != name else name
        for name, cell in zip(names, cells, strict=True)
    ]
    if not set(layout.required) <= set(names):
        return None
    if twice := [name for name in layout.columns if names.count(name) > 1]:
        raise KgvqaError(f"{place}: two columns are the {twice[0]}. Rename one.")
    return names[: max(n for n, cell in enumerate(cells, 1) if cell)]


def _header(first: Sequence[Line], layout: Layout) -> tuple[int, list[str | None]] | None:
    """How many lines come before the table, and the name of each column."""
    for count, line in enumerate(first):
        if names := _column_names(line, layout):
            above = [cells for _, cells in first[:count]]
            return (0, list(layout.columns)) if above and layout.is_bare(above) else (count, names)
    return (0, list(layout.columns)) if first and layout.is_bare([c for _, c in first]) else None


def _rows(
    lines: Iterable[Line], layout: Layout, skipped: list[Skipped], sheet: str = ""
) -> Iterator[Row] | None:
    filled = _filled(lines)
    first = list(islice(filled, _ROWS_ABOVE_HEADER))
    if (header := _header(first, layout)) is None:
        return None
    above, first_names = header
    skipped += [Skipped(place, "it is above the header") for place, _ in first[:above]]
    # Every header has this column, which is all that each later row is searched for.
    key = layout.required[1]
    spellings = frozenset((key, *layout.columns[key]))

    def rows() -> Iterator[Row]:
        names, unread = first_names, dict[int, str]()
        for place, cells in chain(first[above:], filled):
            given = dict(zip(names, cells, strict=False))
            # Tables that were joined end to end each have a header, perhaps in another order.
            if cells == first[above][1] or not spellings.isdisjoint(map(str.lower, cells)):
                if new := _column_names((place, cells), layout):
                    names = new
                    unread = {n: cells[n] or f"column {n + 1}" for n, x in enumerate(new) if not x}
                    continue
                if given.get(key, "").lower() == key:
                    _refuse_near_header([(place, cells)], layout)
            refuse_extra_cells(place, cells, len(names))
            others = {title: cells[n] for n, title in unread.items() if n < len(cells)}
            yield Row(place, {name: given.get(name, "") for name in layout.columns}, others, sheet)

    return rows()
