"""`kgvqa serve`, as a real process on loopback."""

import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load

from kgvqa import Engine, Workspace
from kgvqa.service import responses
from retrieval.retriever import Retrieved
from tests.kgvqa.service.test_own_data import CHANGES, STOCK
from tests.support import (
    ASKED,
    CAT_PHOTO,
    HUNG_SECONDS,
    OTHER_FACTS,
    Client,
    error_of,
    kgvqa,
    output_of,
    serving,
    write_dump,
    write_lines,
)

pytestmark = pytest.mark.slow

PURR = {"question": "Which animal can purr?", "labels": ["cat"]}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGVQA_HOME", str(folder))
        kgvqa("ingest", "conceptnet", write_dump(folder / "dump.csv.gz"))
    return folder


@pytest.fixture(scope="module")
def service(home):
    with serving(KGVQA_HOME=str(home)) as client:
        yield client


@pytest.fixture(scope="module")
def engine(home):
    with Engine(Workspace(home)) as engine:
        yield engine


def test_json_forms_and_uploads_get_the_same_answer(service, engine):
    expected = engine.paths(**PURR, k=2).to_json()
    fields = {"question": PURR["question"], "k": 2}
    bodies_sent = [
        {"json": PURR | {"k": 2}},
        {"data": json.dumps(PURR | {"k": 2}).encode("utf-8-sig")},
        {"data": fields | {"labels": "Cat, unheard of"}},
        {"data": fields | {"labels": ["cat", "unheard of"]}, "files": {"image": ("", b"")}},
    ]
    assert [service.post("/paths", **each).json() for each in bodies_sent] == [expected] * 4
    upload = {"data": fields | {"labels": ""}, "files": {"image": ("../x", CAT_PHOTO.read_bytes())}}
    assert (
        service.post("/paths", **upload).json() == engine.paths(**fields, image=CAT_PHOTO).to_json()
    )
    described = responses.described(Retrieved)(**expected)
    assert described.model_dump(mode="json", exclude_unset=True) == expected


def test_a_list_is_answered_in_order(service, engine):
    batch = [
        {"id": n, "question": question, "labels": [label], "k": 1 + n % 3}
        for n, (label, question) in enumerate(list(ASKED.items()) * 300)
    ]
    expected = [{"id": n} | each.to_json() for n, each in enumerate(engine.paths_batch(batch))]
    assert service.post("/paths", json=batch).json() == expected
    assert service.post("/paths", json=[]).json() == []


def test_knowledge_is_safetensors(service, engine):
    batch = [PURR, {"question": "Why?", "labels": [], "k": 2}] * 60
    for body, expected in [
        (PURR, engine.knowledge(**PURR)),
        (batch, engine.knowledge_batch(batch)),
        ([], engine.knowledge_batch([], k=1)),
    ]:
        content = service.post("/knowledge", json=body).content
        tensors = load(content)
        assert tensors.keys() == {"vectors", "mask", "scores"}
        assert all(np.array_equal(tensors[name], getattr(expected, name)) for name in tensors)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        assert json.loads(header["__metadata__"]["texts"]) == expected.texts


