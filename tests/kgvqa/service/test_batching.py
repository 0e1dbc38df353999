"""Large requests take turns with others, and end with their caller. Work is counted, not timed."""

import asyncio
import json
import socket
import threading

import pytest
import uvicorn

from kgvqa import Engine, Request
from kgvqa.service import batching
from kgvqa.service.app import create_app
from kgvqa.service.batching import Batcher
from kgvqa.service.own_data import OwnData
from tests.support import HUNG_SECONDS, embedded, kgvqa, slow, write_dump

pytestmark = [embedded, slow]
CAT = {"question": "What is this used for?", "labels": ["cat"]}


@pytest.fixture
def engine(store, tmp_path):
    facts = [("cat", "UsedFor", f"purpose_{n}") for n in range(600)]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))
    with Engine() as engine:
        yield engine


def test_a_large_k_does_not_hold_up_another_caller(engine, monkeypatch):
    batcher, passes, encode = Batcher(engine), [], engine.encode
    monkeypatch.setattr(
        engine, "encode", lambda x, k: passes.append(len(x[0].paths)) or encode(x, k)
    )

    async def is_there():
        pass

    async def both():
        large = asyncio.create_task(batcher.knowledge([Request(**CAT, k=600)], is_there))
        while not passes:
            await asyncio.sleep(0)
        await batcher.paths([Request(**CAT, k=1)], is_there)
        return len(passes), await large

    passes_waited, knowledge = asyncio.run(both())

    assert passes_waited <= 3 < len(passes)
    assert (max(passes), sum(passes)) == (batching.TEXTS_PER_PASS, 600)
    alone = Engine().knowledge(**CAT, k=600)
    assert knowledge.only().texts == alone.texts
    assert (knowledge.only().vectors * alone.vectors).sum(1).min() > 0.99


@pytest.mark.parametrize(
    ("path", "method"),
    [("/ask", "ask_samples"), ("/paths", "paths_batch"), ("/knowledge", "encode")],
)
def test_a_list_ends_when_its_client_has_gone(engine, graph, monkeypatch, path, method):
    calls, work, gone = [], getattr(engine, method), threading.Event()

    def hang_up_and_work(*arguments):
        calls.append(client.close())
        while server.server_state.connections:
            gone.wait(0.01)
        gone.set()
        return work(*arguments)

    monkeypatch.setattr(engine, method, hang_up_and_work)
    app = create_app(Batcher(engine), engine, OwnData(graph, may_edit=False), [], None)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        body = json.dumps([CAT | {"k": 600}] * 100).encode()
        client = socket.create_connection(listener.getsockname())
        client.sendall(
            b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
            % (path.encode(), len(body), body)
        )
        assert gone.wait(HUNG_SECONDS)
        server.should_exit = True  # it lets running requests finish
        thread.join(HUNG_SECONDS)
    assert len(calls) == 1
