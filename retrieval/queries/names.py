"""Names as they are compared, and looking a few of them up in the user's facts without an index."""

from collections.abc import Collection, Sequence

import polars as pl

from kg.paths import Edge, concept_name
from retrieval.queries.attributes import attribute_of, by_attribute

DISTINGUISHED = r"_\((row_\d+|value)\)$"
"""The ending that keeps apart two concepts of one name."""


def name_keys(texts: pl.Expr) -> pl.Expr:
    """Spellings of one name have one key, whatever their case, accents and punctuation."""
    plain = texts.str.normalize("NFKD").str.to_lowercase().str.replace_all("&", "and")
    return plain.str.replace_all(r"(\d)\.(\d)", "${1}#${2}").str.replace_all(r"[^\p{L}\p{N}+#]", "")


def keys_of(texts: Sequence[str]) -> list[str]:
    return pl.select(name_keys(pl.lit(pl.Series(texts, dtype=pl.String)))).to_series().to_list()


def concept_keys(concepts: pl.Expr) -> pl.Expr:
    return name_keys(concepts.str.replace(DISTINGUISHED, ""))


def unknown_names(facts: pl.DataFrame, names: Collection[str]) -> list[str]:
    """Those that are neither a thing nor a value, in order."""
    if not (others := _not_things(facts, names)):
        return []
    known = set(_with_keys(pl.concat([facts["head"], facts["tail"]]), others.values())["key"])
    return [name for name, key in others.items() if key not in known]


def things_by_alias(facts: pl.DataFrame, names: Collection[str]) -> dict[str, str]:
    """For a name that is one thing's code or alias, that thing's own, if it means no other."""
    if not (others := _not_things(facts, names)):
        return {}
    values = _with_keys(facts["tail"], others.values())
    found = facts.join(values, left_on="tail", right_on="concept")
    columns = by_attribute(facts.join(found, ["relation", "wording"], "semi"))
    aliases = [x.hop[:2] for x in map(attribute_of, columns) if x.is_alias]
    owners: dict[str, dict[str, str]] = {}
    for *row, key in found.drop("path").iter_rows():
        if ((edge := Edge.stored(*row)).relation, edge.wording) in aliases:
            owners.setdefault(key, {})[edge.head] = edge.ends[0]
    meant = {key: text for key, own in owners.items() if len(own) == 1 for text in own.values()}
    own_keys = dict(zip(meant, keys_of(list(meant.values())), strict=True))
    things = _with_keys(facts["head"], [*own_keys, *own_keys.values()])
    counts = dict(things.group_by("key").len().iter_rows())
    return {
        name: meant[key]
        for name, key in others.items()
        if key in meant and key not in counts and counts.get(own_keys[key]) == 1
    }


def _not_things(facts: pl.DataFrame, names: Collection[str]) -> dict[str, str]:
    """With their keys. Most names are spelt as in the facts, which is far quicker to find."""
    concepts = {name: concept_name(name) for name in sorted(names)}
    things = set(facts.filter(pl.col("head").is_in(list(concepts.values())))["head"].unique())
    others = [name for name, concept in concepts.items() if concept not in things]
    return dict(zip(others, keys_of(others), strict=True))


def _with_keys(concepts: pl.Series, keys: Collection[str]) -> pl.DataFrame:
    keyed = concepts.unique().to_frame("concept").with_columns(key=concept_keys(pl.col("concept")))
    return keyed.filter(pl.col("key").is_in(list(keys)))
