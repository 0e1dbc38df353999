"""What the wording of a question says about the kind of answer that it wants."""

import re
from typing import NamedTuple, Self

_AUXILIARY = "is|are|was|were|can|could|do|does|did|would|will|might|should"
_SUBJECT = "this|that|these|those|it|they|he|she|the|an?"
_WHAT_OBJECT = r"\bwhat\s+(\w+\s+)?(objects?|things?|items?)\b"
_CHOOSES = re.compile(rf"\b(which|who)\b|{_WHAT_OBJECT}")
_COMPARES = re.compile(
    rf"""\bwhich\b(?!.*\b(this|it)\b(?!\s+(image|picture|photo|photograph|pic)\b))
    | \bwhich\s+(one|objects?|things?|items?)\b | {_WHAT_OBJECT}""",
    re.VERBOSE,
)
_NAMES_A_CLASS = re.compile(rf"\bwhat\s+(?!({_AUXILIARY})\b)")
_POINTS = re.compile(
    r"\b(this|these|those|it|they|he|she)\b(?!\s+(image|picture|photo|photograph|pic)\b)"
)
# "What does it eat?", "Where are cups kept?", "What is this made of?", but not "What is this?"
_ASKS_ABOUT = re.compile(
    rf"""^\W*(what\s+(can|could|do|does|did|would|will|might)\s+({_SUBJECT})\b
    | (where|why)\b
    | what\s+(kind|type|sort|category|class)\b(\s+of\s+\w+)?\s+(is|does)\s+an?\b
    | what(\s+is|\s+are|'s)\s+(?!.*\b(that|which)\s+(is|are|can|you)\b).*
        \b(for|made(\s+out)?\s+(of|from)|capable\s+of|part\s+of|used\s+to\s+do)\W*$)""",
    re.VERBOSE,
)
_RELATION_WORDS = {
    "usedfor": r"use[ds]?|purpose|function|(it|this|that|these|they) for\W*$"
    r"|^what is an? \w+( \w+)?(?<!known)(?<!famous) for\W*$",
    "capableof": r"capable|able|do\W*$|can(?!\s+(be|you|i|we|one)\b)",
    "atlocation": r"where|found|find|located|lives?|kept",
    "isa": r"kind|type|sort|category|class",
    "partof": r"parts?|ha(s|ve)|contains?",
    "madeof": r"made|material",
    "hasproperty": r"property|colou?r|tastes?|feels?|shape",
    "createdby": r"created?|produced?",
    "desires": r"wants?|likes?|desires?|eats?",
    "causes": r"causes?|effect|happens?",
    "relatedto": r"related?|similar|associated",
}
_RELATIONS = {name: re.compile(rf"\b({words})(\b|$)") for name, words in _RELATION_WORDS.items()}


def _plain(question: str) -> str:
    return " ".join(question.lower().replace("’", "'").split())


def relations_asked_for(question: str) -> frozenset[str]:
    """The relations that would answer a question about a thing; none for any other question."""
    return (
        QuestionIntent.of(question).relations
        if _ASKS_ABOUT.search(_plain(question))
        else frozenset()
    )


class QuestionIntent(NamedTuple):
    chooses: bool
    names_a_class: bool
    points: bool
    asks_about: bool
    """It takes a thing in the picture as given, and wants a fact about that."""
    compares: bool
    """It wants one of the things in the picture."""
    relations: frozenset[str]

    @classmethod
    def of(cls, question: str) -> Self:
        text = _plain(question)
        chooses, names_a_class, points, asks_about, compares = (
            bool(pattern.search(text))
            for pattern in (_CHOOSES, _NAMES_A_CLASS, _POINTS, _ASKS_ABOUT, _COMPARES)
        )
        relations = frozenset(name for name, pattern in _RELATIONS.items() if pattern.search(text))
        return cls(chooses, names_a_class, points, asks_about, compares, relations)
