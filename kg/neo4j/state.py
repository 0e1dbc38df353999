"""Which generations are in use: one of ConceptNet, and above it one of the user's facts."""

import io
import json
from dataclasses import asdict
from typing import TYPE_CHECKING, NamedTuple

from neo4j import ManagedTransaction

from kg.errors import UnavailableError
from kg.info import GraphInfo

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2
BASE_SLOTS = ("kgvqa_a", "kgvqa_b")
OWN_SLOTS = ("kgvqa_c", "kgvqa_d")


class Generation(NamedTuple):
    number: int
    slot: str
    info: GraphInfo
    """Of this layer together with the one below it."""


class Layers(NamedTuple):
    base: Generation | None = None
    own: Generation | None = None

    @property
    def info(self) -> GraphInfo | None:
        top = self.own or self.base
        return top.info if top else None

    @property
    def numbers(self) -> list[int]:
        return [layer.number for layer in self if layer]

    def record(self, node: str) -> str:
        """Cypher for a concept's [generation, id, degree]. Only a layer in use is read first."""
        base, own = (layer and f"{node}[$slots[{n}]]" for n, layer in enumerate(self))
        if base and own:
            return f"CASE WHEN {own}[0] IN $generations THEN {own} ELSE {base} END"
        return base or own or "[-1]"

    @property
    def parameters(self) -> dict[str, object]:
        return {"generations": self.numbers, "slots": [layer and layer.slot for layer in self]}


def current(transaction: ManagedTransaction) -> Layers:
    # One property, so that it cannot be read half changed.
    found = transaction.run("MATCH (s:KgvqaState {name: 'graph'}) RETURN s.current").value()
    if not any(found):
        return Layers()
    stored = json.loads(found[0])
    if stored["format"] > FORMAT:
        raise UnavailableError("The graph in Neo4j was written by a newer kgvqa. Upgrade kgvqa.")
    return Layers._make(
        each and Generation(each["generation"], each["slot"], GraphInfo(**each["graph"]))
        for each in map(stored.get, Layers._fields)
    )


def own_facts(transaction: ManagedTransaction) -> pl.DataFrame:
    import polars as pl

    from kg.own_facts import SCHEMA, migrated

    found = transaction.run("MATCH (s:KgvqaState {name: 'facts'}) RETURN s.parquet").value()
    return migrated(pl.read_parquet(bytes(found[0]))) if found else pl.DataFrame(schema=SCHEMA)


def switch_to(transaction: ManagedTransaction, layers: Layers, facts: pl.DataFrame) -> None:
    stored = {
        name: each and {"generation": each.number, "slot": each.slot, "graph": asdict(each.info)}
        for name, each in layers._asdict().items()
    }
    facts.write_parquet(parquet := io.BytesIO())
    cypher = """MERGE (s:KgvqaState {name: 'graph'}) SET s.current = $stored
        MERGE (f:KgvqaState {name: 'facts'}) SET f.parquet = $parquet"""
    transaction.run(
        cypher, stored=json.dumps({"format": FORMAT, **stored}), parquet=parquet.getvalue()
    )
