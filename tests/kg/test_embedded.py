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
