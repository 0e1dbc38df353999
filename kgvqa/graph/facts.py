"""Loading, listing and removing the user's tables of facts."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from ingest.example_photos import photos_of_table
from ingest.facts import Facts, read_facts
from kg.errors import KgvqaError
from kg.own_facts import SCHEMA
from kg.paths import Edge, printable
from kg.store import GraphStore
from kgvqa.console import progress, say
from kgvqa.vision import examples
from kgvqa.workspace.layout import Workspace

Report = dict[str, Any]

UPLOAD_PATH = "uploaded to the service"
"""In place of a table's path."""
ATTRIBUTE = ["head", "relation", "wording"]

_MAX_NAME_CHARACTERS = 200
_FACT = [*ATTRIBUTE, "tail"]


def ingest_facts(
    workspace: Workspace, file: Path, name: str | None = None, key: str | None = None
) -> Report:
    """The table takes the place of the one called `name`, or else of this file's earlier facts."""
    name = name if name is None else table_name(name, "--name")
    facts, path, store = read_facts(file, key), file.resolve(), workspace.graph_store
    report = store_facts(store, facts, _text(path), partial(_place_for, facts.table, path, name))
    if photos := photos_of_table(facts.table, path):
        report["examples"] = examples.add_photos(store, photos, report["file"], replaces=True)
    else:
        examples.remove_source(store, report["file"])
    if not (name or report["replaced"]) and report["file"] != _text(path.name):
        say(f"Another {path.name} was loaded first, so this one is {report['file']}.")
    return report


def table_name(text: str, option: str) -> str:
    if not 0 < len(name := printable(text)) <= _MAX_NAME_CHARACTERS:
        raise KgvqaError(f"{option} must have from 1 to {_MAX_NAME_CHARACTERS} characters.")
    return name


def store_facts(
    store: GraphStore,
    facts: Facts,
    path: str,
    place: Callable[[pl.DataFrame], tuple[str, list[str]]],
) -> Report:
    """From the stored facts, `place` gives the name to cite, and those of the tables that go."""
    report: Report = {}

    def with_the_file(stored: pl.DataFrame) -> pl.DataFrame:
        cited, replaced = place(stored)
        others = stored.filter(~pl.col("file").is_in(replaced))
        differing = _differing(others, facts.table).group_by("file").len().sort("file")
        report.update(
            file=cited, replaced=len(stored) - len(others), differing=dict(differing.iter_rows())
        )
        new = facts.table.with_columns(file=pl.lit(cited), path=pl.lit(path))
        return pl.concat([others, new.select(SCHEMA.names())])

    store.change_own_facts(with_the_file, progress)
    return report | how_it_was_read(facts) | {"store": store.place}


def how_it_was_read(facts: Facts) -> Report:
    wordings = (
        pl.when(pl.col("wording") != "").then("wording").otherwise(pl.col("relation").cast(str))
    )
    counts = facts.table.group_by(wordings).len().sort("len", "wording", descending=[True, False])
    return {
        "facts": len(facts.table),
        "rows": facts.rows,
        "keys": [{"sheet": sheet, "column": column} for sheet, column in facts.keys.items()],
        "dropped": facts.dropped,
        "skipped": facts.skipped,
        "relations": dict(counts.iter_rows()),
    }


def list_files(workspace: Workspace) -> Report:
    files = workspace.graph_store.own_facts().group_by("file", "path").len("facts").sort("file")
    exists = (None if path == UPLOAD_PATH else _exists(path) for path in files["path"])
    return {"files": [row | {"exists": x} for row, x in zip(files.to_dicts(), exists, strict=True)]}


def list_facts(workspace: Workspace, file: str) -> Report:
    stored = workspace.graph_store.own_facts()
    name = _name_of(file, stored)
    edges = _edges(stored.filter(file=name))
    return {"file": name, "facts": [edge.to_json() | {"text": edge.text} for edge in edges]}


def remove_facts(workspace: Workspace, file: str) -> Report:
    return remove_table(workspace.graph_store, partial(_name_of, file))


