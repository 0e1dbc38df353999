"""What takes disk space, and `kgvqa prune`, which removes only what can be computed again."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kg.files import lock_of, remove_folder, staging_of
from kgvqa.pretrained import model_names
from kgvqa.workspace import caches, listings
from kgvqa.workspace.layout import Workspace, user_cache
from kgvqa.workspace.listings import unused_features

_DAY = 86_400


def usage(workspace: Workspace) -> dict[str, int]:
    """Bytes, by what they hold. A feature store that a prepared folder links to counts once."""
    from huggingface_hub.constants import HF_HUB_CACHE

    home, seen = workspace.home, set[int]()
    models = {name.partition("@")[0] for name in model_names.all_named()}
    places = {
        "graph": [home / "graph"],
        "catalogue": [workspace.catalogue_file],
        "features": list(home.glob("features*")),
        "runs": [workspace.runs],
        "prepared": [workspace.prepared],
        "predictions": [workspace.predictions],
        "downloads": [workspace.downloads],
        "demo": [workspace.demo],
        "workspace_cache": [workspace.cache],
        "shared_cache": [user_cache() / kind for kind in caches.SHARED_KINDS],
        "models": [Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}") for name in models],
    }
    return {name: sum(size_of(path, seen) for path in paths) for name, paths in places.items()}


def prune(workspace: Workspace, days: float, dry_run: bool) -> dict[str, Any]:
    removed = []
    for path, reason in _stale(workspace, days):
        size = size_of(path, set()) if dry_run else remove(path)
        removed.append({"path": str(path), "bytes": size, "reason": reason})
    return {"removed": removed, "bytes": sum(e["bytes"] for e in removed), "dry_run": dry_run}


def _stale(workspace: Workspace, days: float) -> Iterator[tuple[Path, str]]:
    """Each is locked until the next is asked for. What another command has locked is skipped."""
    own = list(caches.entries(workspace.cache, caches.WORKSPACE_KINDS))
    # Asked second, so that the sources of every listed entry are known.
    graphs = (each.graph_store.info() for each in {workspace, Workspace(workspace.home)})
    current = {graph.version for graph in graphs if graph}
    current |= {row["version"] for row in listings.datasets(workspace)}
    for path, sources in [*own, *caches.entries(user_cache(), caches.SHARED_KINDS)]:
        with suppress(Timeout, FileNotFoundError), FileLock(lock_of(path), blocking=False):
            if staging_of(path).exists():
                yield staging_of(path), "left by a stopped command"
            idle_days = (time.time() - path.stat().st_mtime) / _DAY
            if not sources <= current:
                yield path, "its graph or data set was replaced"
            elif idle_days >= days:
                yield path, f"not used for {idle_days:.0f} days"
    if workspace.features.exists():
        with suppress(Timeout), FileLock(workspace.features_lock, blocking=False):
            for path in unused_features(workspace):
                yield path, "no data set refers to it"


def size_of(path: Path, seen: set[int]) -> int:
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    total = 0
    for file in [path] if path.is_file() else files:
        with suppress(FileNotFoundError):
            if (found := file.stat()).st_ino not in seen:
                seen.add(found.st_ino)
                total += found.st_size
    return total


def remove(path: Path) -> int:
    """The bytes that it took. Of a link, only the link goes."""
    size = 0 if path.is_symlink() else size_of(path, set())
    if path.is_dir() and not path.is_symlink():
        remove_folder(path)
    else:
        path.unlink(missing_ok=True)
    return size
