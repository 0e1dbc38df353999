"""Rows as CSV or xlsx, in which a text is never a formula."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from kg.files import staged_file

SUFFIXES = ".csv", ".xlsx"

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_WIDEST_COLUMN = 60


def write_spreadsheet(file: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """A list in a cell is joined with bars."""
    cells = [list(map(_cell, row)) for row in (header, *rows)]
    with staged_file(file) as staging:
        (_write_workbook if file.suffix.lower() == ".xlsx" else _write_csv)(staging, cells)


def _cell(value: object) -> object:
    value = " | ".join(value) if isinstance(value, list) else value
    return _NOT_IN_XML.sub("\ufffd", value) if isinstance(value, str) else value


def _write_csv(file: Path, rows: Sequence[Sequence[object]]) -> None:
    # Without the byte-order mark, Excel misreads accents.
    with file.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, lineterminator="\n").writerows(
            [f"'{x}" if isinstance(x, str) and _FORMULA.match(x) else x for x in row]
            for row in rows
        )


def _write_workbook(file: Path, rows: Sequence[Sequence[object]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.utils import get_column_letter

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        # With the prefix, it stays text also when somebody edits it.
        text.data_type, text.quotePrefix = "s", True
        return text

    sheet = (book := Workbook(write_only=True)).create_sheet("Answers")
    sheet.freeze_panes = "A2"
    for number, column in enumerate(zip(*rows, strict=True), 1):
        width = min(2 + max(len(str(each)) for each in column), _WIDEST_COLUMN)
        sheet.column_dimensions[get_column_letter(number)].width = width
    for row in rows:
        sheet.append(list(map(cell, row)))
    book.save(file)
