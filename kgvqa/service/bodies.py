"""What callers send, as JSON or as a form."""

from codecs import BOM_UTF8
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import fastapi
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from ingest.files import first_fault
from kg.errors import KgvqaError
from kgvqa.requests import (
    MAX_LABEL_CHARACTERS,
    Corners,
    Labels,
    PathCount,
    QuestionText,
    Request,
    checked,
)
from kgvqa.service.batching import Check

MAX_JSON_BYTES = 8 * 2**20
MAX_FORM_BYTES = 64 * 2**20
MAX_BATCH_QUESTIONS = 10_000
MAX_BATCH_PATHS = 100_000
_MAX_FORM_FIELDS = 210

_FORMS = ("multipart/form-data", "application/x-www-form-urlencoded")
_LAYOUT = (
    'Send {"question", "labels", "k"} or a list of them as application/json, '
    "or a form with question and an image upload."
)
_UPLOADS_ONLY = "{} must be a file uploaded in a multipart form, not a path or a URL"
_TOO_LARGE = {
    "image": "The photo is over {} MiB. Scale it down.",
    "table": "The table is over {} MiB. Split it, or load it with `kgvqa ingest facts`.",
    "json": "The body is over {} MiB. Split the batch.",
}


class QuestionBody(BaseModel):
    model_config = ConfigDict(extra="forbid", title="Question")

    question: Annotated[QuestionText, Field(examples=["What is this used for?"])]
    labels: Annotated[
        Labels | None, Field(examples=[["umbrella", "person"]], description="Optional for /ask.")
    ] = None
    only_facts: Annotated[bool, Field(description="For /ask: only your tables answer.")] = False
    k: Annotated[PathCount | None, Field(description="By default 10, or 5 for /ask.")] = None
    id: Annotated[str | int | None, Field(description="Repeated in the answer.")] = None

    @model_validator(mode="before")
    @classmethod
    def _names_no_picture(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and "image" in fields:
            raise ValueError(_UPLOADS_ONLY.format("image"))
        return fields


_FILE = {"type": "string", "format": "binary"}
_BOX = {"type": "string", "description": "x1,y1,x2,y2 around the thing that is meant."}
_ONE = TypeAdapter(QuestionBody)
_BATCH = TypeAdapter(
    Annotated[list[QuestionBody], Field(max_length=MAX_BATCH_QUESTIONS, fail_fast=True)]
)


def openapi() -> dict[str, Any]:
    """FastAPI describes one kind of body for each operation, and ours take two."""
    one = QuestionBody.model_json_schema()
    batch = {"type": "array", "items": one, "maxItems": MAX_BATCH_QUESTIONS}
    fields = {name: one["properties"][name] for name in ("question", "k", "only_facts")}
    form = {
        "type": "object",
        "properties": fields | {"image": _FILE, "box": _BOX},
        "required": ["question", "image"],
    }
    content = {"application/json": {"schema": {"oneOf": [one, batch]}}, _FORMS[0]: {"schema": form}}
    return {"requestBody": {"required": True, "content": content}}


def binary(media_type: str) -> dict[int | str, dict[str, Any]]:
    """For the docs of an operation that answers with a file."""
    return {200: {"content": {media_type: {"schema": _FILE}}}}


class PhotoForm(BaseModel):
    box: Annotated[Corners | None, WithJsonSchema(_BOX)] = None


class ExampleForm(PhotoForm):
    model_config = ConfigDict(extra="forbid")

    thing: Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS, description="What it shows.")]


