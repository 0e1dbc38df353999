"""Questions as users bring them, with a photo or with labels."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ingest.files import first_fault, read_json_lines
from kg.errors import KgvqaError
from kgvqa import pretrained, vision
from kgvqa.workspace import Workspace
from retrieval.retriever import Query, Retrieved, Retriever

MAX_QUESTION_CHARACTERS = 1000
MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 200

_BATCH_LAYOUT = 'lines of {"question", "labels" or "image", optional "id"}'


def _listed(labels: object) -> object:
    if isinstance(labels, str):
        return [label for label in labels.replace(";", ",").split(",") if label.strip()]
    return labels


class Request(BaseModel):
    question: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_QUESTION_CHARACTERS),
    ]
    labels: Annotated[
        list[Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS)]] | None,
        Field(max_length=MAX_LABELS),
        BeforeValidator(_listed),
    ] = None
    image: Path | None = None
    id: Any = None

    @model_validator(mode="after")
    def _has_one_picture(self) -> Self:
        if (self.labels is None) == (self.image is None):
            raise ValueError("give either labels or an image")
        return self


def one_request(question: str, labels: str | None, image: Path | None) -> Request:
    try:
        return Request.model_validate({"question": question, "labels": labels, "image": image})
    except ValidationError as error:
        raise KgvqaError(f"--{first_fault(error)}.") from error


def read_requests(path: Path) -> list[Request]:
    """A relative image path is looked for beside the file, and then in the working folder."""
    requests = list(read_json_lines(path, Request, _BATCH_LAYOUT))
    for request in requests:
        if request.image and (path.parent / request.image).exists():
            request.image = path.parent / request.image
    return requests


def find_paths(
    workspace: Workspace, requests: Sequence[Request], count: int | None
) -> Iterator[Retrieved]:
    """Each request's best `count` paths, or with None, every walk."""
    with closing(workspace.graph_store.open()) as graph:
        seen = iter(vision.detect([request.image for request in requests if request.image]))
        queries = [
            Query(
                request.question,
                next(seen).detections.confident_labels()
                if request.labels is None
                else tuple(request.labels),
            )
            for request in requests
        ]
        retriever = Retriever(graph, pretrained.text_encoder(pretrained.text_model_name()))
        yield from retriever.top_paths(queries, count) if count else retriever.all_paths(queries)
