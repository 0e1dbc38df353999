"""The operations."""

import asyncio
from collections.abc import Collection
from importlib.metadata import version
from typing import Any

import fastapi
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from kg.errors import KgvqaError, UnavailableError
from kgvqa import vision
from kgvqa.engine import Engine
from kgvqa.queries import Request
from kgvqa.service import bodies
from kgvqa.service.access import Access
from kgvqa.service.batching import Batcher

_FAULTS: dict[int | str, dict[str, Any]] = {
    status: {"model": bodies.Fault, "description": description}
    for status, description in {
        400: "The Host header is not the service's, or the form is malformed.",
        401: "The token is missing or wrong.",
        403: "The request comes from a page of another site.",
        413: "The body is too large.",
        422: "The request is not valid.",
        503: "There is no graph, or its database or a model cannot be used.",
    }.items()
}
_BINARY = "application/octet-stream"


def create_app(
    batcher: Batcher, engine: Engine, hosts: Collection[str], token: str | None
) -> fastapi.FastAPI:
    app = FastAPIOffline(
        title="kgvqa",
        summary="The facts that join a question to a picture.",
        version=version("kgvqa"),
        redoc_url=None,
        static_url="/docs/static",
        responses=_FAULTS,
        # Access checks the token. This only puts it in the docs.
        dependencies=[fastapi.Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    app.add_middleware(Access, hosts=hosts, token=token)

    @app.exception_handler(KgvqaError)
    async def explain(_: fastapi.Request, error: KgvqaError) -> Response:
        status = 503 if isinstance(error, UnavailableError) else 422
        return JSONResponse({"detail": str(error)}, status)

    @app.exception_handler(ClientDisconnect)
    async def drop(*_: object) -> Response:
        return Response(status_code=400)

    @app.get("/health")
    def health() -> bodies.Health:
        """The graph that the next question will search."""
        graph = engine.health()
        return bodies.Health(status="ok" if graph else "no graph", store=engine.store, graph=graph)

    @app.post(
        "/paths", response_model=bodies.Paths | list[bodies.Paths], openapi_extra=bodies.openapi()
    )
    async def paths(request: fastapi.Request) -> Response:
        """The best `k` paths from a question to a picture. A list is answered with a list."""
        asked = await _with_labels(request)
        batch = asked if isinstance(asked, list) else [asked]
        found = await batcher.paths(batch)
        replies = [to_json(a.reply(f.to_json())) for a, f in zip(batch, found, strict=True)]
        body = b"[%b]" % b",".join(replies) if isinstance(asked, list) else replies[0]
        return Response(body, media_type="application/json")

    @app.post(
        "/knowledge",
        response_class=Response,
        responses={200: {"content": {_BINARY: {"schema": {"type": "string", "format": "binary"}}}}},
        openapi_extra=bodies.openapi(),
    )
    async def knowledge(request: fastapi.Request) -> Response:
        """The same paths as safetensors: `vectors` [k, width], `mask` [k] and `scores` [k].

        A list gives each a leading axis. The metadata's `texts` has the paths in words.
        """
        asked = await _with_labels(request)
        if isinstance(asked, list):
            encoded = await batcher.knowledge(asked)
        else:
            encoded = (await batcher.knowledge([asked])).only()
        return Response(encoded.to_safetensors(), media_type=_BINARY)

    return app


async def _with_labels(request: fastapi.Request) -> Request | list[Request]:
    asked = await bodies.read(request)
    if isinstance(asked, Request) and asked.labels is None:
        # Not on the engine's thread, where a photo would hold up every other question.
        [asked] = await asyncio.to_thread(vision.labelled, [asked])
    return asked
