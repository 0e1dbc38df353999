"""A user's table of facts, spelled as the graph spells them, with what was typed beside that."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ingest.tables import Layout, Row, Skipped, read_table
from ingest.wide_tables import WideTables, is_like_a_relation
from kg.errors import KgvqaError
from kg.own_facts import SCHEMA
from kg.paths import concept_name, printable, spoken
from kg.relations import OTHER, RELATIONS, SPELLINGS, RelationSpelling, dehumped, squashed

_ARTICLE = re.compile(r"^(an?|the)_(?=[^\W\d_]{2})")
_ACRONYM = re.compile(r"AN\s.*[a-z]")
_LETTER_OR_ARTICLE = re.compile(r"An?\s")
# Milli and mega, pico and peta, bits and bytes.
_CASED_UNIT = re.compile(r"\d\s*(?:([mMpP])[A-ZΩ][a-z]{0,2}\b(?<![bB])|[kKMGT]([bB])(?:ps)?\b)")
_HEADS_RELATIONS = frozenset("attribute property verb rel edge link field key".split())
_URI = re.compile(r"^/c/en/([^/]+).*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
TYPED = pl.Schema(
    dict.fromkeys(("head_text", "relation_text", "tail_text", "sheet"), pl.String())
    | {"row": pl.Int64(), "column": pl.String(), "key_column": pl.String()}
)
"""The JSON of a fact's `typed`."""
_AS_READ = pl.Schema({**TYPED, "weight": pl.Float64(), "source": pl.String()})
_MOST_SKIPPED = 100


def _is_bare(rows: Sequence[list[str]]) -> bool:
    """The second column must hold relations, also below a first row such as "Tool, Made of, …"."""
    if not all(len(row) >= 3 for row in rows) or not all(rows[0][:3]):
        return False
    in_heads, in_relations, in_tails = (
        sum(is_like_a_relation(row[column]) for row in rows) for column in range(3)
    )
    if max(in_heads, in_tails) > in_relations:
        return False
    first, *others = (squashed(row[1]) for row in rows)
    has_more_facts = rows[0][0].lower() in (row[0].lower() for row in rows[1:])
    are_relations = 3 * (in_relations - 1) >= len(others)
    return first in others or (first in SPELLINGS and (has_more_facts or are_relations))


def _could_be_triples(rows: Sequence[list[str]]) -> bool:
    """For a table that lacks the header of triples. The first row is what would be its header."""
    header, *body = (row for row in rows if len(row) >= 3) if len(rows[0]) >= 3 else [[]]
    if not 3 <= len(header) <= 5 or not body:
        return False
    columns = [[row[n] for row in body] for n in range(3)]
    if any(2 * sum(map(is_like_a_relation, cells)) >= len(cells) for cells in columns):
        return True
    heads, middles, _ = columns
    are_verbs = all(re.fullmatch(r"[a-z]+[^s]s", text) for text in (header[1], *middles))
    pairs = set(zip(heads, middles, strict=True))
    is_long = 2 * max(len(set(heads)), len(set(middles))) <= len(pairs) >= 0.8 * len(body)
    return squashed(header[1]) in _HEADS_RELATIONS or (len(header) == 3 and (are_verbs or is_long))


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
    keys: dict[str, str]
    """The column of names of each table that has a row for each thing, by sheet."""


def read_facts(path: Path, key: str | None = None) -> Facts:
    skipped: list[Skipped] = []
    wide = WideTables(key, _could_be_triples)
    read = read_table(path, replace(LAYOUT, reshaper=wide), skipped)
    rows = pl.DataFrame(map(_as_read, read), _AS_READ, orient="row")
    if not wide.has_found_key:
        columns = ", ".join(filter(None, dict.fromkeys(wide.headers))) or "those of triples"
        raise KgvqaError(f"{path} has no column {key!r} for --key. Its columns are {columns}.")
    facts = _spelled(rows).filter(pl.col("head") != pl.col("tail")).with_row_index()
    distinct = facts.sort("weight", descending=True, maintain_order=True).unique(
        ["head", "relation", "wording", "tail"], keep="first", maintain_order=True
    )
    if distinct.is_empty():
        raise KgvqaError(f"Each fact of {path} has its head as its tail. Check the columns.")
    dropped = {"self_loop": len(rows) - len(facts), "duplicate": len(facts) - len(distinct)}
    # A thing's attributes keep the order of their columns, so that its row can be shown.
    column = [pl.col("index").min().over("head", "relation", "wording")] if wide.keys else []
    table = distinct.sort("head", *column, "relation", "wording", "tail").drop("index")
    reasons = list(map(str, skipped[:_MOST_SKIPPED]))
    reasons += [f"{len(skipped) - _MOST_SKIPPED:,} more"] * (len(skipped) > _MOST_SKIPPED)
    return Facts(table, rows.select("sheet", "row").n_unique(), dropped, reasons, wide.keys)


