"""Files that appear whole or not at all, also after a power cut.

This package runs without the others, so it cannot use `kg.files`.
"""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

FEATURE_STORE_SUFFIX = ".f16"


def run_lock(folder: Path) -> FileLock:
    return FileLock(folder.parent / ".locks" / folder.name)


def write_whole(target: Path, content: bytes) -> None:
    partial = target.with_name(f"{target.name}.partial")
    partial.write_bytes(content)
    commit(partial, target)


def commit(finished: Path, target: Path) -> None:
    with finished.open("ab") as file:
        os.fsync(file)
    finished.replace(target)
    with suppress(OSError):  # Windows and some network disks cannot sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
