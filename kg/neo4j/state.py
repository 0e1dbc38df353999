"""Which generation is in use."""

import json
from dataclasses import asdict
from typing import NamedTuple

from neo4j import ManagedTransaction

from kg.errors import UnavailableError
from kg.store import GraphInfo

FORMAT = 1
SLOTS = ("kgvqa_a", "kgvqa_b")


class Generation(NamedTuple):
    number: int
    slot: str
    info: GraphInfo


def current(transaction: ManagedTransaction) -> Generation | None:
    # One property, so that it cannot be read half changed.
    found = transaction.run("MATCH (s:KgvqaState {name: 'graph'}) RETURN s.current").value()
    if not any(found):
        return None
    stored = json.loads(found[0])
    if stored["format"] > FORMAT:
        raise UnavailableError("The graph in Neo4j was written by a newer kgvqa. Upgrade kgvqa.")
    return Generation(stored["generation"], stored["slot"], GraphInfo(**stored["graph"]))


def switch_to(transaction: ManagedTransaction, generation: Generation) -> None:
    number, slot, info = generation
    stored = {"format": FORMAT, "generation": number, "slot": slot, "graph": asdict(info)}
    cypher = "MERGE (s:KgvqaState {name: 'graph'}) SET s.current = $stored"
    transaction.run(cypher, stored=json.dumps(stored))