def _as_read(row: Row) -> tuple[object, ...]:
    cells = row.cells
    texts = cells["head"], cells["relation"], cells["tail"]
    if not all(text.isalnum() or concept_name(text.removeprefix("/r/")) for text in texts):
        raise KgvqaError(f"{row.place}: the head, relation or tail has no word. Fill it in.")
    cell = row.sheet, row.place.number, cells.get("column", ""), cells.get("key_column", "")
    return *texts, *cell, _weight(row), printable(cells["source"])


def _spelled(rows: pl.DataFrame) -> pl.DataFrame:
    """Each distinct text is spelled once."""
    heads, tails = (rows[name].unique().to_list() for name in ("head_text", "tail_text"))
    concepts = _concepts(heads, tails)
    relations = pl.DataFrame(
        [(text, *_relation(text), _readable(text)) for text in rows["relation_text"].unique()],
        ["relation_text", *RelationSpelling._fields, "readable"],
        orient="row",
    )
    head, tail, wording, column = map(pl.col, ("head", "tail", "wording", "column"))
    rows = rows.join(relations, "relation_text", maintain_order="left").with_columns(
        head=pl.col("head_text").replace_strict(concepts),
        tail=pl.col("tail_text").replace_strict(concepts),
        relation_text="readable",
    )
    has_namesake = (column != "") & (pl.col("row").n_unique().over("sheet", "head") > 1)
    # "SuppliedBy" and "suppliedby" are one relation, too. Its wording is the one with most words.
    fullest = wording.sort_by(wording.str.len_chars(), wording).last()
    rows = rows.with_columns(
        pl.when(has_namesake)
        .then(pl.format("{}_(row_{})", head, "row"))
        .otherwise(head)
        .alias("head"),
        # A glass may be made of glass.
        pl.when((column != "") & (head == tail))
        .then(tail + "_(value)")
        .otherwise(tail)
        .alias("tail"),
        fullest.over(wording.str.replace_all("[ -]", "")),
        pl.col("head_text", "tail_text").str.replace(r"^/c/en/.*", ""),
    )
    pairs = [("head", "tail"), ("head_text", "tail_text")]
    rows = rows.with_columns(
        pl.when("is_swapped").then(other).otherwise(name).alias(name)
        for pair in pairs
        for name, other in (pair, pair[::-1])
    ).with_columns(typed=pl.struct(TYPED.names()).struct.json_encode())
    columns = {name: SCHEMA[name] for name in SCHEMA if name not in ("file", "path")}
    return rows.select(list(columns)).cast(pl.Schema(columns))


def _concepts(heads: Iterable[str], tails: Iterable[str]) -> dict[str, str]:
    """Each text's concept. Article and case stay only where two things would become one."""
    concepts = {text: _concept(text) for text in (*heads, *tails)}
    bare = {concepts[text] for text in heads if concepts[text] == concept_name(text)}
    amounts = defaultdict(set)
    for text in filter(_CASED_UNIT.search, concepts):
        amounts[concepts[text]].add(tuple(_CASED_UNIT.findall(text)))
    for text in filter(_LETTER_OR_ARTICLE.match, heads):
        if concepts[text] in bare:
            concepts[text] = concept_name(text)
    for text, concept in concepts.items():
        if len(amounts.get(concept, ())) > 1:
            concepts[text] = printable(text).replace(" ", "_")
    return concepts


def _concept(text: str) -> str:
    name = concept_name(_URI.sub(r"\1", text))
    return name if _ACRONYM.match(text) else _ARTICLE.sub("", name)


def _relation(text: str) -> RelationSpelling:
    wording = spoken(concept_name(dehumped(text.removeprefix("/r/"))))
    return SPELLINGS.get(squashed(printable(text))) or RelationSpelling(OTHER, False, wording)


def _readable(relation: str) -> str:
    """Empty for an identifier such as "UsedFor", which is cited in words."""
    is_name = relation.lower() in RELATIONS or relation.lower() in ("hasa", "hasan")
    is_identifier = is_name or relation.startswith("/r/") or dehumped(relation) != relation
    return "" if is_identifier and " " not in relation else printable(spoken(relation))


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
