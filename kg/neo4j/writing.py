"""Write a generation beside the one in use, switch to it, and sweep the old one away."""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from neo4j import ManagedTransaction, Transaction

from kg import own_facts
from kg.errors import UnavailableError
from kg.neo4j import state
from kg.neo4j.connection import Connection
from kg.paths import NOTES
from kg.progress import Progress, waiting_for
from kg.tables import GraphTables

ROWS_PER_TRANSACTION = 4000
_WRITERS = 3
_SCHEMA = Path(__file__).parents[2] / "migrations" / "graph" / f"neo4j_{state.FORMAT}.cypher"

_CONCEPTS = """UNWIND range(0, size($names) - 1) AS i
    {verb} (c:KgvqaConcept {{name: $names[i]}}) SET c[$slot] = [$generation, $ids[i], $degrees[i]]
    RETURN collect(elementId(c))"""
_EDGES = """UNWIND range(0, size($heads) - 1) AS i
    MATCH (h:KgvqaConcept) WHERE elementId(h) = $heads[i]
    MATCH (t:KgvqaConcept) WHERE elementId(t) = $tails[i]
    CREATE (h)-[x:$($relations[i]) {weight: $weights[i], kgvqa_generation: $generation}]->(t)"""
_NOTES = " SET " + ", ".join(f"x.{note} = nullIf(${note}[i], '')" for note in NOTES)
_SHARED = """UNWIND $names AS name MATCH (c:KgvqaConcept {name: name}) WITH name, c[$slot] AS slot
    WHERE slot[0] = $generation RETURN collect(slot[1]), collect(name), collect(slot[2])"""
_NAMED_CONCEPTS = """UNWIND $names AS name MATCH (c:KgvqaConcept {name: name})
    RETURN collect(elementId(c))"""
_NEXT_CONCEPTS = """MATCH (c:KgvqaConcept) WHERE c.name > $after
    WITH c ORDER BY c.name LIMIT $count RETURN max(c.name), collect(elementId(c))"""
_OTHER_EDGES = """UNWIND $nodes AS node MATCH (c)-[x]->(:KgvqaConcept)
    WHERE elementId(c) = node AND x.kgvqa_generation IS NOT NULL
        AND NOT x.kgvqa_generation IN $generations
    RETURN collect(elementId(x))"""
_DELETE_EDGES = """UNWIND $edges AS edge MATCH ()-[x]->()
    WHERE elementId(x) = edge AND x.kgvqa_generation IS NOT NULL DELETE x"""
_UNUSED_CONCEPTS = """UNWIND $nodes AS node MATCH (c:KgvqaConcept) WHERE elementId(c) = node
        AND NOT EXISTS { (c)--() }
        AND size(labels(c)) = 1 AND all(key IN keys(c) WHERE key IN $own_keys)
    DELETE c"""
_IS_UNTIDY = "OPTIONAL MATCH (s:KgvqaState {name: 'graph'}) RETURN s.untidy"
_SET_UNTIDY = "MERGE (s:KgvqaState {name: 'graph'}) SET s.untidy = $untidy"


def publish(
    connection: Connection, base: GraphTables | None, change: own_facts.Change, progress: Progress
) -> None:
    """Without a new `base`, only the user's layer is written."""
    connection.read(state.current)  # refuses a newer format before anything is written
    for statement in _SCHEMA.read_text().splitlines():
        connection.write(partial(_values, statement))
    with _only_writer(connection, progress) as writer:
        # In a cluster, only a write is sure to reach the member that has the last ingest's state.
        old, old_facts = connection.write(state.current), connection.write(state.own_facts)
        facts = change(old_facts)
        if writer.run(_IS_UNTIDY)[0]:
            writer.sweep(old, "Clearing an unfinished ingest")
        writer.run(_SET_UNTIDY, untidy=True)
        below = writer.write(base, state.BASE_SLOTS, old.base) if base else old.base
        above = None
        if len(facts):
            layer = own_facts.layer(
                facts, below.info if below else None, partial(writer.shared, below)
            )
            above = writer.write(layer, state.OWN_SLOTS, old.own)
        new = state.Layers(below, above)
        writer.switch_to(new, facts)
        if base and old.base:
            writer.sweep(new, "Clearing the old graph")
        elif old.own:
            touched = pl.concat([old_facts["head"], old_facts["tail"]]).unique()
            writer.sweep(new, "Clearing the old facts", touched)
        writer.run(_SET_UNTIDY, untidy=None)


def _values(cypher: str, transaction: ManagedTransaction, **parameters: Any) -> list[Any]:
    record = transaction.run(cypher, parameters).single()
    return record.values() if record else []


