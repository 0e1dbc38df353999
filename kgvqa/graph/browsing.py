"""The user's things as they were typed, to be listed, searched and shown in their rows."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import polars as pl

from ingest.facts import TYPED
from kg.chains import Hop
from kg.examples import ExamplePhoto
from kg.relations import RELATIONS, is_swapped
from retrieval.queries.attributes import attribute_of, by_attribute
from retrieval.queries.names import things_by_alias

Record = dict[str, Any]

MAX_SHOWN_FACTS, MAX_SHOWN_EXAMPLES = 500, 100
_SUMMARY_VALUES = 4
_ROW = "file", "sheet", "row"


def cells_of(facts: pl.DataFrame) -> pl.DataFrame:
    """Each fact with its `thing`, `attribute` and `value` as they were typed, and its place."""

    def first_filled(*texts: pl.Expr) -> pl.Expr:
        return pl.coalesce(each.replace("", None) for each in texts)

    typed = pl.col("typed").replace("", None).str.json_decode(pl.Struct(TYPED))
    verb = pl.col("relation").cast(str).replace({x: RELATIONS[x].wording for x in RELATIONS})
    head, tail = (
        first_filled(pl.col(f"{end}_text"), pl.col(end).str.replace_all("_", " "))
        for end in ("head", "tail")
    )
    cells = facts.with_columns(typed.struct.unnest()).with_columns(
        pl.col("sheet", "column", "key_column", "relation_text").fill_null("")
    )
    title = first_filled(pl.col("column"), pl.col("relation_text"))
    swapped = [x for x in cells.select(title.unique().drop_nulls()).to_series() if is_swapped(x)]
    is_reversed = title.is_in(swapped)
    return cells.select(
        *_ROW,
        "key_column",
        "source",
        thing=pl.when(is_reversed).then(tail).otherwise(head),
        attribute=first_filled(title, pl.col("wording"), verb),
        value=pl.when(is_reversed).then(head).otherwise(tail),
    )


def rows_of(cells: pl.DataFrame) -> list[Record]:
    """The cells of one row must be next to each other."""
    rows = []
    for place, group in groupby(cells.iter_rows(named=True), itemgetter(*_ROW, "thing")):
        first, *_ = facts = list(group)
        if first["key_column"]:
            texts = [(first["key_column"], first["thing"]), *_attributes(facts)]
        else:
            columns = {
                "head": "thing",
                "relation": "attribute",
                "tail": "value",
                "source": "source",
            }
            texts = [(column, first[name]) for column, name in columns.items() if first[name]]
        rows.append(dict(zip(_ROW, place, strict=False), cells=_as_cells(texts)))
    return rows


def _attributes(facts: Sequence[Record]) -> list[tuple[str, str]]:
    values: dict[str, list[str]] = {}
    for fact in facts:
        values.setdefault(fact["attribute"], []).append(fact["value"])
    return [(attribute, "; ".join(own)) for attribute, own in values.items()]


def _as_cells(texts: Sequence[tuple[str, str]]) -> list[Record]:
    return [{"column": column, "text": text} for column, text in texts]


def _keys(names: pl.Expr) -> pl.Expr:
    """Punctuation counts, or a 1/2 spanner would get the photos of a 12."""
    return (
        names.str.normalize("NFC")
        .str.to_lowercase()
        .str.replace_all(r"[\s_]+", " ")
        .str.strip_chars()
    )


def _folded(texts: pl.Expr) -> pl.Expr:
    return texts.str.normalize("NFKD").str.replace_all(r"\p{M}", "").str.to_lowercase()


class TypedFacts:
    """For one version of the facts. Names that differ only in case or spacing are one thing."""

    def __init__(self, facts: pl.DataFrame) -> None:
        self._facts = facts
        self._cells = cells_of(facts).with_row_index().with_columns(key=_keys(pl.col("thing")))
        self.things = (
            self._cells.group_by("key")
            .agg(
                name=pl.col("thing").first(),
                facts=pl.len(),
                summary=pl.col("value").head(_SUMMARY_VALUES),
                text=pl.col("value").str.join(" "),
            )
            .with_columns(_folded(pl.col("text")))
        )
        attributes = list(map(attribute_of, by_attribute(facts)))
        self._aliases = self._by_value([each.hop for each in attributes if each.is_alias])
        self._classes = self._by_value([each.hop for each in attributes if each.is_class])

    def keys_for(self, names: Sequence[str], by_class: bool = False) -> list[str]:
        """A name may be a thing's code or alias, or `by_class`, a class that has no other."""
        keys = pl.select(_keys(pl.lit(pl.Series(names, dtype=pl.String)))).to_series()
        meant: dict[str, str] = {}
        for known in [self._classes] * by_class + [self._aliases]:
            meant.update(known.filter(pl.col("value").is_in(keys.implode())).iter_rows())
        return [meant.get(key, key) for key in keys]

    def name_of(self, alias: str) -> str:
        return things_by_alias(self._facts, [alias]).get(alias, alias)

    def row(self, file: str, sheet: str, row: int) -> Record | None:
        return next(iter(rows_of(self._cells.filter(file=file, sheet=sheet, row=row))), None)

    def stored(self, key: str) -> pl.DataFrame:
        """A thing's rows of `kg.own_facts.SCHEMA`."""
        return self._facts[self._cells_of(key)["index"]]

    def tables_about(self, key: str) -> list[Record]:
        """A thing's attributes, for each table of triples or each row that has some."""
        cells = self._cells_of(key)
        cells = cells.with_columns(row=pl.when(pl.col("key_column") != "").then("row"))
        return [
            dict(zip(_ROW, place, strict=True), cells=_as_cells(_attributes(own.to_dicts())))
            for place, own in cells.group_by(_ROW, maintain_order=True)
        ]

    def _cells_of(self, key: str) -> pl.DataFrame:
        return self._cells.filter(key=key).sort(_ROW, maintain_order=True).head(MAX_SHOWN_FACTS)

    def _by_value(self, hops: Sequence[Hop]) -> pl.DataFrame:
        """Those values of some attributes that only one thing has, with its key."""
        chosen = [
            (pl.col("relation") == x.relation) & (pl.col("wording") == x.wording) for x in hops
        ]
        cells = self._cells.filter(
            self._facts.with_columns(x=pl.any_horizontal(False, *chosen))["x"]
        )
        values = cells.select(_keys(pl.col("value")), "key").unique()
        values = values.filter(pl.col("value").is_unique())
        return values.join(self.things, left_on="value", right_on="key", how="anti")


