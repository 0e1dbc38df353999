"""The folder that holds a user's graph, catalogue and runs."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from kg.embedded import EmbeddedStore
from kg.store import GraphStore


def user_cache() -> Path:
    """Shared between workspaces, and safe to delete."""
    return Path(os.environ.get("KGVQA_CACHE") or platformdirs.user_cache_dir("kgvqa")).expanduser()


@dataclass(frozen=True, slots=True)
class Workspace:
    home: Path
    database_url: str | None = None

    @classmethod
    def from_environment(cls) -> Self:
        home = os.environ.get("KGVQA_HOME") or platformdirs.user_data_path("kgvqa")
        return cls(Path(home).expanduser().resolve(), os.environ.get("KGVQA_DATABASE_URL") or None)

    @property
    def graph_store(self) -> GraphStore:
        return EmbeddedStore(self.home / "graph")

    @property
    def catalogue_file(self) -> Path:
        return self.home / "catalogue.sqlite"

    @property
    def runs(self) -> Path:
        return self.home / "runs"

    @property
    def predictions(self) -> Path:
        return self.home / "predictions"

    @property
    def downloads(self) -> Path:
        return self.home / "downloads"

    @property
    def cache(self) -> Path:
        return self.home / "cache"
