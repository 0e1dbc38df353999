"""Questions as users bring them, with a photo or with labels."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    StrictBytes,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ingest.files import as_on_disk, first_fault, read_json_lines
from ingest.photos import photos_in
from kg.errors import KgvqaError

MAX_QUESTION_CHARACTERS = 1000
MAX_LABELS = 200
MAX_LABEL_CHARACTERS = 200
MAX_PATHS = 10_000
WHAT_IS_THIS = "What is this?"

_BATCH_LAYOUT = 'lines or an array of {"question", "labels" or "image", optional "id" and "k"}'


def _listed(labels: object) -> object:
    if isinstance(labels, str):
        return [label for label in labels.replace(";", ",").split(",") if label.strip()]
    return labels


def _corners(box: object) -> object:
    corners = box.strip("[]() ").replace(",", " ").split() if isinstance(box, str) else box
    if isinstance(corners, Sized) and len(corners) != 4:
        raise ValueError("give four numbers, x1,y1,x2,y2, in pixels of the upright photo")
    return corners


QuestionText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_QUESTION_CHARACTERS)
]
Labels = Annotated[
    Sequence[Annotated[str, Field(max_length=MAX_LABEL_CHARACTERS)]],
    Field(max_length=MAX_LABELS),
    BeforeValidator(_listed),
]
Corners = Annotated[
    tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat], BeforeValidator(_corners)
]
PathCount = Annotated[int, Field(ge=1, le=MAX_PATHS)]


class Request(BaseModel):
    """A question, with the picture's `labels` or with an `image`: a file's path, or its bytes.

    An answer needs neither. With both, the labels stand in for the detector.
    """

    question: QuestionText
    labels: Labels | None = None
    image: Annotated[Path | StrictBytes, Field(union_mode="left_to_right")] | None = None
    k: PathCount | None = None
    """In place of the batch's."""
    id: Any = None
    only_facts: bool = False
    """Whether only the user's tables may answer."""
    box: Corners | None = None
    """Around the thing that is meant: x1, y1, x2 and y2 in pixels of the upright photo."""

    @property
    def has_picture(self) -> bool:
        return self.labels is not None or self.image is not None

    @property
    def has_one_picture(self) -> bool:
        return (self.labels is None) != (self.image is None)

    @property
    def is_detected(self) -> bool:
        """Whether what is in the picture has to be found in its pixels."""
        return self.labels is None and self.image is not None

    @model_validator(mode="after")
    def _has_a_photo_for_its_box(self) -> Self:
        if self.box and self.image is None:
            raise ValueError("box marks a part of a photo, so give an image with it")
        return self

    def reply(self, result: Mapping[str, Any]) -> dict[str, Any]:
        return {**result} if self.id is None else {"id": self.id, **result}


def checked(request: Request | Mapping[str, Any], prefix: str = "") -> Request:
    try:
        return Request.model_validate(request)
    except ValidationError as error:
        raise KgvqaError(f"{prefix}{first_fault(error)}.") from error


def require_pictures(requests: Iterable[Request]) -> None:
    if not all(request.has_one_picture for request in requests):
        raise KgvqaError("Paths lead to a picture, so give either labels or an image.")


def about_each_photo(request: Request, folder: Path) -> list[Request]:
    """The same question about each photo, with its name in the folder as the id."""
    if not (photos := photos_in(folder)):
        raise KgvqaError(
            f"{folder} holds no photo. Give a folder with JPEG, PNG, WebP or HEIC files."
        )
    return [
        request.model_copy(update={"image": photo, "id": photo.relative_to(folder).as_posix()})
        for photo in photos
    ]


def read_requests(path: Path) -> list[Request]:
    """A relative image path is looked for beside the file, and then in the working folder."""
    requests = list(read_json_lines(path, Request, _BATCH_LAYOUT))
    for request in requests:
        if isinstance(image := request.image, Path):
            request.image = as_on_disk(path.parent / image) or as_on_disk(image) or image
    return requests
