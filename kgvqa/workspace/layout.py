"""The folder that holds a user's graph, catalogue and runs."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from kg.embedded import EmbeddedStore
from kg.neo4j.server import Neo4jServer
from kg.store import GraphStore


def user_cache() -> Path:
    """Shared between workspaces, and safe to delete."""
    return Path(os.environ.get("KGVQA_CACHE") or platformdirs.user_cache_dir("kgvqa")).expanduser()


@dataclass(frozen=True, slots=True)
class Workspace:
    """With `neo4j`, the graph is on that server. Everything else stays under `home`."""

    home: Path
    database_url: str | None = None
    neo4j: Neo4jServer | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "home", Path(self.home).expanduser().resolve())

    @classmethod
    def from_environment(cls) -> Self:
        home = os.environ.get("KGVQA_HOME") or platformdirs.user_data_path("kgvqa")
        database_url = os.environ.get("KGVQA_DATABASE_URL") or None
        return cls(Path(home), database_url, Neo4jServer.from_environment())

    @property
    def graph_store(self) -> GraphStore:
        if self.neo4j is None:
            return EmbeddedStore(self.home / "graph")
        from kg.neo4j.store import Neo4jStore

        return Neo4jStore(self.neo4j)

    @property
    def catalogue_file(self) -> Path:
        return self.home / "catalogue.sqlite"

    @property
    def has_catalogue(self) -> bool:
        return bool(self.database_url) or self.catalogue_file.exists()

    @property
    def features(self) -> Path:
        """The feature stores that the catalogue refers to."""
        if self.database_url is None:
            return self.home / "features"
        # Without the credentials, which may change.
        database = self.database_url.rpartition("@")[2].partition("?")[0]
        return self.home / f"features-{hashlib.sha256(database.encode()).hexdigest()[:8]}"

    @property
    def features_lock(self) -> Path:
        return self.features / ".lock"

    @property
    def prepared(self) -> Path:
        return self.home / "prepared"

    @property
    def demo(self) -> Path:
        return self.home / "demo"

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
