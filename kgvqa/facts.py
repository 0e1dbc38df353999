"""Loading, listing and removing the user's files of facts."""

from pathlib import Path
from typing import Any

import polars as pl

from ingest.facts import read_facts
from kg.errors import KgvqaError
from kg.own_facts import SCHEMA
from kg.paths import Edge
from kgvqa.console import progress, say
from kgvqa.workspace import Workspace

Report = dict[str, Any]


def ingest_facts(workspace: Workspace, file: Path) -> Report:
    """A file is known by its whole path, so that loading one never replaces another of its name."""
    facts, path, store = read_facts(file), file.resolve(), workspace.graph_store
    report: Report = {}

    def with_the_file(stored: pl.DataFrame) -> pl.DataFrame:
        earlier = stored.filter(path=_text(path))
        others = stored.filter(pl.col("path") != _text(path))
        name = (
            earlier["file"][0] if len(earlier) else _free_name(path, set(others["file"].unique()))
        )
        report.update(file=name, replaced=len(earlier))
        new = facts.table.with_columns(file=pl.lit(name), path=pl.lit(_text(path)))
        return pl.concat([others, new.select(SCHEMA.names())])

    store.change_own_facts(with_the_file, progress)
    if report["file"] != _text(path.name):
        say(
            f"A {path.name} from another folder was loaded first, so this one is {report['file']}. "
            f"If it is an older copy, run `kgvqa facts remove {path.name}`."
        )
    wordings = (
        pl.when(pl.col("wording") != "").then("wording").otherwise(pl.col("relation").cast(str))
    )
    counts = facts.table.group_by(wordings).len().sort("len", "wording", descending=[True, False])
    return report | {
        "facts": len(facts.table),
        "rows": facts.rows,
        "dropped": facts.dropped,
        "relations": dict(counts.iter_rows()),
        "store": store.place,
    }


def list_files(workspace: Workspace) -> Report:
    files = workspace.graph_store.own_facts().group_by("file", "path").len("facts")
    return {"files": files.sort("file").to_dicts()}


def list_facts(workspace: Workspace, file: str) -> Report:
    stored = workspace.graph_store.own_facts()
    name = _name_of(file, stored)
    edges = map(Edge._make, stored.filter(file=name).select(Edge._fields).iter_rows())
    return {"file": name, "facts": [edge.to_json() | {"text": edge.text} for edge in edges]}


def remove_facts(workspace: Workspace, file: str) -> Report:
    report: Report = {}

    def without_the_file(stored: pl.DataFrame) -> pl.DataFrame:
        name = _name_of(file, stored)
        report.update(file=name, removed=len(stored.filter(file=name)))
        return stored.filter(pl.col("file") != name)

    workspace.graph_store.change_own_facts(without_the_file, progress)
    return report


def _text(path: Path | str) -> str:
    return str(path).encode(errors="replace").decode()


def _free_name(path: Path, taken: set[str]) -> str:
    endings = (Path(*path.parts[-count:]).as_posix() for count in range(1, len(path.parts) + 1))
    return next(name for name in map(_text, endings) if name not in taken)


def _name_of(file: str, stored: pl.DataFrame) -> str:
    """`file` is a name that is listed, or else a path that was loaded."""
    names = dict(stored.select("path", "file").unique().iter_rows())
    if file in names.values():
        return file
    if name := names.get(_text(Path(file).expanduser().resolve())):
        return str(name)
    loaded = ", ".join(sorted(names.values())) or "none"
    raise KgvqaError(f"No facts were loaded from {file}. The files that are loaded: {loaded}.")
