"""The kinds of hop that a path can make: none, or a relation walked backwards or forwards."""

from kg.paths import GraphPath
from kg.relations import RELATION_TYPES

HOP_KINDS = ("none", *(f"{name} {way}" for name in RELATION_TYPES for way in ("back", "forward")))
"""A graph encoder knows them by this order, so a new relation goes last."""

_RELATION_NUMBERS = {name: number for number, name in enumerate(RELATION_TYPES)}


def hop_kinds(path: GraphPath) -> tuple[int, int]:
    """The kind of a path's first hop, or 0 for a single fact, and that of its last."""
    *first, last = (
        1 + 2 * _RELATION_NUMBERS[edge.relation] + (edge.head == start)
        for edge, start in zip(path.edges, path.concepts, strict=False)
    )
    return sum(first), last
