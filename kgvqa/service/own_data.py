"""The operations on the user's tables, things and example photos."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Annotated

import fastapi
from fastapi.responses import Response

from kg.info import GraphInfo
from kg.store import GraphStore
from kgvqa.answering.suggestions import suggestions
from kgvqa.engine import Engine
from kgvqa.graph import uploads
from kgvqa.graph.browsing import OwnThings, TypedFacts
from kgvqa.graph.facts import Report, listed_name, remove_table
from kgvqa.service import bodies, responses
from kgvqa.service.batching import Batcher
from kgvqa.vision import examples

MAX_LISTED_THINGS = 1000

Text = Annotated[str, fastapi.Query(max_length=2000)]
Number = Annotated[int, fastapi.Query(ge=0, lt=2**31)]


class OwnData:
    """It reads the store again only after a change, whoever has made it."""

    def __init__(self, store: GraphStore, may_edit: bool) -> None:
        self.store, self.may_edit = store, may_edit
        self._newest: tuple[GraphInfo | None, str | None, OwnThings] | None = None
        self._lock = threading.Lock()

    def things(self) -> OwnThings:
        with self._lock:
            graph, version, old = self.store.info(), self.store.examples.version(), self._newest
            if old and old[:2] == (graph, version):
                return old[2]
            facts = old[2].facts if old and old[0] == graph else TypedFacts(self.store.own_facts())
            self._newest = graph, version, OwnThings(facts, self.store.examples.all())
            return self._newest[2]


def _found[T](result: T | None, what: str) -> T:
    if not result:
        raise fastapi.HTTPException(404, f"There is no such {what}. It may have been removed.")
    return result


def reading_routes(own: OwnData, engine: Engine, batcher: Batcher) -> fastapi.APIRouter:
    router = fastapi.APIRouter(tags=["your things"])

    @router.get("/tables", response_model=responses.TableList)
    def list_tables() -> Report:
        """The tables that are loaded."""
        files = graph.files if (graph := own.store.info()) else {}
        tables = [{"file": name, "facts": count} for name, count in files.items()]
        return {"tables": tables, "editable": own.may_edit}

    @router.get("/tables/row", response_model=responses.TableRow)
    def table_row(file: Text, row: Number, sheet: Text = "") -> Report:
        """The row that an edge cites."""
        return _found(own.things().facts.row(file, sheet, row), "row")

    @router.get("/things", response_model=responses.ThingList)
    def search_things(
        search: Annotated[str, fastapi.Query(max_length=200)] = "",
        offset: Number = 0,
        limit: Annotated[int, fastapi.Query(ge=1, le=MAX_LISTED_THINGS)] = 50,
    ) -> Report:
        """The things that have each word of `search` in their name or their facts."""
        return own.things().search(search, offset, limit)

    @router.get("/thing", response_model=responses.ThingDetails)
    def describe_thing(name: Text) -> Report:
        """A thing's facts and its example photos."""
        return _found(own.things().named(name), "thing")

    @router.get("/suggestions")
    async def suggest_questions(name: Text, request: fastapi.Request) -> list[str]:
        """A few questions about "this" that a thing's facts answer."""
        facts = (await batcher.tables.run(own.things, bodies.still_there(request))).facts
        stored = facts.stored(facts.keys_for([name], by_class=True)[0])
        return await batcher.run(partial(suggestions, name, stored, engine.ask_batch))

    @router.get("/examples")
    def list_examples() -> Report:
        """As `kgvqa examples list`."""
        return examples.list_examples(own.store)

    @router.get("/examples/photo", response_class=Response, responses=bodies.binary("image/jpeg"))
    def example_photo(thing: Text, file: Text) -> Response:
        """An example's thumbnail. `thing` is as it is listed, or as an answer names it."""
        known = engine.images.recogniser()
        named = [x._replace(thing=known.name_of(x.thing)) for x in known.examples if x.file == file]
        keys = [x.key for x in examples.of_thing(named, known.name_of(thing))]
        jpeg = _found(next(iter(own.store.examples.thumbnails(keys[:1]).values()), None), "photo")
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})

    return router


def changing_routes(own: OwnData, batcher: Batcher) -> fastapi.APIRouter:
    def require_edit() -> None:
        if not own.may_edit:
            detail = "Nothing can be changed here. Start the service with `kgvqa serve --edit`."
            raise fastapi.HTTPException(403, detail)

    router = fastapi.APIRouter(tags=["with --edit"], dependencies=[fastapi.Depends(require_edit)])
    takes_a_table = bodies.upload_openapi("table", bodies.TableForm)

    async def with_table(
        request: fastapi.Request, work: Callable[[uploads.UploadedTable, str | None], Report]
    ) -> Report:
        upload, form = await bodies.read_upload(request, "table", bodies.TableForm)
        return await batcher.tables.run(
            lambda: work(uploads.read_upload(*upload, form.key), form.name),
            bodies.still_there(request),
        )

    @router.post("/tables/preview", openapi_extra=takes_a_table)
    async def preview_table(request: fastapi.Request) -> Report:
        """How a table would be read, and which one it seems to replace. Nothing is stored."""
        return await with_table(request, lambda table, _: uploads.preview(own.store, table))

    @router.post("/tables", openapi_extra=takes_a_table)
    async def load_table(request: fastapi.Request) -> Report:
        """As `kgvqa ingest facts`. To replace a table, give its `name`."""
        return await with_table(request, partial(uploads.store_upload, own.store))

    @router.delete("/tables")
    async def delete_table(file: Text, request: fastapi.Request) -> Report:
        """As `kgvqa facts remove`, by the name that is listed."""
        work = partial(remove_table, own.store, partial(listed_name, file))
        return await batcher.tables.run(work, bodies.still_there(request))

    @router.post("/examples", openapi_extra=bodies.upload_openapi("image", bodies.ExampleForm))
    async def add_example(request: fastapi.Request) -> Report:
        """Makes a photo, or a box of it, an example of a thing. That also corrects its subject."""
        upload, form = await bodies.read_upload(request, "image", bodies.ExampleForm)

        def add() -> Report:
            thing = own.things().name_for_examples(form.thing)
            return examples.add_upload(own.store, thing, *upload, form.box)

        return await batcher.photos.run(add, bodies.still_there(request))

    @router.delete("/examples")
    def delete_examples(
        thing: Text, file: Annotated[str | None, fastapi.Query(max_length=2000)] = None
    ) -> Report:
        """Removes a thing's example photos, or only the one called `file`."""
        found = examples.of_thing(own.store.examples.all(), thing, file)
        return examples.remove(own.store, _found(found, "example"))

    return router