def remove_table(store: GraphStore, named: Callable[[pl.DataFrame], str]) -> Report:
    """With the examples that it gave. `named` finds its name among the stored facts."""
    report: Report = {}

    def without_the_file(stored: pl.DataFrame) -> pl.DataFrame:
        removed = stored.filter(file=(name := named(stored)))
        report.update(file=name, path=removed["path"][0], removed=len(removed))
        return stored.filter(pl.col("file") != name)

    store.change_own_facts(without_the_file, progress)
    examples.remove_source(store, report["file"])
    return report


def _edges(facts: pl.DataFrame) -> list[Edge]:
    return [Edge.stored(*row) for row in facts.drop("path").iter_rows()]


def _place_for(
    new: pl.DataFrame, path: Path, name: str | None, stored: pl.DataFrame
) -> tuple[str, list[str]]:
    paths = _paths_by_name(stored)
    from_here = [each for each in paths if paths[each] == _text(path)]
    if name:
        # One file may be a new export each time, so what was named before stays.
        return name, [name, *(each for each in from_here if _is_its_own_name(each, paths[each]))]
    if from_here:
        return _only(from_here, path), from_here
    moved = [
        each
        for each in stored.join(new, ATTRIBUTE, "semi")["file"].unique().sort()
        if _has_only_moved(stored.filter(file=each), new, path)
    ]
    given = (each for each in moved if not _is_its_own_name(each, paths[each]))
    return next(given, None) or _free_name(path, paths.keys() - moved), moved


def _has_only_moved(old: pl.DataFrame, new: pl.DataFrame, path: Path) -> bool:
    """Whether `new` has all the facts of a file that is gone. A changed version is refused."""
    name, was = old["file"][0], old["path"][0]
    is_gone, kept = not _exists(was), len(old.join(new, _FACT, "semi"))
    if kept == len(old):
        return is_gone and 2 * kept >= len(new)
    shared = len(old.join(new, ATTRIBUTE, "semi")) if is_gone else kept
    is_alike = 2 * shared >= min(len(old), len(new)) or (is_gone and Path(was).name == path.name)
    changed = _differing(old, new)
    if is_alike and (is_gone or len(changed)):
        outdated = changed if len(changed) else old.join(new, _FACT, "anti")
        example = _edges(outdated.head(1))[0].text
        gone = ", which is gone" * (is_gone and was != UPLOAD_PATH)
        raise KgvqaError(
            f"{path.name} looks like a new version of {name} ({was}{gone}), but lacks some of its "
            f"facts, such as {example!r}. "
            f"To replace that table, add --name {shlex.quote(name)}. To keep both, add --name "
            "with a new name. Nothing was changed."
        )
    return False


def _differing(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The old facts for which `new` has only other values."""
    return old.join(new, ATTRIBUTE, "semi").join(new, _FACT, "anti").sort(_FACT)


def _exists(path: str) -> bool:
    """Never an error: the path may be another user's, or another machine's."""
    return os.access(path, os.F_OK)


def _text(path: Path | str) -> str:
    return str(path).encode(errors="replace").decode()


def _paths_by_name(stored: pl.DataFrame) -> dict[str, str]:
    return dict(stored.select("file", "path").unique().sort("file").iter_rows())


def _is_its_own_name(name: str, path: str) -> bool:
    return f"/{Path(path).as_posix()}".endswith(f"/{name}")


def _free_name(path: Path, taken: set[str]) -> str:
    endings = (Path(*path.parts[-count:]).as_posix() for count in range(1, len(path.parts) + 1))
    if free := next((name for name in map(_text, endings) if name not in taken), None):
        return free
    raise KgvqaError(f"Another table is called {path}. Give this one a name with --name.")


def _only(names: list[str], path: Path) -> str:
    if len(names) > 1:
        raise KgvqaError(f"{path} was loaded as {' and as '.join(names)}. Give one of those names.")
    return names[0]


def _name_of(file: str, stored: pl.DataFrame) -> str:
    """`file` is a path that was loaded, or else a name that is listed."""
    paths, path = _paths_by_name(stored), Path(file).expanduser().resolve()
    from_there = [name for name in paths if paths[name] == _text(path)]
    if from_there and file not in from_there:
        return _only(from_there, path)
    return listed_name(file, stored)


def listed_name(name: str, stored: pl.DataFrame) -> str:
    if name in (paths := _paths_by_name(stored)):
        return name
    loaded = ", ".join(paths) or "none"
    raise KgvqaError(f"No facts were loaded from {name}. The files that are loaded: {loaded}.")
