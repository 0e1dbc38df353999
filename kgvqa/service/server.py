"""Listening, once the models are loaded."""

import gc
import os
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from ipaddress import ip_address

import uvicorn

from kg.errors import KgvqaError
from kgvqa.console import say
from kgvqa.engine import Engine
from kgvqa.service.app import create_app
from kgvqa.service.batching import Batcher
from kgvqa.service.own_data import OwnData
from kgvqa.workspace.layout import Workspace

MAX_CONNECTIONS = 1024


def serve(
    workspace: Workspace,
    run: str | None,
    model: str | None,
    host: str,
    port: int,
    other_hosts: Collection[str],
    may_edit: bool,
    ready: Callable[[str], None],
) -> None:
    """Run until interrupted. `ready` is given the service's address."""
    token = _token()
    with (
        _listener(host, port, has_token=bool(token)) as listener,
        Engine(workspace, run=run, model=model) as engine,
    ):
        batcher = Batcher(engine)
        if engine.health() is None:
            remedy = "Load a table on the page." if may_edit else "It is used once it is ingested."
            say(f"There is no graph yet in {engine.store}. {remedy}")
        batcher.thread.submit(engine.warm_up).result()
        own_data = OwnData(workspace.graph_store, may_edit)
        app = create_app(batcher, engine, own_data, [host, *other_hosts], token)
        # A full collection would walk every object of torch and spaCy in the middle of a request.
        gc.freeze()
        address, port = listener.getsockname()[:2]
        ready(f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}")
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            ws="none",
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=10,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _token() -> str | None:
    token = os.environ.get("KGVQA_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise KgvqaError("KGVQA_TOKEN goes in a header, so it must be printable ASCII.")
    return token or None


def _listener(host: str, port: int, has_token: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (has_token or ip_address(address[0]).is_loopback):
            raise KgvqaError(
                f"Other machines can reach {host}, so the service needs a token there. "
                "Set KGVQA_TOKEN to a long random text, or leave out --host."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise KgvqaError(
            f"The service cannot listen on {host}, port {port} ({error}). "
            "Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
