"""The operations."""

from collections.abc import Collection, Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import fastapi
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from kg.errors import KgvqaError, UnavailableError
from kgvqa import page
from kgvqa.answering.answer import Answer
from kgvqa.engine import Engine
from kgvqa.requests import Request, require_pictures
from kgvqa.service import bodies, responses
from kgvqa.service.access import Access
from kgvqa.service.batching import Batcher
from kgvqa.service.own_data import OwnData, changing_routes, reading_routes
from retrieval.retriever import Retrieved

_FAULTS: dict[int | str, dict[str, Any]] = {
    status: {"model": responses.Fault, "description": description}
    for status, description in {
        400: "The Host header is not the service's, or the form is malformed.",
        401: "The token is missing or wrong.",
        403: "It comes from a page of another site, or is a change without `serve --edit`.",
        404: "There is no such thing, row or photo.",
        413: "The body is too large.",
        422: "The request is not valid.",
        503: "There is no graph, or its database or a model cannot be used.",
    }.items()
}
_BINARY = "application/octet-stream"
_PATHS = responses.described(Retrieved | list[Retrieved])
_ANSWER = responses.described(Answer | list[Answer])


def create_app(
    batcher: Batcher, engine: Engine, own_data: OwnData, hosts: Collection[str], token: str | None
) -> fastapi.FastAPI:
    app = FastAPIOffline(
        title="kgvqa",
        summary="Answers about a picture, and the facts behind them.",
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

    @app.exception_handler(RequestValidationError)
    async def name_the_parameter(_: fastapi.Request, error: RequestValidationError) -> Response:
        fault = error.errors()[0]
        return JSONResponse({"detail": f"{fault['loc'][-1]}: {fault['msg']}."}, 422)

    @app.exception_handler(ClientDisconnect)
    async def drop(*_: object) -> Response:
        return Response(status_code=400)

    async def with_labels(request: fastapi.Request) -> Request | list[Request]:
        require_pictures(_listed(asked := await bodies.read(request, k=10)))
        if isinstance(asked, Request) and isinstance(asked.image, bytes):
            seen = await batcher.photos.run(
                partial(engine.look, asked.image), bodies.still_there(request)
            )
            return asked.model_copy(update={"image": None, "labels": seen.confident_labels()})
        return asked

    @app.get("/", include_in_schema=False)
    def front_page() -> Response:
        return HTMLResponse(
            page.service(bodies.MAX_FORM_BYTES), headers={"X-Frame-Options": "DENY"}
        )

    @app.get("/health")
    def health() -> responses.Health:
        """The graph that the next question will search."""
        graph = engine.health()
        return responses.Health(
            status="ok" if graph else "no graph", store=engine.store, graph=graph
        )

    @app.post("/paths", response_model=_PATHS, openapi_extra=bodies.openapi())
    async def paths(request: fastapi.Request) -> Response:
        """The best `k` paths from a question to a picture. A list is answered with a list."""
        asked = await with_labels(request)
        return _replies(asked, await batcher.paths(_listed(asked), bodies.still_there(request)))

    @app.post("/ask", response_model=_ANSWER, openapi_extra=bodies.openapi())
    async def ask(request: fastapi.Request) -> Response:
        """The answer, and at most `k` paths that support it. A list is answered with a list."""
        asked = await bodies.read(request, k=5)
        if isinstance(asked, Request) and isinstance(asked.image, bytes):
            # The engine then finds it cached.
            await batcher.photos.run(partial(engine.look, asked.image), bodies.still_there(request))
        return _replies(asked, await batcher.answers(_listed(asked), bodies.still_there(request)))

    @app.post("/photo", openapi_extra=bodies.upload_openapi("image", bodies.PhotoForm))
    async def photo(request: fastapi.Request) -> responses.Photo:
        """What is seen in a photo, what "this" is there, and a JPEG that any browser can show."""
        (image, _), form = await bodies.read_upload(request, "image", bodies.PhotoForm)

        def described() -> responses.Photo:
            objects, named = engine.look(image).objects, engine.identify(image, form.box).to_json()
            subject = {key: named[key] for key in ("subject", "confidence", "runners_up")}
            return responses.Photo(objects=objects, **subject, **page.preview(image))

        return await batcher.photos.run(described, bodies.still_there(request))

    @app.post(
        "/knowledge",
        response_class=Response,
        responses=bodies.binary(_BINARY),
        openapi_extra=bodies.openapi(),
    )
    async def knowledge(request: fastapi.Request) -> Response:
        """The same paths as safetensors: `vectors` [k, width], `mask` [k] and `scores` [k].

        A list gives each a leading axis. The metadata's `texts` has the paths in words.
        """
        asked = await with_labels(request)
        encoded = await batcher.knowledge(_listed(asked), bodies.still_there(request))
        encoded = encoded if isinstance(asked, list) else encoded.only()
        return Response(encoded.to_safetensors(), media_type=_BINARY)

    app.include_router(reading_routes(own_data, engine, batcher))
    app.include_router(changing_routes(own_data, batcher))
    return app


def _listed(asked: Request | list[Request]) -> list[Request]:
    return asked if isinstance(asked, list) else [asked]


def _replies(asked: Request | list[Request], results: Sequence[Retrieved | Answer]) -> Response:
    replies = [to_json(a.reply(r.to_json())) for a, r in zip(_listed(asked), results, strict=True)]
    body = b"[%b]" % b",".join(replies) if isinstance(asked, list) else replies[0]
    return Response(body, media_type="application/json")
