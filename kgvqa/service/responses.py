"""What callers get back, for the OpenAPI document. It is derived from the result types."""

from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, create_model

from ingest.detections import DetectedObject
from kg.info import GraphInfo
from kg.paths import GraphPath
from kgvqa.answering.answer import Answer, Guess, Subject, WordWeight
from retrieval.retriever import Retrieved

_ID = {"id": (str | int | None, None)}
_NAMES: dict[Any, str] = {GraphPath: "Path", Retrieved: "Paths", WordWeight: "Word"}
# Where `to_json` differs from a type's fields. None stands for a field that it leaves out.
_CHANGES: dict[Any, dict[str, Any]] = {
    GraphPath: {"text": str},
    Retrieved: _ID,
    Answer: _ID | {"gates": None},
}


@cache
def described(kind: Any) -> Any:
    """The same type, with each named tuple as the JSON object that it becomes."""
    if hasattr(kind, "_fields"):
        hints, defaults = get_type_hints(kind).items(), kind._field_defaults
        fields: dict[str, Any] = {
            name: (described(hint), defaults.get(name, ...)) for name, hint in hints
        }
        fields |= _CHANGES.get(kind, {})
        kept = {name: each for name, each in fields.items() if each is not None}
        return create_model(_NAMES.get(kind, kind.__name__), __doc__=kind.__doc__, **kept)
    origin, parts = get_origin(kind), tuple(map(described, get_args(kind)))
    return origin[parts] if origin else kind


class Photo(BaseModel):
    preview: Annotated[str, Field(description="A data URL.")]
    width: int
    height: int
    objects: list[DetectedObject]
    subject: described(Subject | None)  # type: ignore[valid-type]
    confidence: Annotated[float, Field(description="That the subject is named rightly.")]
    runners_up: described(list[Guess])  # type: ignore[valid-type]


class TableSize(BaseModel):
    file: str
    facts: int


class TableList(BaseModel):
    tables: list[TableSize]
    editable: Annotated[bool, Field(description="Whether the service was started with --edit.")]


class TableCell(BaseModel):
    column: str
    text: str


class TableRow(BaseModel):
    file: str
    sheet: str
    row: int | None
    cells: list[TableCell]


class ListedThing(BaseModel):
    name: str
    facts: int
    examples: int
    summary: Annotated[list[str], Field(description="Its first few values.")]


class ThingList(BaseModel):
    things: list[ListedThing]
    more: Annotated[int, Field(description="How many follow these.")]


class ExampleName(BaseModel):
    thing: str
    file: str


class ThingDetails(BaseModel):
    name: str
    tables: list[TableRow]
    examples: list[ExampleName]


class Health(BaseModel):
    status: Literal["ok", "no graph"]
    store: str
    graph: GraphInfo | None


class Fault(BaseModel):
    detail: str
