"""What sort of answer a question about a photo wants, which decides whose word counts most."""

import re
from typing import NamedTuple, Self

from kgvqa.context.references import searches
from kgvqa.context.samples import Sample
from retrieval.intent import QuestionIntent
from retrieval.queries.grammar import parse

_NAME = re.compile(
    r"\b(kind|type|sort|breed|species|name|called|variety|known as|term)\b"
    r"|^(what|which|who)( \w+){0,3} (is|are) "
    r"(this|that|these|those|it|they|shown|pictured|seen|depicted|being|in|on)\b"
    r"(?!.*\b(for|of|from|made|used|doing)\W*$)"
)
_READING = "say", "says", "written", "read", "printed", "word", "words", "text", "letters", "brand"


class QuestionKind(NamedTuple):
    chooses: bool
    """It wants one of the things in the photo: "Which object is used for cutting?"."""
    about: bool
    """It wants a fact about a thing, of the sort that a graph has: "What is this made of?"."""
    points: bool
    """It takes a thing as given, and wants something other than its name."""
    yes_or_no: bool
    alternatives: bool
    counts: bool
    colour: bool
    reads: bool
    explains: bool
    """It asks why, how or when."""

    @classmethod
    def of(cls, sample: Sample) -> Self:
        syntax, intent = parse(sample.question), QuestionIntent.of(sample.question)
        is_open = syntax.names_the_picture or searches(syntax)
        chooses = syntax.asks_for_a_thing or (intent.compares and is_open)
        has_subject = syntax.pointer is not None or bool(sample.focus and sample.focus.subject)
        return cls(
            chooses=chooses,
            about=intent.asks_about and not chooses,
            points=has_subject and not (chooses or _NAME.search(" ".join(syntax.words))),
            yes_or_no=syntax.opening == "whether" and not syntax.has("or"),
            alternatives=syntax.has("or"),
            counts=syntax.opening == "how many",
            colour=syntax.has("colour", "colours", "color", "colors") and not chooses,
            reads=syntax.has(*_READING) and not chooses,
            explains=syntax.opening in ("how", "how much", "when") or syntax.has("why", "year"),
        )

    @property
    def is_for_looking(self) -> bool:
        """No general fact can say this of a particular photo."""
        return self.yes_or_no or self.counts or self.colour or self.reads
