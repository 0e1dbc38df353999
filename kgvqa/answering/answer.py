"""What `ask` returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ingest.detections import Box
from kg.paths import GraphPath
from kgvqa.context.samples import Seen

Gates = list[list[list[float]]]


class Guess(NamedTuple):
    answer: str
    confidence: float


class WordWeight(NamedTuple):
    word: str
    weight: float


class Step(NamedTuple):
    """One step of a state machine."""

    words: list[WordWeight]
    """The question's words, with the attention on each."""
    objects: list[float]
    """The probability on each of the answer's objects, after the step."""

    def to_json(self) -> dict[str, Any]:
        return {"words": [word._asdict() for word in self.words], "objects": self.objects}


class Subject(NamedTuple):
    """What the question was taken to be about."""

    name: str
    box: Box | None = None
    example: str | None = None
    """The example photo that it is most like, if it is known by those."""

    def to_json(self) -> dict[str, Any]:
        cited = {"example": self.example} if self.example else {}
        return {"name": self.name, "box": self.box and list(self.box), **cited}


class TableQuery(NamedTuple):
    """How a question was read."""

    text: str
    cypher: str
    """The statements that ran, one on each line."""
    parameters: list[dict[str, str]]
    """Those of each statement."""


class Answer(NamedTuple):
    """`answer` is None where it is not known, and `reason` then says why."""

    answer: str | None
    confidence: float
    paths: list[GraphPath]
    runners_up: list[Guess]
    question_entities: list[str]
    image_entities: list[str]
    objects: list[Seen]
    gates: Gates | None
    """With a run: in each of SUPER's iterations, the gate from each module to each."""
    traversal: list[Step] | None = None
    answers: Sequence[str] = ()
    """Every value of the answer. `answer` joins them."""
    source: str | None = None
    """One of facts (the user's), conceptnet and picture."""
    subject: Subject | None = None
    reason: str | None = None
    query: TableQuery | None = None

    def to_json(self) -> dict[str, Any]:
        steps = self.traversal
        return {name: value for name, value in self._asdict().items() if name != "gates"} | {
            "answers": list(self.answers),
            "subject": self.subject and self.subject.to_json(),
            "query": self.query and self.query._asdict(),
            "objects": [each.to_json() for each in self.objects],
            "paths": [path.to_json() for path in self.paths],
            "runners_up": [guess._asdict() for guess in self.runners_up],
            "traversal": None if steps is None else [step.to_json() for step in steps],
        }
