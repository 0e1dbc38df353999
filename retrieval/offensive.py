"""Slurs and obscene concepts, which ConceptNet has from dictionaries of slang."""

import re
from functools import lru_cache
from pathlib import Path

from kg.paths import Edge, GraphPath, spoken

_ANYWHERE, _WORDS, _NAMES, _INNOCENT, _SLANG_TARGETS = (
    re.split(r",\s*" if "," in section else r"\s+", section.strip())
    for section in re.split(r"\[.*\]", Path(__file__).with_suffix(".txt").read_text("utf-8"))[1:]
)
_OFFENSIVE = re.compile(
    rf"{'|'.join(_ANYWHERE)}|\b({'|'.join(_WORDS)})(e?s)?\b|^(an? )?({'|'.join(_NAMES)})$"
)
_HARMLESS = re.compile(rf"\b({'|'.join(_INNOCENT)})(e?s)?\b")
_TARGETS = frozenset(name.replace(" ", "_") for name in _SLANG_TARGETS)


@lru_cache(maxsize=2**16)
def is_offensive(text: str) -> bool:
    plain = spoken(text).lower().replace("-", " ")
    return bool(_OFFENSIVE.search(_HARMLESS.sub("x", plain)))


def is_offensive_path(path: GraphPath) -> bool:
    return any(map(_is_offensive_fact, path.edges))


def _is_offensive_fact(edge: Edge) -> bool:
    """A user's own facts are their own business: a plumber's parts have all sorts of names."""
    is_slang = edge.relation in ("relatedto", "hascontext") and (
        edge.head in _TARGETS or edge.tail in _TARGETS
    )
    return not edge.file and (is_slang or is_offensive(edge.head) or is_offensive(edge.tail))
