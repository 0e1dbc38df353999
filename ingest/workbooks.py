"""An Excel workbook's sheets, with each cell as the spreadsheet shows it."""

import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ingest.files import MAX_LINES
from ingest.number_formats import shown
from kg.errors import KgvqaError

UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula that a program wrote, and that no spreadsheet has worked out since."""

_MAX_BYTES = 2**30
_MAX_COLUMNS = 256
_MAX_ROWS = 2 * MAX_LINES
_BLOCK_BYTES, _OVERLAP_BYTES = 2**22, 2**14
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d+:[A-Z]{1,3}\d+)"')
_EMPTY_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3}\d+)"(?![^>]*t="str")[^>]*><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


class Sheet(NamedTuple):
    title: str
    is_hidden: bool
    rows: Iterator[list[str]]
    """From the first on, the empty ones too."""


def read_sheets(path: Path) -> list[Sheet]:
    import openpyxl

    with _faults_named(path):
        if sum(each.file_size for each in zipfile.ZipFile(path).filelist) > _MAX_BYTES:
            raise KgvqaError(f"{path} holds more than 1 GiB. Use a smaller file.")
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    return [Sheet(s.title, s.sheet_state != "visible", _rows(path, s)) for s in book.worksheets]


@contextmanager
def _faults_named(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except KgvqaError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise KgvqaError(
            f"{path} is not a workbook that can be read ({error}). Save it as .xlsx or as CSV."
        ) from error


def _rows(path: Path, sheet: Any) -> Iterator[list[str]]:
    with _faults_named(path):
        sheet.reset_dimensions()
        merges, formulas = _merges_and_empty_formulas(sheet)
        merged: dict[int, tuple[str, int]] = {}
        for row, cells in enumerate(islice(sheet.iter_rows(), _MAX_ROWS), 1):
            texts = [shown(cell.value, cell.number_format) for cell in cells[:_MAX_COLUMNS]]
            for column in formulas.get(row, ()):
                _put(texts, column, UNCALCULATED)
            if any(texts):
                for column, (text, last_row) in merged.items():
                    if row <= last_row:
                        _put(texts, column, text)
            for column, last_row in merges.get(row, ()):
                merged[column] = "".join(texts[column : column + 1]), last_row
            yield texts


def _put(texts: list[str], column: int, text: str) -> None:
    if column < _MAX_COLUMNS:
        texts += [""] * (column + 1 - len(texts))
        texts[column] = text


def _merges_and_empty_formulas(
    sheet: Any,
) -> tuple[dict[int, set[tuple[int, int]]], dict[int, set[int]]]:
    """By row: each merge's column and last row, and each formula's column.

    openpyxl reports neither while it streams, and takes gigabytes if it does not.
    """
    from openpyxl.utils import range_boundaries

    merges, formulas = defaultdict(set), defaultdict(set)
    with sheet._get_source() as source:
        xml = b""
        while block := source.read(_BLOCK_BYTES):
            xml = xml[-_OVERLAP_BYTES:] + block
            for cells in _MERGE.findall(xml):
                column, row, _, last_row = range_boundaries(cells.decode())
                merges[row].add((column - 1, last_row))
            for cell in _EMPTY_FORMULA.findall(xml) if b"<f" in xml else ():
                column, row, *_ = range_boundaries(cell.decode())
                formulas[row].add(column - 1)
    return merges, formulas
