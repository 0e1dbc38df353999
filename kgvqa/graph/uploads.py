"""Tables that reach the service as bytes. A path in one is only text, and is never opened."""

import re
import tempfile
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import polars as pl

from ingest.facts import Facts, read_facts
from kg.errors import KgvqaError
from kg.store import GraphStore
from kgvqa.graph.browsing import cells_of, rows_of
from kgvqa.graph.facts import (
    ATTRIBUTE,
    UPLOAD_PATH,
    Report,
    how_it_was_read,
    store_facts,
    table_name,
)

_SUFFIXES = re.compile(r"(\.[a-z]{1,5}){0,2}$", re.IGNORECASE | re.ASCII)
_ROWS_OF_A_SHEET, _MOST_SHOWN_CELLS = 8, 2000


class UploadedTable(NamedTuple):
    name: str
    facts: Facts


def read_upload(content: bytes, file_name: str, key: str | None) -> UploadedTable:
    name = table_name(PureWindowsPath(file_name).name or "table", "The file's name")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table" + next(_SUFFIXES.finditer(name))[0])

        def reworded(message: str) -> str:
            return message.replace(str(file), name).replace("--key", "the key field")

        file.write_bytes(content)
        try:
            facts = read_facts(file, key)
        except KgvqaError as error:
            raise KgvqaError(reworded(str(error))) from error
    return UploadedTable(name, facts._replace(skipped=list(map(reworded, facts.skipped))))


def preview(store: GraphStore, table: UploadedTable) -> Report:
    facts = table.facts.table.with_columns(file=pl.lit(table.name))
    first = cells_of(facts).filter(pl.col("row").rank("dense").over("sheet") <= _ROWS_OF_A_SHEET)
    return how_it_was_read(table.facts) | {
        "file": table.name,
        "replaces": _earlier_version(table, store.own_facts()),
        "first_rows": rows_of(
            first.sort("sheet", "row", maintain_order=True).head(_MOST_SHOWN_CELLS)
        ),
    }


def store_upload(store: GraphStore, table: UploadedTable, name: str | None) -> Report:
    """Only a table that is named is replaced."""
    name = name if name is None else table_name(name, "name")

    def place(stored: pl.DataFrame) -> tuple[str, list[str]]:
        if name is None and (earlier := _earlier_version(table, stored)):
            raise KgvqaError(
                f"{table.name} looks like a new version of the table {earlier}. To replace that, "
                "send its name as `name`. To keep both, send a new name. Nothing was changed."
            )
        return name or table.name, [name or table.name]

    return store_facts(store, table.facts, UPLOAD_PATH, place)


def _earlier_version(table: UploadedTable, stored: pl.DataFrame) -> str | None:
    """The table of that name, or else one that has most of the same things and attributes."""
    if table.name in stored["file"]:
        return table.name
    new, sizes = table.facts.table, stored.group_by("file").len("size")
    shared = stored.join(new, ATTRIBUTE, "semi").group_by("file").len().join(sizes, "file")
    alike = shared.filter(2 * pl.col("len") >= pl.max_horizontal("size", len(new)))
    return next(iter(alike.sort("len", "file")["file"].reverse()), None)
