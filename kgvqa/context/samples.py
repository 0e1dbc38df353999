"""A question about a picture, and what the pipeline's stages find out about it."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ingest.detections import Box, DetectedObject, Picture
from ingest.photos import Photo
from kgvqa.scenes.graphs import Scene
from retrieval.evidence import Appearance, Evidence, Findings
from retrieval.retriever import ImageEntities, Retrieved

if TYPE_CHECKING:
    from kgvqa.context.focus import Focus
    from retrieval.queries.reader import Proposal


class Sample(NamedTuple):
    question: str
    picture: Picture
    picture_id: Hashable
    """Equal for the questions about one picture."""
    photo: Photo | None = None
    """The file or its bytes, for an answerer that looks at the pixels itself."""
    choices: Sequence[str] = ()
    has_picture: bool = True
    only_facts: bool = False
    """Only the user's tables may answer it."""
    focus: Focus | None = None
    """For a question about a photo."""
    box: Box | None = None
    """What the user has marked, in shares of the photo's sides."""


class Seen(NamedTuple):
    label: str
    score: float | None
    box: Box | None
    """x1, y1, x2 and y2 in pixels of the upright photo. A tag has none."""
    concepts: list[str]

    @classmethod
    def of(cls, found: DetectedObject, concepts: list[str]) -> Self:
        return cls(found.label, found.score, found.box, concepts)

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"box": self.box and list(self.box)}


class Subjects(NamedTuple):
    """What a question about a picture could be about."""

    entities: ImageEntities
    seen: dict[str, Appearance]
    captions: dict[str, list[str]]
    """Those that mention each of `seen`."""


class Context(NamedTuple):
    """Each stage fills in the fields that its answerer uses."""

    sample: Sample
    objects: Sequence[Seen] = ()
    subjects: Subjects | None = None
    scene: Scene | None = None
    retrieved: Retrieved = Retrieved([], [], [])
    findings: Findings | None = None
    evidence: Evidence | None = None
    proposal: Proposal | None = None
    """The ways to read the question as a query over the user's tables."""
    has_nothing: bool = False
    """Candidates were looked for, and there are none."""


def distinct_pictures(samples: Iterable[Sample]) -> dict[Hashable, Picture]:
    return {sample.picture_id: sample.picture for sample in samples}


def with_pictures(samples: Sequence[Sample], change: Callable[[Picture], Picture]) -> list[Sample]:
    changed = {key: change(picture) for key, picture in distinct_pictures(samples).items()}
    return [sample._replace(picture=changed[sample.picture_id]) for sample in samples]
