"""A user's table of facts, with concepts and relations spelled as the graph spells them."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ingest.tables import Layout, Row, read_table
from kg.errors import KgvqaError
from kg.own_facts import SCHEMA
from kg.paths import concept_name, printable, spoken
from kg.relations import OTHER, RELATIONS

_ARTICLE = re.compile(r"^(an?|the)_(?=[^\W\d_]{2})")
_URI = re.compile(r"^/c/en/([^/]+).*")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def _squashed(relation: str) -> str:
    return re.sub(r"[\s_-]", "", relation.lower().removeprefix("/r/"))


def _known_relations() -> dict[str, tuple[str, bool]]:
    """Each spelling's relation, and whether head and tail change places."""
    known = {"isan": ("isa", False), "hasan": ("partof", True), "kindof": ("isa", False)}
    for name, relation in RELATIONS.items():
        known |= {_squashed(each): (name, False) for each in (relation.wording, *relation.sources)}
        known |= {_squashed(each): (name, True) for each in relation.swapped_sources}
    return {f"{verb}{each}": known[each] for verb in ("is", "are") for each in known} | known


_KNOWN = _known_relations()


def _is_bare(rows: Sequence[list[str]]) -> bool:
    """A header of other words would not have a relation in second place."""
    if not all(len(row) >= 3 for row in rows):
        return False
    first, *others = (_squashed(row[1]) for row in rows)
    return first in _KNOWN or first in others


LAYOUT = Layout(
    columns={
        "head": ("subject",),
        "relation": ("predicate", "relationship"),
        "tail": ("object",),
        "weight": (),
        "source": (),
    },
    required=("head", "relation", "tail"),
    is_bare=_is_bare,
)


class Facts(NamedTuple):
    """`table` has `kg.own_facts.SCHEMA`, less the file and its path."""

    table: pl.DataFrame
    rows: int
    dropped: dict[str, int]


def read_facts(path: Path) -> Facts:
    columns = {name: SCHEMA[name] for name in SCHEMA if name not in ("file", "path")}
    rows = pl.DataFrame(map(_fact, read_table(path, LAYOUT)), columns, orient="row")
    # "SuppliedBy" and "suppliedby" are one relation, too. Its wording is the one with most words.
    wording = pl.col("wording")
    fullest = wording.sort_by(wording.str.len_chars(), wording).last()
    facts = rows.with_columns(fullest.over(wording.str.replace_all("[ -]", "")))
    facts = facts.filter(pl.col("head") != pl.col("tail"))
    distinct = facts.sort("weight", descending=True, maintain_order=True).unique(
        ["head", "relation", "wording", "tail"], keep="first", maintain_order=True
    )
    if distinct.is_empty():
        raise KgvqaError(f"Each fact of {path} has its head as its tail. Check the columns.")
    dropped = {"self_loop": len(rows) - len(facts), "duplicate": len(facts) - len(distinct)}
    return Facts(distinct.sort("head", "relation", "wording", "tail"), len(rows), dropped)


def _fact(row: Row) -> tuple[str, str, str, float, str, str]:
    cells = row.cells
    head, tail = _concept(cells["head"]), _concept(cells["tail"])
    relation, swapped, wording = _relation(cells["relation"])
    if not (head and tail and (wording or relation != OTHER)):
        raise KgvqaError(f"{row.place}: the head, relation or tail has no word. Fill it in.")
    if swapped:
        head, tail = tail, head
    return head, relation, tail, _weight(row), wording, printable(cells["source"])


@lru_cache(maxsize=2**16)
def _concept(text: str) -> str:
    return _ARTICLE.sub("", concept_name(_URI.sub(r"\1", text)))


@lru_cache(maxsize=2**12)
def _relation(text: str) -> tuple[str, bool, str]:
    if known := _KNOWN.get(_squashed(printable(text))):
        return *known, ""
    return OTHER, False, spoken(concept_name(_HUMP.sub(" ", text.removeprefix("/r/"))))


def _weight(row: Row) -> float:
    text = row.cells["weight"] or "1"
    try:
        number = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf or _THOUSANDS.fullmatch(text):
        raise KgvqaError(
            f"{row.place}: the weight {text!r} is not plainly a number above zero. "
            "Write one such as 1.5, or leave it empty."
        )
    return number / 100 if text.endswith("%") else number
