"""What the user's tables are like: their attributes, which follow which, and an index of names.

It holds no fact. Those stay in the database.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from kg.chains import Hop
from retrieval.queries.attributes import Attribute, attribute_of, by_attribute
from retrieval.queries.names import DISTINGUISHED, concept_keys, keys_of, name_keys
from retrieval.queries.words import ends_in_s

_SAMPLE = 100
_MOST_MATCHES = 200


class Entry(NamedTuple):
    """A node of the user's facts, in the index of names."""

    name: str
    text: str
    hops: frozenset[Hop]
    """Those that it has a fact for."""

    @property
    def is_thing(self) -> bool:
        return any(hop.forward for hop in self.hops)


class Schema:
    def __init__(self, facts: pl.DataFrame) -> None:
        """`facts` has `kg.own_facts.SCHEMA`."""
        groups = by_attribute(facts)
        self.attributes = {each.hop: each for each in map(attribute_of, groups)}
        self._hops = [each for hop in self.attributes for each in (hop, hop.inverse)]
        ends = pl.concat(
            rows.select("typed", name=end, hop=pl.lit(2 * n + side, pl.Int32))
            for n, rows in enumerate(groups)
            for side, end in enumerate(("head", "tail"))
        )
        self._nodes = _nodes(ends.sort(pl.col("hop") % 2, maintain_order=True))
        pairs = ends.select("name", "hop").unique().join(self._nodes.with_row_index(), "name")
        self._has_NH = csr_array(
            (np.ones(len(pairs), np.int32), (pairs["index"].to_numpy(), pairs["hop"].to_numpy())),
            shape=(len(self._nodes), len(self._hops)),
        )
        self._together_HH = (self._has_NH.T @ self._has_NH).tocsr()
        self._numbers = {hop: n for n, hop in enumerate(self._hops)}
        self._beside: dict[Hop, dict[Hop, float]] = {}
        self._determines = _dependencies(groups, list(self.attributes))
        self.attributes |= {x.hop: x._replace(is_verb=True) for x in self._verbs()}

    def attribute(self, hop: Hop) -> Attribute:
        return self.attributes[hop if hop.forward else hop.inverse]

    def with_a_unit(self, hop: Hop) -> Iterator[Hop]:
        """Another table's "Price (EUR)", for "Price"."""
        plain = self.attribute(hop)
        for each in self.attributes.values():
            if hop.forward and each.is_with_a_unit(plain) and each.file != plain.file:
                yield each.hop

    def _verbs(self) -> Iterator[Attribute]:
        """Between things of one kind, "mentors" is a verb if the file's other titles are."""
        styles = defaultdict[str, list[bool]](list)
        for each in self.attributes.values():
            if not ends_in_s(each.phrase):
                styles[each.file].append(each.predicate is not None)
        for hop, each in self.attributes.items():
            is_among_verbs = 2 * sum(styles[each.file]) >= len(styles[each.file]) > 0
            if ends_in_s(each.phrase) and is_among_verbs and hop.inverse in self.beside(hop):
                yield each

    def beside(self, hop: Hop) -> dict[Hop, float]:
        """Of the concepts that have a fact for `hop`, the share that have one for each other."""
        if hop not in self._beside:
            row = self._together_HH[[self._numbers[hop]]]
            shares = (row.data / row.data.max()).tolist()
            self._beside[hop] = {self._hops[n]: x for n, x in zip(row.indices, shares, strict=True)}
        return self._beside[hop]

    def after(self, hop: Hop) -> dict[Hop, float]:
        return self.beside(hop.inverse)

    def determines(self, first: Hop, second: Hop) -> bool:
        """Whether things that agree in the first attribute agree in the second, as a rule."""
        return (first, second) in self._determines

    def determiners(self, hop: Hop) -> list[Hop]:
        return [each for each in self.attributes if (each, hop) in self._determines and each != hop]

    def named(self, keys: Sequence[str]) -> list[list[Entry]]:
        return [self._at(span) for span in _spans(self._nodes["key"], keys)]

    def with_word(self, keys: Sequence[str]) -> list[set[int]]:
        """The numbers of the concepts that have each word in a longer name."""
        numbers = self._words["index"]
        return [set(numbers[x.start : x.stop]) for x in _spans(self._words["key"], keys)]

    def nodes(self, numbers: set[int]) -> list[Entry]:
        return self._at(sorted(numbers))

    def node(self, name: str) -> Entry:
        [key] = keys_of([re.sub(DISTINGUISHED, "", name)])
        first = self._nodes["key"].search_sorted(key, "left")
        same = self._nodes["name"][first : self._nodes["key"].search_sorted(key, "right")]
        return self._at([first + (same.index_of(name) or 0)])[0]

    def plain_names(self, most: int) -> list[Entry]:
        """Things and classes with a short name in words, which could have a synonym."""
        columns = [
            n
            for n, hop in enumerate(self._hops)
            if hop.forward or self.attribute(hop).is_class or self.attribute(hop).is_alias
        ]
        is_plain = self._nodes["text"].str.contains(r"^\p{L}+([ '-]\p{L}+){0,2}$").to_numpy()
        numbers = np.flatnonzero(is_plain & (self._has_NH[:, columns].sum(1) > 0))
        sizes = self._nodes["text"].gather(numbers).str.count_matches(" ").to_numpy()
        return self._at(numbers[sizes.argsort(kind="stable")][:most].tolist())

    def _at(self, numbers: Sequence[int]) -> list[Entry]:
        starts, hops = self._has_NH.indptr, self._has_NH.indices
        names, texts = self._nodes["name"], self._nodes["text"]
        return [
            Entry(
                names[n],
                texts[n],
                frozenset(self._hops[h] for h in hops[starts[n] : starts[n + 1]]),
            )
            for n in numbers
        ]

    @cached_property
    def _words(self) -> pl.DataFrame:
        words = pl.col("name").str.replace(DISTINGUISHED, "").str.split("_")
        rows = self._nodes.with_row_index().select("index", key=words)
        rows = rows.filter(pl.col("key").list.len().is_between(2, 6)).explode("key")
        return rows.with_columns(name_keys(pl.col("key"))).sort("key", "index").rechunk()


