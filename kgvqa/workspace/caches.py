"""Where computed results are kept. An entry's name says what it was made from, and its time when
it was last used, which is all that `kgvqa prune` needs to know."""

import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kg.files import PARTIAL, lock_of, locked, remove_folder, staged
from kg.progress import Progress, unwatched
from kgvqa.workspace.layout import user_cache
from retrieval.cache import Cache, digest

SHARED_KINDS = "text", "pictures", "words", "networks"
WORKSPACE_KINDS = "paths", "prepared", "parsers", "encoders"

_CHECKSUMS = ".checksums"
_NAME = re.compile(rf"\.?(?P<name>(?P<sources>(\w+-)*)[0-9a-f]{{32}}(\.sqlite)?)({PARTIAL})?")


class CacheEntry(NamedTuple):
    path: Path
    """It need not exist: a killed writer leaves only its staging folder."""
    sources: set[str]


def entry(root: Path, kind: str, key: str, *sources: str) -> Path:
    """`sources` are the versions of the graph and the data set, without which it is of no use."""
    assert kind in SHARED_KINDS + WORKSPACE_KINDS
    path = root / kind / "-".join([*sources, key])
    with suppress(OSError):
        os.utime(path)
    return path


def shared(
    kind: str, identity: str, progress: Progress = unwatched, most_entries: int | None = None
) -> Cache:
    """One model's results, for all workspaces."""
    return Cache(entry(user_cache(), kind, f"{digest(identity)}.sqlite"), progress, most_entries)


def made_once(folder: Path, write: Callable[[Path], object]) -> Path:
    """`folder`, which `write` fills unless it is there and whole. Others who want it wait."""
    with locked(lock_of(folder)):
        if folder.exists() and not is_whole(folder):
            remove_folder(folder)
        if not folder.exists():
            with staged(folder) as staging:
                write(staging)
                (staging / _CHECKSUMS).write_bytes(_checksums(staging))
    return folder


def is_whole(folder: Path) -> bool:
    return (folder / _CHECKSUMS).exists() and (folder / _CHECKSUMS).read_bytes() == _checksums(
        folder
    )


def _checksums(folder: Path) -> bytes:
    lines = []
    for path in sorted(folder.glob("[!.]*")):
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(2**22):
                checksum = zlib.crc32(block, checksum)
        lines.append(f"{checksum:08x} {path.name}\n")
    return "".join(lines).encode()


def entries(root: Path, kinds: tuple[str, ...]) -> Iterator[CacheEntry]:
    """Only what has one of our names, since KGVQA_CACHE may be a folder with other uses."""
    for kind in kinds:
        matches = (_NAME.fullmatch(path.name) for path in (root / kind).glob("*"))
        for name, sources in sorted({m.group("name", "sources") for m in matches if m}):
            yield CacheEntry(root / kind / name, set(sources.split("-")[:-1]))
