"""What a graph database has to provide. Searching is built on this in `kg.search`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from kg.examples import ExampleStore
from kg.info import GraphInfo
from kg.paths import NOTES

if TYPE_CHECKING:
    import polars as pl

    from kg.own_facts import Change
    from kg.progress import Progress
    from kg.tables import GraphTables


class Dialect(NamedTuple):
    """The words in which one store's Cypher differs from another's."""

    concept_label: str
    type_function: str
    edge_filter: str = ""
    """What follows an edge's variable and type in a pattern, with {} for the variable."""
    stored_notes: tuple[str, ...] = NOTES

    def note(self, variable: str, name: str) -> str:
        return f"coalesce({variable}.{name}, '')" if name in self.stored_notes else "''"

    def edge(self, variable: str, relation: str = "") -> str:
        return f"[{variable}{relation and f':{relation}'}{self.edge_filter.format(variable)}]"


class Graph(Protocol):
    """One generation of the graph.

    It never changes while it is open. Once an ingest has replaced it, a method either still
    answers from it, or raises GraphReplacedError.
    """

    @property
    def info(self) -> GraphInfo: ...

    @property
    def dialect(self) -> Dialect: ...

    def query(self, cypher: str, parameters: Mapping[str, Sequence[str]]) -> pl.DataFrame:
        """A parameter is a text, or a list of texts."""

    def known(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that are concepts."""

    def edges_around(self, names: Sequence[str]) -> pl.DataFrame:
        """A row of `kg.tables.EDGE_ENDS` for each edge of these concepts, in any order.

        A graph with users' facts adds the columns of `kg.paths.NOTES`.
        """

    def hubs(self, count: int) -> list[tuple[str, int]]:
        """The concepts of the highest degree, with that degree."""

    def close(self) -> None: ...


class GraphStore(Protocol):
    @property
    def place(self) -> str:
        """Where the graph is kept, for messages. It holds no secret."""

    @property
    def examples(self) -> ExampleStore: ...

    def info(self) -> GraphInfo | None:
        """Describe the graph in use, if there is one, without opening it."""

    def open(self) -> Graph: ...

    def publish(self, tables: GraphTables, progress: Progress = ...) -> None:
        """Replace all but the user's facts. Readers see the old graph until the new is whole."""

    def own_facts(self) -> pl.DataFrame:
        """Rows of `kg.own_facts.SCHEMA`."""

    def change_own_facts(self, change: Change, progress: Progress = ...) -> None:
        """Replace them in the same way, with no other writer between the reading and writing."""
