"""What every store promises."""

import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl
import pytest

from kg import search
from kg.errors import GraphReplacedError
from kg.relations import RELATION_NAMES
from kg.tables import GraphTables
from tests.support import KGVQA, OTHER_FACTS, error_of, kgvqa, write_dump


def star(relation, size):
    """A graph whose every edge touches `cat`, so that one look-up shows whether it is whole."""
    facts = pl.DataFrame({"tail": [f"{relation}_{n}" for n in range(size)]})
    facts = facts.with_columns(head=pl.lit("cat"), relation=pl.lit(relation), weight=1.0)
    return GraphTables.from_facts(facts, relation)


def around_cat(graph):
    return Counter(search.edges_around(graph, ["cat"])["relation"])


def test_without_a_graph_the_error_names_the_store_and_the_remedy(store):
    error = error_of("paths", "--question", "Why?", "--labels", "cat")
    assert store.place in error
    assert "kgvqa ingest conceptnet" in error


def test_each_relation_is_a_relationship_type(store):
    facts = {"head": "a", "relation": RELATION_NAMES, "tail": "b", "weight": 1.0}
    store.publish(GraphTables.from_facts(pl.DataFrame(facts), "all"))
    graph = store.open()
    label = graph.dialect.concept_label
    for name in RELATION_NAMES:
        rows = graph.query(f"MATCH (h:{label})-[:{name}]->(t) RETURN h.name, t.name", {})
        assert rows.rows() == [("a", "b")]


def test_edges_are_seen_from_either_end(graph):
    rows = search.edges_around(graph.open(), ["animal", "zoo"])
    assert rows.select(
        "concept", "forward", "relation", "neighbour", "weight", "degree"
    ).rows() == [
        ("animal", False, "isa", "cat", 3.0, 3),
        ("animal", False, "isa", "dog", 2.0, 2),
        ("animal", True, "atlocation", "zoo", 1.0, 1),
        ("zoo", False, "atlocation", "animal", 1.0, 3),
    ]
    assert graph.open().hubs(2) == [("animal", 3), ("cat", 3)]


def test_many_concepts_are_looked_up_as_a_few_are(store):
    tables = star("isa", 100)
    store.publish(tables)
    graph, names = store.open(), tables.concepts["name"].to_list()
    singly = pl.concat(search.edges_around(graph, [name]) for name in names)
    assert search.edges_around(graph, names).equals(singly)


@pytest.mark.parametrize(
    "name", ["') DETACH DELETE a //", '{"a": 1}', "[1]", "$names", "\\", "007"]
)
def test_names_stay_text(store, name):
    facts = pl.DataFrame({"head": name, "relation": "isa", "tail": "cat", "weight": 1.0})
    store.publish(GraphTables.from_facts(facts, name))
    graph = store.open()
    assert graph.known([name, "cat", f"{name}!"]) == {name, "cat"}
    assert search.edges_around(graph, [name])["neighbour"].to_list() == ["cat"]
    assert [concepts for concepts, _ in search.walks(graph, [name], ["cat"])] == [(name, "cat")]


def test_an_ingest_replaces_the_graph(graph, tmp_path):
    result = kgvqa("ingest", "conceptnet", write_dump(tmp_path / "other.csv.gz", OTHER_FACTS))
    assert result["store"] == kgvqa("status")["store"] == graph.place
    assert graph.open().known(["cat", "dog", "fish"]) == {"cat", "fish"}
    assert around_cat(graph.open()) == {"desires": 1}


def test_readers_see_one_whole_graph_while_two_ingests_run(store):
    stars = [star(name, size) for name, size in [("isa", 900), ("usedfor", 30_000), ("partof", 7)]]
    store.publish(stars[0])
    with ThreadPoolExecutor() as pool:
        ingests = [pool.submit(store.publish, tables) for tables in stars[1:]]
        finished = False
        while not finished:
            finished = all(ingest.done() for ingest in ingests)
            graph = store.open()
            try:
                assert around_cat(graph) == {graph.info.source: graph.info.edges}
            except GraphReplacedError:
                assert not finished
            graph.close()
    assert [ingest.result() for ingest in ingests] == [None, None]
    assert store.info() in [tables.info for tables in stars[1:]]


def test_a_graph_is_not_seen_until_its_last_edge_is_written(store):
    store.publish(star("isa", 3))
    seen = []

    @contextmanager
    def watch(description, total):
        yield lambda count: total and seen.append(around_cat(store.open()))

    store.publish(star("usedfor", 5), watch)

    assert seen
    assert all(each == {"isa": 3} for each in seen)


def test_a_killed_ingest_leaves_the_old_graph_and_the_next_one_finishes(graph, workspace, tmp_path):
    facts = [("cat", "UsedFor", f"purpose_{n}") for n in range(60_000)]
    dump = write_dump(tmp_path / "large.csv.gz", facts)
    before, old = around_cat(graph.open()), graph.open()

    def has_begun():
        if "Neo4j" not in graph.place:
            return any(workspace.home.glob("graph/*-partial"))
        return old.query("MATCH ()-[x:usedfor]->() RETURN count(x)", {}).item() > 1000

    with subprocess.Popen([*KGVQA, "ingest", "conceptnet", dump]) as process:
        while not has_begun():
            assert process.poll() is None
        process.kill()

    assert around_cat(graph.open()) == before
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "other.csv.gz", OTHER_FACTS))
    new = graph.open()
    assert new.query("MATCH ()-[x]->() RETURN count(x)", {}).item() == len(OTHER_FACTS)
    assert new.query(f"MATCH (c:{new.dialect.concept_label}) RETURN count(c)", {}).item() == 3
