"""What is particular to a server: other people's data, faults, and the compose file."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from neo4j import Query
from safetensors.torch import load_file

from ingest.conceptnet import read_dump
from kg.errors import GraphReplacedError, UnavailableError
from kg.neo4j import state
from kg.neo4j.connection import Connection
from kgvqa import Engine, Workspace
from kgvqa.context.builder import ContextBuilder
from tests.neo4j_server import free_port
from tests.support import (
    FACTS,
    KGVQA,
    OTHER_FACTS,
    ROOT,
    TINY,
    error_of,
    ingest,
    kgvqa,
    require,
    slow,
    write_dump,
    write_fvqa,
)

ASK = "paths", "--question", "Can it purr?", "--labels", "cat"


@pytest.fixture
def load(tmp_path):
    return lambda facts=FACTS: kgvqa("ingest", "conceptnet", write_dump(tmp_path / "d.gz", facts))


def test_other_data_survives_ingests_and_stays_out_of_the_results(neo4j, load):
    neo4j.run("CREATE (:Concept {name: 'cat'})-[:isa {weight: 9}]->(:Concept {name: 'mine'})")
    load()
    before = kgvqa(*ASK)
    neo4j.run("""MATCH (cat:KgvqaConcept {name: 'cat'}), (dog:KgvqaConcept {name: 'dog'}),
            (cup:KgvqaConcept {name: 'cup'}), (zoo:KgvqaConcept {name: 'zoo'})
        CREATE (:Photo {name: 'tom'})-[:SHOWS]->(cat)-[:isa {weight: 9}]->(dog)
        SET cup.note = 'chipped', zoo:Place""")
    assert kgvqa(*ASK) == before

    load(OTHER_FACTS)
    load(OTHER_FACTS)

    assert sorted(neo4j.run("MATCH (h)-[x]->(t) RETURN h.name, type(x), t.name")) == [
        ["cat", "desires", "fish"],
        ["cat", "isa", "dog"],
        ["cat", "isa", "mine"],
        ["fish", "capableof", "swim"],
        ["tom", "SHOWS", "cat"],
    ]
    kept = neo4j.run("MATCH (c:KgvqaConcept) RETURN c.name ORDER BY c.name")
    assert kept == [["cat"], ["cup"], ["dog"], ["fish"], ["swim"], ["zoo"]]
    assert kgvqa(*ASK[:-1], "cat,cup,dog,zoo")["image_entities"] == ["cat"]


def test_look_ups_use_the_index(neo4j, load):
    load()
    graph = Workspace.from_environment().graph_store.open()
    for cypher in (graph._known, graph._edges_around):
        values = {"names": ["cat"], **graph._layers.parameters}
        plan = neo4j.driver.execute_query(Query(f"EXPLAIN {cypher}"), values).summary.plan
        assert "NodeUniqueIndexSeek" in str(plan)
        assert "Scan" not in str(plan)


@slow
def test_training_gives_the_same_weights_as_on_the_embedded_store(workspace, request, tmp_path):
    folder = write_fvqa(tmp_path / "fvqa")

    def weights():
        kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
        ingest("fvqa", folder)
        run = kgvqa("train", "--dataset", "fvqa", *TINY)["run"]
        return {k: v.tolist() for k, v in load_file(Path(run) / "model.safetensors").items()}

    embedded = weights()
    shutil.rmtree(workspace.home)
    request.getfixturevalue("neo4j")
    assert weights() == embedded
    assert not (workspace.home / "graph").exists()


def test_a_replaced_generation_is_never_read(neo4j, load):
    load()
    old = Workspace.from_environment().graph_store.open()
    load()
    with pytest.raises(GraphReplacedError):
        old.known(["cat"])


def test_training_starts_again_when_the_graph_is_replaced(neo4j, load, tmp_path, monkeypatch):
    load()
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    waiting = [read_dump(write_dump(tmp_path / "other.gz", OTHER_FACTS)).tables]
    propose = ContextBuilder.propose

    def propose_after_an_ingest(self, *asked):
        while waiting:
            Workspace.from_environment().graph_store.publish(waiting.pop())
        return propose(self, *asked)

    monkeypatch.setattr(ContextBuilder, "propose", propose_after_an_ingest)
    assert kgvqa("train", "--dataset", "fvqa", *TINY)["graph"]["edges"] == len(OTHER_FACTS)


def test_a_deadlock_is_retried(neo4j):
    neo4j.run("CREATE (:A), (:B)")
    attempts = []
    with neo4j.driver.session() as session, ThreadPoolExecutor() as pool:
        rival = session.begin_transaction()
        rival.run("MATCH (a:A), (b:B) SET b.n = 1").consume()

        def take_a_then_let_go():
            rival.run("MATCH (a:A) SET a.n = 1").consume()
            rival.rollback()

        def work(transaction):
            attempts.append(transaction.run("MATCH (a:A) SET a.n = 2").consume())
            if len(attempts) == 1:
                pool.submit(take_a_then_let_go)
                while not neo4j.run("SHOW TRANSACTIONS WHERE status STARTS WITH 'Blocked'"):
                    pass
            transaction.run("MATCH (b:B) SET b.n = 2").consume()

        Connection(neo4j.server).write(work)

    assert len(attempts) == 2
    assert neo4j.run("MATCH (a:A), (b:B) RETURN a.n, b.n") == [[2, 2]]


def test_a_server_that_dies_in_an_ingest_keeps_the_old_graph(neo4j, load, tmp_path, monkeypatch):
    monkeypatch.setattr("kg.neo4j.connection._WRITE_RETRY_SECONDS", 0)
    load()
    engine = Engine()
    before = engine.paths("Can it purr?", labels=["cat"])

    @contextmanager
    def kill_after_the_edges(description, total):
        yield lambda count: description == "Edges" and neo4j.kill()

    try:
        with pytest.raises(UnavailableError, match="cannot be reached"):
            tables = read_dump(write_dump(tmp_path / "other.gz", OTHER_FACTS)).tables
            Workspace.from_environment().graph_store.publish(tables, kill_after_the_edges)
        with pytest.raises(UnavailableError, match="cannot be reached"):
            engine.paths("Can it purr?", labels=["cat"])
    finally:
        neo4j.start()

    assert engine.paths("Can it purr?", labels=["cat"]) == before
    assert kgvqa(*ASK) == before.to_json()
    load(OTHER_FACTS)
    assert engine.paths("Why?", labels=["cat"]).paths[0].text == "cat wants fish"


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("NEO4J_PASSWORD", "hunter2-secret", "refused the login"),
        ("NEO4J_PASSWORD", "", "NEO4J_PASSWORD"),
        ("NEO4J_DATABASE", "absent", "no such database"),
        ("NEO4J_URI", "bolt://127.0.0.1:{closed}", "cannot be reached"),
        ("NEO4J_URI", "neo4j://127.0.0.1:{closed}", "cannot be reached"),
        ("NEO4J_URI", "bolt://neo4j:hunter2-secret@127.0.0.1:{closed}", "must look like"),
        ("NEO4J_URI", "http://127.0.0.1:{closed}", "must look like"),
    ],
)
def test_a_bad_setting_gets_one_line_and_no_other_graph(
    load, workspace, request, tmp_path, monkeypatch, variable, value, cause
):
    load()
    password = request.getfixturevalue("neo4j").server.password
    monkeypatch.setenv(variable, value.format(closed=free_port()))

    command = [*KGVQA, "ingest", "conceptnet", tmp_path / "d.gz"]
    result = subprocess.run(command, capture_output=True, text=True)

    [line] = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in line
    assert cause in error_of(*ASK)
    for secret in (password, "hunter2"):
        assert secret not in line + repr(Workspace.from_environment())


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_a_certificate_that_is_not_trusted_is_named_with_its_remedies(neo4j, monkeypatch, scheme):
    monkeypatch.setenv("NEO4J_URI", neo4j.server.uri.replace("bolt", f"{scheme}+s"))
    message = error_of("status")
    assert "certificate that is not trusted (self-signed" in message
    assert "Start the server" not in message

    monkeypatch.setenv("SSL_CERT_FILE", str(neo4j.certificate))
    assert kgvqa("status")["graph"] is None
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("NEO4J_URI", neo4j.server.uri.replace("bolt", f"{scheme}+ssc"))
    assert kgvqa("status")["graph"] is None


def test_an_ingest_does_not_go_by_a_member_that_lags(neo4j, tmp_path, monkeypatch):
    """A cluster sends reads to any member. This one has yet to see the first file."""
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"{name}x,isa,tool")
    read = Connection.read
    stale = {work: Connection(neo4j.server).read(work) for work in (state.current, state.own_facts)}
    kgvqa("ingest", "facts", tmp_path / "a.csv")
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "read", lambda self, x: stale[x] if x in stale else read(self, x))
        kgvqa("ingest", "facts", tmp_path / "b.csv")
    assert kgvqa("status")["graph"]["files"] == {"a.csv": 1, "b.csv": 1}


def test_a_newer_format_is_neither_read_nor_overwritten(neo4j, load, tmp_path):
    load()
    change = "MATCH (s:KgvqaState) SET s.current = replace(s.current, $old, $new)"
    neo4j.run(change, old='"format": 2', new='"format": 3')
    assert "newer kgvqa" in error_of(*ASK)
    assert "newer kgvqa" in error_of("ingest", "conceptnet", tmp_path / "d.gz")


def compose_config(**variables):
    standalone = shutil.which("docker-compose")
    command = [standalone] if standalone else ["docker", "compose"]
    works = shutil.which(command[0]) and not subprocess.run([*command, "version"]).returncode
    require(works, "Docker Compose is not installed")
    arguments = ["--env-file", os.devnull, "-f", ROOT / "docker-compose.yml"]
    return subprocess.run(
        [*command, *arguments, "config", "--format", "json"],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )


def test_the_compose_file_has_no_built_in_secret_and_only_loopback_ports():
    assert "Set NEO4J_PASSWORD" in compose_config(KGVQA_TOKEN="token").stderr
    assert "Set KGVQA_TOKEN" in compose_config(NEO4J_PASSWORD="password").stderr

    config = json.loads(compose_config(NEO4J_PASSWORD="password", KGVQA_TOKEN="token").stdout)

    database, service = config["services"]["neo4j"], config["services"]["kgvqa"]
    assert {port["host_ip"] for port in database["ports"] + service["ports"]} == {"127.0.0.1"}
    assert database["environment"]["NEO4J_AUTH"] == "neo4j/password"
    assert database["volumes"][0]["target"] == "/data"
    assert service["depends_on"]["neo4j"]["condition"] == "service_healthy"
