import os
from pathlib import Path

import polars as pl
import pytest

from kg import embedded, search
from kg.errors import KgvqaError
from tests.support import OTHER_FACTS, kgvqa, write_dump

pytestmark = pytest.mark.parametrize("store", ["embedded"], indirect=True)


def test_an_open_graph_outlives_its_replacement(graph, workspace, tmp_path):
    old = graph.open()

    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "second.csv.gz", OTHER_FACTS))

    assert old.known(["dog", "fish"]) == {"dog"}
    assert len(list(workspace.home.glob("graph/*/graph.lbug"))) == 1


def test_an_ingest_interrupted_before_the_switch_changes_nothing(graph, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise SystemExit(1)

    monkeypatch.setattr(embedded, "replace_text", interrupt)
    with pytest.raises(AssertionError):
        kgvqa("ingest", "conceptnet", write_dump(tmp_path / "second.csv.gz", OTHER_FACTS))

    assert graph.open().known(["dog", "fish"]) == {"dog"}


def test_a_database_file_that_cannot_be_read_is_rebuilt(graph, workspace):
    before = graph.info()
    next(workspace.home.glob("graph/*/graph.lbug")).write_bytes(b"another format" * 1000)

    rebuilt = graph.open()

    assert rebuilt.info == before
    assert len(search.edges_around(rebuilt, ["cat"])) == 3


def test_a_newer_format_is_refused(graph, workspace):
    pointer = workspace.home / "graph" / "current.json"
    pointer.write_text(pointer.read_text().replace('"format": 2', '"format": 3'))
    with pytest.raises(KgvqaError, match="newer kgvqa"):
        graph.open()


def edges_of(store):
    return search.edges_around(store.open(), ["cat", "dog", "tom", "pet"]).rows()


@pytest.mark.parametrize("loss", ["base.lbug", "base.json", "links"])
def test_facts_load_no_edge_of_conceptnet_and_give_what_a_rebuild_does(
    graph, workspace, tmp_path, monkeypatch, loss
):
    table, alone = tmp_path / "pets.csv", edges_of(graph)
    table.write_text("head,relation,tail\nTom,is a,cat\ndog,owned by,Tom\ncat,used for,pet\n")
    with monkeypatch.context() as patch:
        patch.setattr(embedded, "write_base", None)
        kgvqa("ingest", "facts", table)
        added = edges_of(graph), graph.info()
        kgvqa("facts", "remove", table)
    assert edges_of(graph) == alone != added[0]

    if loss == "links":
        monkeypatch.setattr(Path, "hardlink_to", lambda *_: os.link("", ""))
    else:
        next(workspace.home.glob(f"graph/*/{loss}")).write_bytes(b"another format" * 1000)
    kgvqa("ingest", "facts", table)

    assert (edges_of(graph), graph.info()) == added


@pytest.mark.slow
def test_facts_that_outgrow_the_usual_buffer_are_stored(store):
    count = 200_000
    number = pl.int_range(count).cast(str)
    facts = pl.select(
        head="thing_" + number,
        relation=pl.lit("other"),
        tail="value_" + number,
        weight=1.0,
        **{name: pl.lit(name) for name in ("wording", "file", "path")},
        source=number + "x" * 1000,
        typed='{"head_text": "' + number + "x" * 1000 + '"}',
    )
    store.change_own_facts(lambda stored: facts.select(stored.columns).cast(stored.schema))
    assert store.info().edges == count
