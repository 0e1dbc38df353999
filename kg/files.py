"""Files and folders that appear whole or not at all, also after a power cut."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from kg.progress import waiting_for

PARTIAL = ".kgvqa-partial"


def staging_of(target: Path) -> Path:
    return target.with_name(f".{target.name}{PARTIAL}")


def lock_of(target: Path) -> Path:
    return target.with_name(f"{target.name}.lock")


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
        for path in filter(Path.is_file, staging.iterdir()):
            _sync(path)
        staging.rename(target)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def made_once(folder: Path, write: Callable[[Path], object]) -> Path:
    """`folder`, which `write` fills unless it is there. Others who want it meanwhile wait."""
    with locked(lock_of(folder)):
        if not folder.exists():
            with staged(folder) as staging:
                write(staging)
    return folder


def replace_text(target: Path, text: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = staging_of(target.with_name(f"{target.name}.{os.getpid()}"))
    try:
        staging.write_text(text, encoding="utf-8")
        _sync(staging)
        staging.replace(target)
    finally:
        staging.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file)