class TableForm(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: Annotated[str | None, Field(description="The column that names each row's thing.")] = None
    name: Annotated[str | None, Field(description="It replaces the table of this name.")] = None


class Upload(NamedTuple):
    content: bytes
    name: str


def upload_openapi(file: str, fields: type[BaseModel]) -> dict[str, Any]:
    form = fields.model_json_schema()
    form["properties"][file], form["required"] = _FILE, [file, *form.get("required", ())]
    return {"requestBody": {"required": True, "content": {_FORMS[0]: {"schema": form}}}}


async def read_upload[T: BaseModel](
    request: fastapi.Request, file: str, fields: type[T]
) -> tuple[Upload, T]:
    """The form's file of that name, and its other fields."""
    limited = _limited(request, MAX_FORM_BYTES, _TOO_LARGE[file])
    async with limited.form(max_files=1, max_fields=_MAX_FORM_FIELDS) as form:
        if not isinstance(upload := form.get(file), UploadFile):
            raise KgvqaError(f"{_UPLOADS_ONLY.format(file)}.")
        try:
            given = fields.model_validate({k: v for k, v in form.items() if k != file and v != ""})
        except ValidationError as error:
            raise KgvqaError(f"{first_fault(error)[:300]}.") from error
        return Upload(await upload.read(), upload.filename or ""), given


async def read(request: fastapi.Request, k: int) -> Request | list[Request]:
    """Each request that is returned has its own `k`, or else this one."""
    if request.headers.get("content-type", "").lower().startswith(_FORMS):
        return await _from_form(_limited(request, MAX_FORM_BYTES, _TOO_LARGE["image"]), k)
    return _from_json(await _limited(request, MAX_JSON_BYTES, _TOO_LARGE["json"]).body(), k)


def still_there(request: fastapi.Request) -> Check:
    async def check() -> None:
        if await request.is_disconnected():
            raise ClientDisconnect

    return check


def _limited(request: fastapi.Request, limit: int, refusal: str) -> fastapi.Request:
    """Starlette's own limit would not tell the caller what it is."""
    detail = refusal.format(limit >> 20)
    if int(request.headers.get("content-length", 0)) > limit:
        raise fastapi.HTTPException(413, detail)
    received = 0

    async def receive() -> Any:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise fastapi.HTTPException(413, detail)
        return message

    return fastapi.Request(request.scope, receive)


def _from_json(body: bytes, k: int) -> Request | list[Request]:
    def request(question: QuestionBody) -> Request:
        return checked(dict(question) | {"k": question.k or k})

    body = body.removeprefix(BOM_UTF8).lstrip()
    if not body.startswith(b"["):
        return request(_parsed(_ONE, body))
    batch = list(map(request, _parsed(_BATCH, body)))
    _require_room(batch)
    return batch


def _parsed[T](adapter: TypeAdapter[T], body: bytes) -> T:
    try:
        return adapter.validate_json(body)
    except ValidationError as error:
        raise KgvqaError(f"{first_fault(error)[:300]}. {_LAYOUT}") from error


def _require_room(batch: Sequence[Request]) -> None:
    if len(batch) * max((request.k or 0 for request in batch), default=0) > MAX_BATCH_PATHS:
        raise KgvqaError(
            f"The number of questions times the largest k is over {MAX_BATCH_PATHS:,}. "
            "Split the batch."
        )


async def _from_form(request: fastapi.Request, k: int) -> Request:
    async with request.form(max_files=1, max_fields=_MAX_FORM_FIELDS) as form:
        if "question" not in form or form.keys() - Request.model_fields.keys():
            raise KgvqaError(f"A form has question, labels or image, box and k. {_LAYOUT}")
        # A browser sends the fields that were left empty, too.
        fields: dict[str, Any] = {name: value for name, value in form.multi_items() if value != ""}
        for name, value in fields.items():
            if isinstance(value, UploadFile) != (name == "image"):
                raise KgvqaError(
                    f"{_UPLOADS_ONLY.format('image')}, and nothing else may be a file."
                )
        if len(form.getlist("labels")) > 1:
            fields["labels"] = form.getlist("labels")
        if (upload := fields.pop("image", None)) and (upload.filename or upload.size):
            fields["image"] = await upload.read()
    return checked({"k": k} | fields)