def test_each_of_many_clients_gets_its_own_answer(service, engine):
    asked = [{"question": f"{q} {n}", "labels": [x]} for n in range(40) for x, q in ASKED.items()]

    def ask(body):
        with Client(service.url) as client:
            return client.post("/paths", json=body).json()

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, asked)) == [each.to_json() for each in engine.paths_batch(asked)]


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"json": {"question": "Why?", "image": str(CAT_PHOTO)}}, 422, "not a path or a URL"),
        ({"json": [{"question": "Why?", "image": str(CAT_PHOTO)}]}, 422, "not a path or a URL"),
        ({"data": {"question": "Why?", "image": str(CAT_PHOTO)}}, 422, "not a path or a URL"),
        ({"data": {"question": "Why?"}, "files": {"image": b"%!PS"}}, 422, "not a picture"),
        ({"data": {"labels": "cat"}, "files": {"question": b"Why?"}}, 422, "nothing else"),
        ({"data": {"question": "Why?"}}, 422, "either labels or an image"),
        ({"json": {"question": "Why?"}}, 422, "give either labels or an image"),
        ({"json": PURR | {"top_k": 3}}, 422, "top_k"),
        ({"json": PURR | {"k": 0}}, 422, "k: "),
        ({"json": [PURR, PURR | {"question": " "}]}, 422, "1.question"),
        ({"json": PURR | {"question": "\ud800"}}, 422, "Invalid JSON"),
        ({"json": [PURR] * 10_001}, 422, "at most 10000"),
        ({"json": [PURR | {"k": 10_000}] * 11}, 422, "Split the batch"),
        ({"data": b"[" * 100_000}, 422, "Invalid JSON"),
        ({"data": b""}, 422, "application/json"),
        ({"data": b" " * (2**23 + 1)}, 413, "over 8 MiB"),
        ({"data": iter([b" " * 2**23, b" "])}, 413, "over 8 MiB"),
        ({"data": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"json": PURR, "headers": {"Host": "rebound.example"}}, 400, "--allow-host"),
        ({"json": PURR, "headers": {"Host": "localhost.example:80"}}, 400, "--allow-host"),
        ({"json": PURR, "headers": {"Origin": "https://site.example"}}, 403, "other sites"),
        ({"json": PURR, "headers": {"Origin": "null"}}, 403, "other sites"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_explained(service, sent, status, cause):
    response = service.post("/paths", **sent)
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_the_docs_describe_both_bodies_and_load_nothing_from_elsewhere(service):
    operations = service.get("/openapi.json").json()["paths"]
    assert operations.keys() == {
        *("/ask", "/photo", "/health", "/paths", "/knowledge", "/things", "/thing", "/suggestions"),
        *("/tables", "/tables/row", "/tables/preview", "/examples", "/examples/photo"),
    }
    content = operations["/paths"]["post"]["requestBody"]["content"]
    assert content.keys() == {"application/json", "multipart/form-data"}
    links = re.findall(r'(?:src|href)="(.*?)"', service.get("/docs").text)
    assert len(links) == 3
    assert all(link.startswith("/docs/") and service.get(link).ok for link in links)
    assert service.post("/paths", json=PURR, headers={"Origin": service.url}).ok


def test_a_running_service_follows_ingests_and_asks_for_its_token(store, tmp_path):
    with serving("--allow-host", "Graph.example", KGVQA_TOKEN="sesame") as client:
        assert client.url.startswith("http://127.0.0.1:")
        for wrong in ({}, {"Authorization": "Bearer sesam"}, {"Authorization": "Basic sésame"}):
            assert client.get("/health", headers=wrong).status_code == 401
            assert client.post("/paths", json=PURR, headers=wrong).status_code == 401
        client.headers.update({"Authorization": "Bearer sesame", "Host": "graph.example:8000"})
        assert client.get("/health").json()["status"] == "no graph"
        assert client.post("/paths", json=PURR).status_code == 503

        for facts in (OTHER_FACTS, [("cat", "IsA", "pet")]):
            kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))
            expected = kgvqa("paths", "--question", PURR["question"], "--labels", "cat")
            assert client.post("/paths", json=PURR).json() == expected
            health = {"status": "ok", "store": store.place, "graph": kgvqa("status")["graph"]}
            assert client.get("/health").json() == health


@pytest.mark.parametrize(("method", "path"), CHANGES)
def test_nothing_is_changed_without_edit(service, method, path):
    response = service.request(method, path, files={"table": ("stock.csv", STOCK)})
    assert (response.status_code, "serve --edit" in response.json()["detail"]) == (403, True)
    assert service.get("/tables").json() == {"tables": [], "editable": False}


def test_it_does_not_start_where_it_should_not(workspace):
    assert "Set KGVQA_TOKEN" in error_of("serve", "--host", "0.0.0.0")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in error_of("serve", "--port", taken.getsockname()[1])


def test_schemathesis_finds_no_fault(service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,"
    checks += "response_schema_conformance,unsupported_method"
    options = "--checks", checks, "--max-examples", "12", "--generation-deterministic"
    options += "--request-timeout", str(HUNG_SECONDS), "--suppress-health-check", "all"
    command = [Path(sys.executable).with_name("schemathesis"), "run", *options]
    result = subprocess.run(
        [*command, f"{service.url}/openapi.json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


ODD_QUESTIONS = [
    "Can it \"purr\" or 'bark'?\\",
    "purr'}) DETACH DELETE a // $names {x}",
    "[bold red] purr [/nothing] <script>alert(1)</script> :cat: %s \x1b[2J",
    "🐈‍⬛ purr? 🧑🏽‍🔬",
    "猫は purr しますか? هل \u202eيمكن",
    "Zxqv wbrtk?",
    "???",
]


@pytest.mark.parametrize("question", ODD_QUESTIONS)
def test_an_odd_question_stays_text_in_each_interface(service, engine, home, monkeypatch, question):
    monkeypatch.setenv("KGVQA_HOME", str(home))
    before, request = engine.health(), {"question": question, "labels": ["cat", question]}
    answer = engine.ask(**request)

    assert ("purr" in answer.question_entities) == ("purr" in question)
    assert answer.objects[1].label == question
    assert service.post("/ask", json=request).json() == answer.to_json()
    batch = write_lines(home / "odd.jsonl", [request | {"id": question}])
    assert kgvqa("ask", "--batch", batch) == {"id": question, **answer.to_json()}
    shown = output_of("ask", "--batch", batch)
    assert question[:8] in shown and "\x1b" not in shown
    assert engine.health() == before
