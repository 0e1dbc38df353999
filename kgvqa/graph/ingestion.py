"""Bringing ConceptNet into a workspace."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ingest import conceptnet
from ingest.download import RemoteFile, download
from kg.files import lock_of, locked
from kgvqa.console import progress, say
from kgvqa.workspace.downloads import downloading
from kgvqa.workspace.layout import Workspace


def ingest_conceptnet(workspace: Workspace, source: str | None) -> dict[str, Any]:
    store = workspace.graph_store
    if workspace.neo4j:
        store.info()  # a wrong password should not wait for a download
    with _dump_file(workspace, source) as path:
        dump = conceptnet.read_dump(path, progress)
    info = dump.tables.info
    say(f"Writing {info.edges:,} edges to {store.place}")
    store.publish(dump.tables, progress)
    return {
        "concepts": info.concepts,
        "edges": info.edges,
        "relations": info.relations,
        "rows": dump.rows,
        "dropped": dump.dropped,
        "store": store.place,
    }


def require_graph(workspace: Workspace) -> None:
    if workspace.graph_store.info() is None:
        say("There is no graph yet, so ConceptNet comes first.")
        ingest_conceptnet(workspace, None)


@contextmanager
def _dump_file(workspace: Workspace, source: str | None) -> Iterator[Path]:
    official = conceptnet.OFFICIAL_DUMP
    if source is not None and not source.lower().startswith(("http://", "https://")):
        yield Path(source).expanduser()
    elif source in (None, official.url):
        with downloading(workspace, "conceptnet", "kgvqa ingest conceptnet FILE") as downloads:
            path = download(official, downloads.folder, progress)
        yield path
    else:
        # With no checksum, a kept copy could not be told from a stale one.
        with locked(lock_of(folder := workspace.downloads / "url")):
            remote = RemoteFile(source)
            if (folder / remote.name).exists():
                shutil.rmtree(folder)
            path = download(remote, folder, progress)
            try:
                yield path
            finally:
                shutil.rmtree(folder, ignore_errors=True)
