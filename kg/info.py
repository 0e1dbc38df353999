"""What is known of a graph without opening it."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True, slots=True)
class GraphInfo:
    version: str
    """A digest of the edges: equal graphs have equal versions."""
    source: str
    concepts: int
    edges: int
    relations: dict[str, int]
    files: dict[str, int] = field(default_factory=dict)
    """The number of facts in each of the user's files."""
