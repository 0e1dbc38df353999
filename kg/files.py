"""Files and folders that appear whole or not at all, also after a power cut."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from kg.progress import waiting_for

PARTIAL = ".kgvqa-partial"


def staging_of(target: Path) -> Path:
    return target.with_name(f".{target.name}{PARTIAL}")


def lock_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.lock")


def is_read_only(path: Path) -> bool:
    """Whether a file may not be changed, or no file may be made beside it."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    return any(each.exists() and not os.access(each, os.W_OK) for each in (path, folder))


@contextmanager
def locked(lock: Path) -> Iterator[None]:
    with waiting_for(str(lock.parent)):
        held = FileLock(lock).acquire()
    with held:
        yield


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `target` if the block ends well.

    The caller holds a lock, which makes it safe to clear what a killed writer left.
    """
    staging = staging_of(target)
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        commit(staging, target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    """It is renamed first, or one that is half removed would pass as whole."""
    if not folder.name.endswith(PARTIAL):
        shutil.rmtree(staging_of(folder), ignore_errors=True)
        folder = folder.rename(staging_of(folder))
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def staged_file(target: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `target` if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = staging_of(target.with_name(f"{target.name}.{os.getpid()}"))
    try:
        yield staging
        commit(staging, target)
    finally:
        staging.unlink(missing_ok=True)


def replace_text(target: Path, text: str) -> None:
    with staged_file(target) as staging:
        staging.write_text(text, encoding="utf-8")


def commit(finished: Path, target: Path) -> None:
    """Rename a file or a folder once all of it is on the disk, and put the new name there too."""
    for path in (*finished.rglob("*"), finished):
        _sync(path)
    finished.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    if path.is_file():
        # Windows syncs only what is open for writing.
        with path.open("rb" if os.name == "posix" else "ab") as file:
            os.fsync(file)
        return
    with suppress(OSError):  # Windows and some network disks cannot sync a folder
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