def _spans(ordered: pl.Series, keys: Sequence[str]) -> Iterator[range]:
    wanted = pl.Series(keys, dtype=pl.String)
    starts, stops = ordered.search_sorted(wanted, "left"), ordered.search_sorted(wanted, "right")
    for key, start, stop in zip(keys, starts, stops, strict=True):
        yield range(start, min(stop, start + _MOST_MATCHES) if key else start)


def _nodes(ends: pl.DataFrame) -> pl.DataFrame:
    """Key, name and text, in the order of the keys."""
    name, typed = pl.col("name"), pl.col("typed").replace("", None)
    texts = typed.str.json_decode(pl.Struct({"head_text": pl.String, "tail_text": pl.String}))
    text = pl.when(pl.col("hop") % 2 == 0).then("head_text").otherwise("tail_text")
    return (
        ends.unique("name", keep="first")
        .with_columns(texts.struct.unnest())
        .select(
            key=concept_keys(name),
            name=name,
            text=pl.coalesce(text.replace("", None), name.str.replace_all("_", " ")),
        )
        .sort("key", "name")
        .rechunk()
    )


def _dependencies(groups: Sequence[pl.DataFrame], hops: Sequence[Hop]) -> set[tuple[Hop, Hop]]:
    """From a sample. A club determines its own country, and not that of its players."""
    sample = pl.concat(
        rows.select("head", "tail")
        .sort("head")
        .unique("head", keep="first", maintain_order=True)
        .head(4 * _SAMPLE)
        .with_columns(number=pl.lit(n))
        for n, rows in enumerate(groups[:_SAMPLE])
    )
    pairs = (
        sample.join(sample, "head")
        .group_by("number", "number_right", "tail")
        .agg(repeats=pl.len() - 1, others=pl.col("tail_right").n_unique() - 1)
        .group_by("number", "number_right")
        .agg(pl.col("repeats", "others").sum())
        .filter(pl.col("repeats") >= 3, pl.col("others") * 20 <= pl.col("repeats"))
    )
    return {(hops[a], hops[b]) for a, b in pairs.select("number", "number_right").iter_rows()}
