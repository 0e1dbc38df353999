"""`ask --output`: a spreadsheet with a row for each photo, or each question of a batch."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ingest.files import read_lines
from ingest.workbooks import read_sheets
from kg.errors import KgvqaError
from kg.files import is_read_only
from kgvqa.cli.output import Result
from kgvqa.cli.views import origins
from kgvqa.requests import Request
from kgvqa.spreadsheets import SUFFIXES, write_spreadsheet

COLUMNS = "photo question subject answer confidence doubtful source facts cited reason".split()

_SURE = 0.5


def require_free(file: Path) -> None:
    """Asked before the photos are looked at. Only an earlier file of answers is replaced."""
    if file.suffix.lower() not in SUFFIXES:
        raise KgvqaError(f"--output must end in {' or '.join(SUFFIXES)}, not {file.name}.")
    if is_read_only(file):
        raise KgvqaError(f"{file} may not be written. Give --output another place.")
    if file.exists() and _header(file) != COLUMNS:
        raise KgvqaError(
            f"{file} is there already, and holds something other than answers. "
            "Give --output another name."
        )


def write_stocktake(file: Path, requests: Sequence[Request], results: Sequence[Result]) -> None:
    write_spreadsheet(file, COLUMNS, map(_row, requests, results, strict=True))


def _header(file: Path) -> list[str] | None:
    with suppress(KgvqaError, ValueError, IndexError):
        if file.suffix.lower() == ".csv":
            return read_lines(file)[0].rstrip().split(",")
        [sheet] = read_sheets(file)
        return next(sheet.rows, None)
    return None


def _row(request: Request, result: Result) -> list[object]:
    photo = request.image if request.id is None else request.id
    paths, subject = result.get("paths", ()), result.get("subject")
    return [
        None if photo is None else str(photo),
        request.question,
        subject and subject["name"],
        result.get("answer"),
        result.get("answer") and result["confidence"],
        "yes" if result.get("confidence", 0) < _SURE else "no",
        result.get("source"),
        [path["text"] for path in paths],
        origins([edge for path in paths for edge in path["edges"]]),
        result.get("error") or result["reason"],
    ]
