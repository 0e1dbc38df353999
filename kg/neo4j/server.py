"""A server's address and credentials. The driver is imported only to connect."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from kg.errors import UnavailableError

_URI = re.compile(r"(bolt|neo4j)(\+s|\+ssc)?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?/?", re.I)


@dataclass(frozen=True, slots=True)
class Neo4jServer:
    uri: str = field(repr=False)
    username: str = "neo4j"
    password: str | None = field(default=None, repr=False)
    database: str | None = None
    """By default, the user's home database."""

    @classmethod
    def from_environment(cls) -> Self | None:
        if not (uri := os.environ.get("NEO4J_URI", "").strip()):
            return None
        username, password, database = (
            os.environ.get(f"NEO4J_{name}") or None for name in ("USERNAME", "PASSWORD", "DATABASE")
        )
        return cls(uri, username or "neo4j", password, database)

    @property
    def place(self) -> str:
        # An address of any other form may hold a password, so it is never repeated.
        if not _URI.fullmatch(self.uri):
            raise UnavailableError(
                "NEO4J_URI must look like bolt://HOST:7687 or neo4j+s://HOST, with the credentials "
                "in NEO4J_USERNAME and NEO4J_PASSWORD."
            )
        return f"Neo4j at {self.uri}" + (f" (database {self.database})" if self.database else "")