class _Writer:
    def __init__(self, connection: Connection, lock: Transaction, progress: Progress) -> None:
        self._connection = connection
        self._lock = lock
        self._progress = progress
        self._threads = ThreadPoolExecutor(_WRITERS)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def run(self, cypher: str, **parameters: Any) -> list[Any]:
        self._require_lock()
        return self._connection.write(partial(_values, cypher, **parameters))

    def switch_to(self, layers: state.Layers, facts: pl.DataFrame) -> None:
        self._require_lock()
        self._connection.write(lambda transaction: state.switch_to(transaction, layers, facts))

    def write(
        self, tables: GraphTables, slots: tuple[str, str], old: state.Generation | None
    ) -> state.Generation:
        slot = next(slot for slot in slots if old is None or slot != old.slot)
        generation = state.Generation(secrets.randbelow(2**31 - 1) + 1, slot, tables.info)
        nodes = self._write_concepts(tables.concepts, generation)
        self._write_edges(tables, nodes, generation)
        return generation

    def shared(self, base: state.Generation | None, names: list[str]) -> pl.DataFrame:
        columns = base and self.run(_SHARED, names=names, slot=base.slot, generation=base.number)
        return pl.DataFrame(columns, GraphTables.CONCEPTS, orient="col")

    def sweep(self, kept: state.Layers, description: str, around: pl.Series | None = None) -> None:
        """Remove the edges of other generations, then the concepts that nobody has a use for."""
        with self._progress(description, None) as advance:
            for nodes in self._concept_batches(around):
                [edges] = self.run(_OTHER_EDGES, nodes=nodes, generations=kept.numbers)
                for start in range(0, len(edges), ROWS_PER_TRANSACTION):
                    self.run(_DELETE_EDGES, edges=edges[start : start + ROWS_PER_TRANSACTION])
                advance(len(edges))
            keys = ["name", *state.BASE_SLOTS, *state.OWN_SLOTS]
            for nodes in self._concept_batches(around):
                self.run(_UNUSED_CONCEPTS, nodes=nodes, own_keys=keys)

    def _concept_batches(self, names: pl.Series | None) -> Iterator[list[str]]:
        if names is not None:
            for part in names.to_frame().iter_slices(ROWS_PER_TRANSACTION):
                yield self.run(_NAMED_CONCEPTS, names=part.to_series().to_list())[0]
            return
        after, nodes = self.run(_NEXT_CONCEPTS, after="", count=ROWS_PER_TRANSACTION)
        while nodes:
            yield nodes
            after, nodes = self.run(_NEXT_CONCEPTS, after=after, count=ROWS_PER_TRANSACTION)

    def _write_concepts(self, concepts: pl.DataFrame, generation: state.Generation) -> pl.Series:
        """Return each concept's element id, which finds its node without the index."""
        [any_there] = self.run("RETURN EXISTS { (:KgvqaConcept) }")
        cypher = _CONCEPTS.format(verb="MERGE" if any_there else "CREATE")

        def write(rows: pl.DataFrame, transaction: ManagedTransaction) -> pl.Series:
            columns = rows.select(names="name", ids="id", degrees="degree").to_dict(as_series=False)
            [nodes] = _values(
                cypher, transaction, generation=generation.number, slot=generation.slot, **columns
            )
            return pl.Series(nodes)

        return pl.concat(self._in_batches("Concepts", concepts, write))

    def _write_edges(
        self, tables: GraphTables, nodes: pl.Series, generation: state.Generation
    ) -> None:
        def write(rows: pl.DataFrame, transaction: ManagedTransaction) -> None:
            notes = {note: rows[note].to_list() for note in NOTES if note in rows.columns}
            summary = transaction.run(
                _EDGES + _NOTES * bool(notes),
                notes,
                heads=nodes.gather(rows["head"]).to_list(),
                relations=rows["relation"].to_list(),
                tails=nodes.gather(rows["tail"]).to_list(),
                weights=rows["weight"].to_list(),
                generation=generation.number,
            ).consume()
            if summary.counters.relationships_created != len(rows):
                raise UnavailableError("Concepts were deleted during the ingest. Run it again.")

        edges = tables.numbered_edges()
        # Each edge goes with its quieter end. That node's records are then written once, and
        # transactions share little but hubs, which Neo4j does not lock exclusively.
        ranks = tables.concepts["degree"].rank("ordinal")
        quieter = pl.min_horizontal(
            ranks.gather(edges["head"]), ranks.gather(edges["tail"]).alias("t")
        )
        self._in_batches("Edges", edges.sort(quieter, descending=True), write)

    def _in_batches[T](
        self,
        description: str,
        rows: pl.DataFrame,
        write: Callable[[pl.DataFrame, ManagedTransaction], T],
    ) -> list[T]:
        batches = list(rows.iter_slices(ROWS_PER_TRANSACTION))
        written = self._threads.map(self._connection.write, (partial(write, b) for b in batches))
        results = []
        with self._progress(description, len(rows)) as advance:
            for batch, result in zip(batches, written, strict=True):
                self._require_lock()
                results.append(result)
                advance(len(batch))
        return results

    def _require_lock(self) -> None:
        self._lock.run("RETURN 1").consume()


@contextmanager
def _only_writer(connection: Connection, progress: Progress) -> Iterator[_Writer]:
    """Wait for other ingests. The lock is an open transaction, so it ends with a killed client."""
    connection.write(partial(_values, "MERGE (:KgvqaState {name: 'lock'})"))
    with connection.session() as session, closing(session.begin_transaction(timeout=0)) as lock:
        with waiting_for(connection.place):
            lock.run("MATCH (s:KgvqaState {name: 'lock'}) SET s.held = true").consume()
        with closing(_Writer(connection, lock, progress)) as writer:
            yield writer
