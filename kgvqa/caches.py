"""Where computed results are kept. An entry's name says what it was made from, and its time when
it was last used, which is all that `kgvqa prune` needs to know."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kg.files import PARTIAL
from kg.progress import Progress, unwatched
from kgvqa.workspace import user_cache
from retrieval.cache import Cache, digest

SHARED_KINDS = "text", "pictures", "words"
WORKSPACE_KINDS = "paths", "prepared", "parsers", "encoders"

_NAME = re.compile(rf"\.?(?P<name>(?P<sources>(\w+-)*)[0-9a-f]{{32}}(\.sqlite)?)({PARTIAL})?")


class Entry(NamedTuple):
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


def shared(kind: str, identity: str, progress: Progress = unwatched) -> Cache:
    """One model's results, for all workspaces."""
    return Cache(entry(user_cache(), kind, f"{digest(identity)}.sqlite"), progress)


def entries(root: Path, kinds: tuple[str, ...]) -> Iterator[Entry]:
    """Only what has one of our names, since KGVQA_CACHE may be a folder with other uses."""
    for kind in kinds:
        matches = (_NAME.fullmatch(path.name) for path in (root / kind).glob("*"))
        for name, sources in sorted({m.group("name", "sources") for m in matches if m}):
            yield Entry(root / kind / name, set(sources.split("-")[:-1]))
