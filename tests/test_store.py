import pytest

from kg import embedded, search
from kg.errors import KgvqaError
from kg.relations import RELATION_NAMES
from tests.support import kgvqa, write_dump

OTHER_FACTS = [("fish", "CapableOf", "swim")]


@pytest.fixture
def store(workspace, tmp_path):
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "first.csv.gz"))
    return workspace.graph_store


def test_each_relation_is_a_relationship_type(store):
    tables = store.open().query("CALL show_tables() RETURN name, type", {})
    assert {name for name, kind in tables.iter_rows() if kind == "REL"} == set(RELATION_NAMES)


def test_an_open_graph_outlives_its_replacement(store, workspace, tmp_path):
    old = store.open()

    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "second.csv.gz", OTHER_FACTS))

    assert search.known_concepts(old, ["cat", "fish"]) == {"cat"}
    assert search.known_concepts(store.open(), ["cat", "fish"]) == {"fish"}
    assert len(list(workspace.home.glob("graph/*/graph.lbug"))) == 1


def test_an_ingest_interrupted_before_the_switch_changes_nothing(store, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise SystemExit(1)

    monkeypatch.setattr(embedded, "replace_text", interrupt)
    with pytest.raises(AssertionError):
        kgvqa("ingest", "conceptnet", write_dump(tmp_path / "second.csv.gz", OTHER_FACTS))

    assert search.known_concepts(store.open(), ["cat", "fish"]) == {"cat"}


def test_a_database_file_that_cannot_be_read_is_rebuilt(store, workspace):
    before = store.info()
    next(workspace.home.glob("graph/*/graph.lbug")).write_bytes(b"another format" * 1000)

    graph = store.open()

    assert graph.info == before
    assert len(search.edges_around(graph, ["cat"])) == 3


def test_a_newer_format_is_refused(store, workspace):
    pointer = workspace.home / "graph" / "current.json"
    pointer.write_text(pointer.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(KgvqaError, match="newer kgvqa"):
        store.open()


def test_both_forms_of_the_neighbour_query_agree(store):
    graph = store.open()
    many = ["cat", "animal", *(f"unknown_{n}" for n in range(500))]
    assert search.edges_around(graph, many).equals(search.edges_around(graph, many[:2]))


@pytest.mark.parametrize("name", ["') DETACH DELETE a //", '{"a": 1}', "[1]", "$names", "\\"])
def test_names_stay_text(store, name):
    assert search.known_concepts(store.open(), [name, "cat"]) == {"cat"}
