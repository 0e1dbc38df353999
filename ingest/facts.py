"""A user's table of facts, with concepts and relations spelled as the graph spells them."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ingest.tables import Layout, Row, Skipped, read_table
from kg.errors import KgvqaError
from kg.own_facts import SCHEMA
from kg.paths import concept_name, printable, spoken
from kg.relations import OTHER, RELATIONS

_ARTICLE = re.compile(r"^(an?|the)_(?=[^\W\d_]{2})")
_ACRONYM = re.compile(r"AN\s.*[a-z]")
_LETTER_OR_ARTICLE = re.compile(r"An?\s")
# Milli and mega, pico and peta, bits and bytes.
_CASED_UNIT = re.compile(r"\d\s*(?:([mMpP])[A-ZΩ][a-z]{0,2}\b(?<![bB])|[kKMGT]([bB])(?:ps)?\b)")
_LIKE_A_RELATION = re.compile(
    r"(is|are|has|have|was|can)_.+|.+_(as|at|by|for|from|in|into|of|on|to|with)"
)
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


def _is_like_a_relation(text: str) -> bool:
    words = concept_name(_HUMP.sub(" ", text))
    return _squashed(text) in _KNOWN or bool(_LIKE_A_RELATION.fullmatch(words))


def _is_bare(rows: Sequence[list[str]]) -> bool:
    """The second column must hold relations, also below a first row such as "Tool, Made of, …"."""
    if not all(len(row) >= 3 for row in rows) or not all(rows[0][:3]):
        return False
    in_heads, in_relations, in_tails = (
        sum(_is_like_a_relation(row[column]) for row in rows) for column in range(3)
    )
    if max(in_heads, in_tails) > in_relations:
        return False
    first, *others = (_squashed(row[1]) for row in rows)
    has_more_facts = rows[0][0].lower() in (row[0].lower() for row in rows[1:])
    are_relations = 3 * (in_relations - 1) >= len(others)
    return first in others or (first in _KNOWN and (has_more_facts or are_relations))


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
    skipped: list[str]


def read_facts(path: Path) -> Facts:
    columns = {name: SCHEMA[name] for name in SCHEMA if name not in ("file", "path")}
    skipped: list[Skipped] = []
    read = _told_apart(read_table(path, LAYOUT, skipped))
    rows = pl.DataFrame(map(_fact, read), columns, orient="row")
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
    table = distinct.sort("head", "relation", "wording", "tail")
    return Facts(table, len(rows), dropped, list(map(str, skipped)))


def _told_apart(rows: Iterable[Row]) -> Iterator[Row]:
    """Refuses two things that the graph, which keeps neither case nor article, would make one."""
    heads: dict[str, str] = {}
    amounts: dict[str, str] = {}

    def fault(row: Row, text: str, other: str, remedy: str) -> KgvqaError:
        return KgvqaError(f"{row.place}: {text!r} and {other!r} would be stored as one. {remedy}.")

    for row in rows:
        head = row.cells["head"]
        if (other := heads.setdefault(_concept(head), head)) != head:
            shorter, longer = sorted((head, other), key=len)
            lost_a_word = concept_name(shorter) == _concept(longer) != concept_name(longer)
            if lost_a_word and _LETTER_OR_ARTICLE.match(longer):
                raise fault(row, head, other, "Leave out the article, or join it on, as in A-frame")
        for text in filter(_CASED_UNIT.search, (head, row.cells["tail"])):
            other = amounts.setdefault(_concept(text), text)
            if _CASED_UNIT.findall(text) != _CASED_UNIT.findall(other):
                raise fault(row, text, other, "Spell them alike, or write the units out in words")
        yield row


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
    name = concept_name(_URI.sub(r"\1", text))
    return name if _ACRONYM.match(text) else _ARTICLE.sub("", name)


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
