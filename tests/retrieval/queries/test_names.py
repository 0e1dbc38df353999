"""Looking names up in the facts."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kg.own_facts import SCHEMA
from kgvqa.graph.uploads import read_upload
from retrieval.queries.names import keys_of, things_by_alias, unknown_names
from retrieval.queries.schema import Schema

STOCK = """Name,Code,Also called,Supplier
Angle Grinder,T-01,flex,Ätna GmbH
Vice,T-02,,Voltex
Vice,T-03,,Voltex
Mallet,T-04,hammer; maul,Acme
Sledge,T-05,maul,Voltex
Hammer,T-06,,Voltex
"""
TYPED = st.sampled_from(["Vice", "T-01", "Ätna GmbH", "Angle Grinder", "maul", "T-07", "saw", "-"])
SPELT = st.sampled_from([str, str.upper, lambda text: text.replace("-", "").replace("Ä", "A")])


@pytest.fixture(scope="module")
def facts():
    table = read_upload(STOCK.encode(), "stock.csv", None).facts.table
    return table.with_columns(file=pl.lit("stock.csv"), path=pl.lit("")).select(SCHEMA.names())


def test_an_alias_gives_a_name_only_if_both_mean_one_thing(facts):
    names = "t01", "FLEX", "T-04", "T-02", "maul", "hammer", "Acme", "Mallet", "saw"
    assert things_by_alias(facts, names) == {
        "t01": "Angle Grinder",
        "FLEX": "Angle Grinder",
        "T-04": "Mallet",
    }


@settings(max_examples=25)
@given(st.sets(st.builds(lambda spelt, name: spelt(name), SPELT, TYPED)))
def test_unknown_names_are_those_that_the_index_lacks(facts, names):
    found = Schema(facts).named(keys_of(ordered := sorted(names)))
    assert unknown_names(facts, names) == [x for x, y in zip(ordered, found, strict=True) if not y]