class OwnThings:
    """Those that have facts, examples, or both."""

    def __init__(self, facts: TypedFacts, examples: Sequence[ExamplePhoto]) -> None:
        self.facts = facts
        things = [each.thing for each in examples]
        self._examples = pl.DataFrame(
            {"key": facts.keys_for(things), "thing": things, "file": [x.file for x in examples]},
            dict.fromkeys(("key", "thing", "file"), pl.String),
        ).sort("file")
        counts = self._examples.group_by("key").agg(pl.col("thing").first(), examples=pl.len())
        self._things = (
            facts.things.join(counts, "key", "full", coalesce=True)
            .with_columns(
                pl.col("facts", "examples").fill_null(0),
                pl.col("summary").fill_null([]),
                pl.col("text").fill_null(""),
                name=pl.coalesce("name", "thing"),
            )
            .with_columns(folded=_folded(pl.col("name")))
            .sort("folded", "key")
        )

    def search(self, text: str, offset: int, limit: int) -> Record:
        """Those that have each word in their name or a value. Matches in the name come first."""
        found, in_name = self._things, pl.lit(True)
        for word in pl.select(_folded(pl.lit(text))).item().split():
            has_it = pl.col("folded", "text").str.contains(word, literal=True)
            found = found.filter(pl.any_horizontal(has_it))
            in_name &= pl.col("folded").str.contains(word, literal=True)
        found = pl.concat([found.filter(in_name), found.filter(~in_name)]).slice(offset)
        things = found.head(limit).select("name", "facts", "examples", "summary").to_dicts()
        return {"things": things, "more": len(found) - len(things)}

    def named(self, name: str) -> Record | None:
        [key] = self.facts.keys_for([name])
        if (thing := self._things.filter(key=key)).is_empty():
            return None
        examples = self._examples.filter(key=key).head(MAX_SHOWN_EXAMPLES).drop("key")
        return {
            "name": thing["name"][0],
            "tables": self.facts.tables_about(key),
            "examples": examples.to_dicts(),
        }

    def name_for_examples(self, name: str) -> str:
        """As the tables spell it. A code stays if its thing shares a name with another."""
        name = self.facts.name_of(name)
        return str(next(iter(self._things.filter(key=_keys(pl.lit(name)))["name"]), name))
