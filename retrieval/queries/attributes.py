"""The user's columns and relations: their titles, and what kind of values they hold."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from kg.chains import Hop
from kg.paths import Edge, spoken
from kg.quantities import (
    CURRENCIES,
    DATE,
    FLAGS,
    TIME,
    YEARS,
    Notation,
    is_code,
    notations,
    quantity,
)
from kg.relations import CLASS_WORDING, is_swapped
from retrieval.queries.grammar import Degree
from retrieval.queries.words import AUXILIARIES, NEGATIONS, PREPOSITIONS, ends_in_s, is_participle

KINDS = ("text", "code", "flag", "number", "money", "year", "date")
ORDERED_KINDS = frozenset(KINDS[3:])

_SAMPLE = 100
_DURATIONS = frozenset("sec second min minute h hour day week month year".split())
_ALIAS_WORDING = re.compile(
    r"(is )?((also |otherwise )(called|known as)|known as"
    r"|a\W?k\W?a\W?|alias(es)?|nickname|synonyms?|(other|alternative|common|short) names?)"
)
_CODE_WORDING = re.compile(r".*\b(id|no|nr|number|code|sku|ref|tag|isbn|ean|serial)\b(?!\.? of).*")
_UNITS = "kg|g|mm|cm|m|km|ml|kw|days|weeks|months|years|hours|eur|usd|gbp"
_HEADER_UNIT = re.compile(rf"[(\[](?:in )?([^()\[\]]+)[)\]]$|[ _]({_UNITS})$", re.IGNORECASE)


class Attribute(NamedTuple):
    """One of the user's relations, or a column."""

    hop: Hop
    title: str
    """As the user wrote it."""
    phrase: str
    """The title in plain lower-case words."""
    is_swapped: bool
    """The title reads from tail to head."""
    kind: str
    unit: str
    """That of its header, or else the usual one of its values."""
    notations: list[Notation]
    heads: list[str]
    tails: list[str]
    """A few of each, as typed."""
    key_column: str
    is_class: bool
    is_alias: bool
    file: str
    is_verb: bool = False
    """Its title is a word such as "mentors", which here is surely no plural."""

    @property
    def plain_title(self) -> str:
        """Without a unit or another remark at its end."""
        return _HEADER_UNIT.sub("", self.title)

    @property
    def predicate(self) -> str | None:
        """Such as "is supplied by" or "controls". None if the title is a noun."""
        first, *others = self.phrase.split() or [""]
        last = [first, *others][-1]
        if first in AUXILIARIES or (ends_in_s(first) and others[:1] != ["of"]):
            return self.phrase
        return f"is {self.phrase}" if last in PREPOSITIONS or is_participle(last) else None

    def wants_most(self, degree: Degree) -> bool:
        is_duration = "time" in self.phrase or self.unit.removesuffix("s") in _DURATIONS
        return degree.wants_most(self.kind in ("date", "year"), is_duration)

    @property
    def is_negative(self) -> bool:
        """As "must not be mixed with" and "gluten-free" are."""
        words = self.phrase.replace("cannot", "not").replace("-", " ").split()
        return not (NEGATIONS - {"no", "free"}).isdisjoint(words) or words[1:][-1:] == ["free"]

    def is_with_a_unit(self, plain: Attribute) -> bool:
        """As "Price (EUR)" is, for "Price"."""
        stem, _, last = self.phrase.rpartition(" ")
        return stem == plain.phrase and (last in CURRENCIES or last in _UNITS.split("|"))


def by_attribute(facts: pl.DataFrame) -> list[pl.DataFrame]:
    """`facts` has `kg.own_facts.SCHEMA`."""
    groups = facts.drop("path").partition_by("relation", "wording")
    return sorted(groups, key=lambda rows: (rows["relation"][0], rows["wording"][0]))


def attribute_of(rows: pl.DataFrame) -> Attribute:
    """For one group of `by_attribute`."""
    edges = [Edge.stored(*row) for row in rows.gather_every(-(-len(rows) // _SAMPLE)).iter_rows()]
    heads, tails = zip(*(edge.ends for edge in edges), strict=True)
    title = Counter(e.column or e.relation_text or e.verb for e in edges).most_common(1)[0][0]
    # All of them, since one date in a long column may settle the order of day and month.
    ambiguous = rows["tail"].filter(
        rows["tail"].str.contains(r"^(1[3-9]|[23]\d)/|/(1[3-9]|[23]\d)/")
    )
    written = notations([*tails, *ambiguous.head(_SAMPLE)])
    kind, unit = _kind(tails, written[0])
    if in_header := _HEADER_UNIT.search(title):
        named = in_header[1] or in_header[2]
        unit = unit or CURRENCIES.get(named.lower(), named) * (kind in ORDERED_KINDS)
        kind = (
            "money"
            if unit in CURRENCIES.values()
            else "number"
            if unit and kind == "year"
            else kind
        )
    first = edges[0]
    is_coded = kind == "code" or (_CODE_WORDING.fullmatch(first.wording) and kind != "date")
    identifies = bool(is_coded) and rows["tail"].n_unique() >= 0.9 * len(rows)
    return Attribute(
        hop=Hop(first.relation, first.wording),
        title=title,
        phrase=" ".join(re.sub(r"[?:()\[\]]", " ", spoken(title).lower()).split()),
        is_swapped=is_swapped(title),
        kind="code" if identifies else kind,
        unit=unit,
        notations=written,
        heads=list(dict.fromkeys(heads))[:4],
        tails=list(dict.fromkeys(tails))[:4],
        key_column=first.key_column,
        is_class=first.relation == "isa" or bool(CLASS_WORDING.fullmatch(first.wording)),
        is_alias=identifies or bool(_ALIAS_WORDING.fullmatch(first.wording)),
        file=first.file,
    )


def _kind(values: Sequence[str], notation: Notation) -> tuple[str, str]:
    """That of most of them, and their usual unit."""

    def kind(text: str) -> tuple[str, str]:
        if text.lower() in FLAGS:
            return "flag", ""
        if (amount := quantity(text, notation)) is None:
            return "code" if is_code(text) else "text", ""
        if amount.unit in (DATE, TIME):
            return "date", amount.unit
        if amount.unit in CURRENCIES.values():
            return "money", amount.unit
        return "year" if amount.low in YEARS and not amount.unit else "number", amount.unit

    found = list(map(kind, values))
    kinds = Counter(name for name, _ in found)
    if kinds["number"] > kinds["year"] / 4:
        kinds["number"] += kinds.pop("year", 0)
    usual = kinds.most_common(1)[0][0]
    return usual, Counter(unit for name, unit in found if name == usual).most_common(1)[0][0]
