import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.baselines import networkx_paths
from ingest import conceptnet
from kg.errors import KgvqaError
from tests.support import FACTS, assertion, error_of, kgvqa, write_dump

CLEAN = "".join(assertion(*fact) for fact in FACTS)

uris = st.builds(
    "/c/{}/{}{}".format,
    st.sampled_from(["en", "en", "en", "fr"]),
    st.sampled_from(["cat", "null", "nan", "007", "café", "o'clock", '"quoted"', "a,b", "#"]),
    st.sampled_from(["", "/n", "/n/wn/animal"]),
)
relations = st.sampled_from([uri[3:] for uri in networkx_paths.MERGE] + ["FormOf", "dbpedia/genre"])
rows = st.lists(st.tuples(uris, relations, uris, st.floats(0.1, 20)), max_size=40)


def oracle_edges(path):
    graph = networkx_paths.load(path)
    return {(*fact, w) for *_, facts in graph.edges(data="facts") for fact, w in facts.items()}


@given(rows)
def test_edges_equal_the_oracles_and_every_row_is_accounted_for(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(conceptnet, "BLOCK_BYTES", 1000)
    path = write_dump(tmp_path / "dump.csv.gz", [*rows, FACTS[0]])

    dump = conceptnet.read_dump(path)

    assert set(dump.tables.edges.iter_rows()) == oracle_edges(path)
    assert dump.rows == len(rows) + 1 == dump.tables.info.edges + sum(dump.dropped.values())


def test_each_dropped_row_has_its_reason(workspace, tmp_path):
    facts = [
        ("/c/en/cat/n/wn/animal", "HasA", "tail", 1.0),
        ("tail", "PartOf", "cat", 2.5),
        ("cat", "Synonym", "/c/en/cat/n", 1.0),
        ("cat", "Synonym", "/c/fr/chat", 1.0),
        ("cat", "ExternalURL", "http://example.org/cat", 1.0),
        ("cats", "FormOf", "cat", 1.0),
    ]

    report = kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))

    assert (report["rows"], report["concepts"], report["edges"]) == (6, 2, 1)
    assert len(report["relations"]) == 17
    assert report["relations"]["partof"] == 1
    reasons = {"blank": 0, "not_english": 2, "other_relation": 1, "self_loop": 1, "duplicate": 1}
    assert report["dropped"] == reasons


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        f"\ufeff{CLEAN}",
        CLEAN.replace("\n", "\n\n\t\t\t\t\n"),
        CLEAN.rstrip(),
        "".join(reversed(CLEAN.splitlines(keepends=True))),
    ],
    ids=["crlf", "bom", "empty rows", "no last newline", "another order"],
)
def test_ordinary_variations_give_the_same_graph(tmp_path, text):
    (tmp_path / "dump.csv").write_bytes(text.encode())
    clean = conceptnet.read_dump(write_dump(tmp_path / "clean.csv.gz"))
    assert (
        conceptnet.read_dump(tmp_path / "dump.csv").tables.info.version == clean.tables.info.version
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(CLEAN.encode())[:-40], "cut short"),
        (CLEAN.encode()[:-12], "line 10: not a whole assertion"),
        (f"ConceptNet export\n{CLEAN}".encode(), "line 1: not a whole assertion"),
        (CLEAN.replace("\t", ",").encode(), "tab-separated"),
        ((CLEAN + assertion("a", "IsA", "b", "heavy")).encode(), "line 11: the weight"),
        ((CLEAN + assertion("/c/en/", "IsA", "b")).encode(), "line 11: a concept is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"", "no English facts"),
    ],
    ids=["cut gzip", "cut text", "title", "commas", "weight", "concept", "utf-16", "empty"],
)
def test_a_bad_file_is_named_and_leaves_the_graph_untouched(workspace, tmp_path, content, cause):
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "good.csv.gz"))
    before = kgvqa("status")["graph"]
    (tmp_path / "bad.csv").write_bytes(content)

    message = error_of("ingest", "conceptnet", tmp_path / "bad.csv")

    assert "bad.csv" in message
    assert cause in message
    assert kgvqa("status")["graph"] == before


@given(st.integers(10, 10_000), st.integers(1, 255))
def test_a_damaged_archive_never_gives_another_graph(tmp_path, position, change):
    path = write_dump(tmp_path / "dump.csv.gz")
    clean = conceptnet.read_dump(path).tables.info
    content = bytearray(path.read_bytes())
    content[position % len(content)] ^= change
    path.write_bytes(content)
    try:
        assert conceptnet.read_dump(path).tables.info == clean
    except KgvqaError as error:
        assert "dump.csv.gz" in str(error)


def test_conceptnets_own_test_file_is_read_as_the_oracle_reads_it(samples, tmp_path):
    original = samples / "conceptnet" / "verbatim" / "assertions.csv"
    (tmp_path / "copy.gz").write_bytes(gzip.compress(original.read_bytes()))
    edges = conceptnet.read_dump(original).tables.edges
    assert set(edges.iter_rows()) == oracle_edges(tmp_path / "copy.gz")
