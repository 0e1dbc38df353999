"""Removing a run or a data set. Nothing outside the workspace is touched."""

import glob
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from kg.errors import KgvqaError
from kg.files import lock_of, locked
from kgvqa.datasets import leakage, storage
from kgvqa.datasets.tasks import task_named
from kgvqa.maintenance.disk import remove
from kgvqa.workspace import caches, catalogue, listings
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.listings import unused_features
from supervqa.files import run_lock

_DIGEST = "[0-9a-f]" * 8


def remove_run(workspace: Workspace, run: str | Path) -> dict[str, Any]:
    """With its scores and its results files."""
    folder = _run_folder(workspace, run)
    try:
        held = run_lock(folder).acquire(blocking=False)
    except Timeout as error:
        raise KgvqaError(f"{folder.name} is being trained. Stop that command first.") from error
    with held:
        results = workspace.predictions.glob(f"{glob.escape(folder.name)}-{_DIGEST}.json")
        catalogue.delete_run(workspace, folder.name)
        freed = sum(map(remove, [*results, folder]))
    return {"removed": folder.name, "bytes": freed}


def remove_dataset(workspace: Workspace, name: str) -> dict[str, Any]:
    """With its features and its prepared tensors. Its files, its runs and their scores stay."""
    name = task_named(name).name
    with locked(workspace.features_lock):
        versions = {row["name"]: row["version"] for row in listings.datasets(workspace)}
        if (version := versions.pop(name, None)) is None:
            known = f"It has {', '.join(versions)}." if versions else "It has none."
            raise KgvqaError(f"This workspace has no data set {name!r}. {known}")
        leakage.keep_before_replacing(workspace, name)
        storage.delete_dataset(workspace, name)
        freed = sum(map(remove, unused_features(workspace)))
    for path, sources in caches.entries(workspace.cache, caches.WORKSPACE_KINDS):
        if version in sources - set(versions.values()):
            with suppress(Timeout), FileLock(lock_of(path), blocking=False):
                freed += remove(path)
    downloads = workspace.downloads / name
    kept = str(downloads) if downloads.is_dir() and any(downloads.iterdir()) else None
    return {"removed": name, "bytes": freed, "downloads": kept}


def _run_folder(workspace: Workspace, run: str | Path) -> Path:
    given = Path(run)
    folder = workspace.runs / given.name
    if str(run) != given.name and given.parent.resolve() != workspace.runs.resolve():
        raise KgvqaError(
            f"{run} is not one of the runs in {workspace.runs}, so kgvqa leaves it alone. "
            "Give a name that `kgvqa runs` lists."
        )
    is_there = given.name[:1] not in ("", ".") and (folder.is_dir() or folder.is_symlink())
    if not is_there and all(each["name"] != given.name for each in listings.runs(workspace)):
        raise KgvqaError(f"There is no run {str(run)!r}. Give a name that `kgvqa runs` lists.")
    return folder
