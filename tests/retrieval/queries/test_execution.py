"""Readings that are given, so that no model takes part."""

from types import SimpleNamespace

import pytest

from kgvqa.graph.facts import ingest_facts
from kgvqa.workspace.layout import Workspace
from retrieval.queries.database import Database
from retrieval.queries.execution import Executor
from retrieval.queries.grammar import parse
from retrieval.queries.linking import UNKNOWN, NameLinker, Referent
from retrieval.queries.readings import (
    ALL_SEEN,
    COUNT,
    EVERYTHING,
    ONE_SEEN,
    WHETHER,
    Condition,
    Ranking,
    Reading,
)
from retrieval.queries.schema import Schema

TABLES = {
    "tools.csv": """Code;Tool;Type;Supplier;Weight;Bought;Checked;Sharp?
T-1;Saw;cutter;Acme GmbH;900 g;13.02.2024;03/04/2025;yes
T-2;Axe;cutter;Acme GmbH;1,5 kg;01.03.2021;04/03/2025;yes
T-3;Hammer;striker;Voltex;2 kg;02.01.2024;;no
T-4;Vice;holder;;;;;
T-5;Vice;holder;Voltex;9 kg;;;no
T-6;Refrigerator;cooler;Voltex;40 kg;;;no
""",
    "types.csv": "Group,Drawer,Oil\ncutter,top,with oil\nstriker,bottom,without oil\n",
    "suppliers.csv": "Supplier,Town\nACME GmbH,Köln\nVoltex,Leeds\n",
}


@pytest.fixture
def tables(store, tmp_path, text_encoder):
    for name, text in TABLES.items():
        (tmp_path / name).write_text(text)
        ingest_facts(Workspace.from_environment(), tmp_path / name)
    schema, database = Schema(store.own_facts()), Database(store.open())
    linker = NameLinker(schema, database, text_encoder)

    def run(labels, *hops, start=ONE_SEEN, **parts):
        subjects = tuple(map(linker.label, filter(None, labels.split(","))))
        outcome = Executor(schema, database).run(Reading(start, subjects, hops, **parts))
        return list(outcome.answers) or outcome.reason

    hops = {each.phrase: hop for hop, each in schema.attributes.items()}
    return SimpleNamespace(run=run, label=linker.label, **hops)


def test_chains_run_forwards_backwards_and_across_tables(tables):
    run, supplier = tables.run, tables.supplier
    assert run("saw", supplier, tables.town) == ["Köln"]
    assert run("koln", tables.town.inverse, supplier.inverse) == ["Saw", "Axe"]
    assert run("saw", supplier, supplier.inverse) == ["Axe"]
    assert run("Voltex", supplier.inverse, form=COUNT) == ["3"]
    assert "only the other way round" in run("Voltex", supplier)


def test_a_thing_is_known_by_its_code_class_or_synonym_and_never_guessed(tables):
    run, weight = tables.run, tables.weight
    assert [run(x, weight) for x in ("t3", "striker", "hammers")] == [["2 kg"]] * 3
    assert run("fridge", weight) == ["40 kg"]
    assert run("cutter", tables.supplier) == ["Acme GmbH"]
    assert "could be Saw or Axe" in run("cutter", weight)
    assert "could be Vice (T-4) or Vice (T-5)" in run("vice", weight)
    assert run("T-4", weight) == 'Your tables give no "Weight" for Vice.'
    assert tables.label("sledge hammer") is None


def test_a_missing_fact_is_not_a_no(tables):
    def whether(label, condition):
        return tables.run(label, conditions=(condition,), form=WHETHER)

    from_acme = Condition((tables.supplier,), tables.label("Acme GmbH"))
    assert [whether(x, from_acme) for x in ("saw", "hammer")] == [["yes"], ["no"]]
    assert "give no" in whether("T-4", from_acme)
    assert whether("saw", Condition((tables.sharp,), is_negated=True)) == ["no"]
    others = (from_acme._replace(is_negated=True),)
    assert tables.run("saw,hammer,T-4", start=ALL_SEEN, conditions=others) == ["Hammer"]


def test_amounts_and_dates_are_compared_by_their_meaning(tables):
    def best(labels, hop, word):
        return tables.run(labels, start=ALL_SEEN, ranking=Ranking(hop, parse(word).degree))

    def within(hop, words):
        conditions = tuple(Condition((hop,), None, each) for each in parse(words).bounds)
        return tables.run("", start=EVERYTHING, conditions=conditions)

    assert best("saw,axe", tables.weight, "heavier") == ["Axe"]
    assert best("saw,axe,hammer", tables.bought, "newest") == ["Saw"]
    assert best("saw,axe,hammer", tables.bought, "oldest") == ["Axe"]
    assert "give no" in best("saw,T-4", tables.weight, "lighter")
    assert "day or the month first" in best("saw,axe", tables.checked, "first")
    assert within(tables.weight, "between 1000 g and 2 kg") == ["Axe", "Hammer"]
    assert within(tables.bought, "in 2024") == ["Saw", "Hammer"]
    assert within(tables.bought, "before February 2024") == ["Axe", "Hammer"]


def test_all_must_hold_where_all_are_asked_about(tables):
    sharp = {"start": ALL_SEEN, "form": WHETHER, "conditions": (Condition((tables.sharp,)),)}
    assert tables.run("saw,hammer", **sharp) == ["yes"]
    assert tables.run("saw,hammer", **sharp, of_all=True) == ["no"]
    assert tables.run("saw,axe", **sharp, of_all=True) == ["yes"]
    assert "give no" in tables.run("saw,t4", **sharp, of_all=True)


def test_a_thing_has_the_facts_of_its_class_that_it_lacks(tables):
    assert [tables.run(x, tables.drawer) for x in ("saw", "hammer")] == [["top"], ["bottom"]]
    assert 'no "Drawer"' in tables.run("refrigerator", tables.drawer)


def test_a_value_that_denies_is_a_no(tables):
    any_at_all, named = Condition((tables.oil,)), Condition((tables.oil,), Referent("oil", UNKNOWN))
    for condition in (any_at_all, named):
        answers = [tables.run(x, form=WHETHER, conditions=(condition,)) for x in ("saw", "hammer")]
        assert answers == [["yes"], ["no"]]
