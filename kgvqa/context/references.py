"""How a question picks out a thing in a photo: by "this", or by "the red one on the left"."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kgvqa.vision.colours import COLOURS
from retrieval.intent import QuestionIntent
from retrieval.lemmas import lemma
from retrieval.queries.grammar import Syntax
from retrieval.queries.words import AUXILIARIES, PREPOSITIONS, is_content, is_participle

ANY_THING = frozenset("one thing object item product".split())
POSITIONS = {
    **dict.fromkeys(("left", "leftmost"), (0, 0.0)),
    **dict.fromkeys(("right", "rightmost"), (0, 1.0)),
    **dict.fromkeys(("top", "upper"), (1, 0.0)),
    **dict.fromkeys(("bottom", "lower"), (1, 1.0)),
    **dict.fromkeys(("middle", "centre", "center"), (0, 0.5)),
}
"""An axis, and the place on it."""

_PICTURE = r"(the|this) (image|picture|photo|photograph|pic)"
_POSITION = rf"(far )?({'|'.join(POSITIONS)})"
_WHERE = re.compile(
    rf"((on|in|at|to) the {_POSITION}( {_POSITION})?( hand)?( side| corner)?"
    rf"( of {_PICTURE}|(?! of\b))"
    rf"|(in|on) {_PICTURE}|here)\b"
)
_LOCATIVES = frozenset(
    "in on at under behind beside near above below to by with from inside".split()
)
_NAME_QUESTIONS = (
    r"(what|which) ((kind|type|sort|variety|species|breed|model) of )?(?P<noun>\w+ )?(is|are) "
    r"(the names? of )?(this|that|it|these|those|they)( called| here| exactly)?",
    r"what (this|it) is|what am i (looking at|holding)|what do you call (this|it)|what is its name",
    r"(identify|name|recogni[sz]e) (this|it|these)",
    r"(what|which) (of (my|our) )?(?P<plural>product|item|thing)s (are|do you see|can you see)"
    rf"( there| shown| visible)?( here| in {_PICTURE})?",
)
_IDENTIFIES = re.compile(rf"\b({'|'.join(_NAME_QUESTIONS)})( please)?[ ?.!]*$")


class Reference(NamedTuple):
    span: range
    words: list[str]
    """Those that name it. With none, it is any thing."""
    colour: str | None
    positions: list[str]
    points: bool
    """It starts with "this" or "it", and so means something even if its words fit nothing."""

    @property
    def is_described(self) -> bool:
        return bool(self.colour or self.positions)


class Identification(NamedTuple):
    """ "What is this?", or with a `noun`, "Which apple is this?"."""

    noun: str
    wants_all: bool


def identification(question: str) -> Identification | None:
    if not (match := _IDENTIFIES.search(question)):
        return None
    noun = lemma((match["noun"] or "").strip())
    wants_all = bool(match["plural"] or re.search(r"\b(these|those|they)\b", match[0]))
    return Identification("" if noun in ANY_THING else noun, wants_all)


def offered_names(syntax: Syntax) -> list[str]:
    """Those of "Is this a lemon or a lime?". "Is it orange?" has none."""
    match = re.fullmatch(r"is (?:this|that|it) (.+?)[ ?.!]*", " ".join(syntax.words))
    if not match or not COLOURS.keys().isdisjoint(names := match[1].split(" or ")):
        return []
    return [re.sub(r"^(an?|the|my|our) ", "", name) for name in names]


def searches(syntax: Syntax) -> bool:
    """Whether the answer may be any of the things seen, or the whole scene."""
    text = " ".join(syntax.words)
    intent = QuestionIntent.of(text)
    is_choice = syntax.has(
        "of these", "of them", "of those", "which one", "what in the", "what in this"
    )
    is_choice &= syntax.has("which") or not syntax.has("one of these", "one of those")
    is_choice |= syntax.word(0) == "which" and syntax.word(2) == "in" and syntax.names_the_picture
    is_open = intent.compares and (syntax.asks_for_a_thing or syntax.has("which is"))
    return is_choice or (is_open and syntax.pointer is None) or syntax.names_the_surroundings


def is_about_several(syntax: Syntax) -> bool:
    """ "One of these" is any one."""
    pointer = -1 if syntax.pointer is None else syntax.pointer
    is_plural = syntax.word(pointer) in ("these", "those", "them", "they") or syntax.has("both")
    return is_plural and not syntax.says(pointer - 2, "one of")


def references(syntax: Syntax) -> Iterator[Reference]:
    """Each that it may hold, the pointer's first and the longer before the shorter."""
    pointer = syntax.pointer
    if pointer is not None and syntax.word(pointer) in ("this", "that", "these", "those"):
        yield from _starting_at(syntax, pointer, points=True)
    for n, word in enumerate(syntax.words):
        is_aside = syntax.word(n - 1) in (*_LOCATIVES, "than") or syntax.word(n - 2) == "to"
        if word == "the" and not is_aside:
            yield from _starting_at(syntax, n, points=False)
    if pointer is not None and syntax.word(pointer) in ("it", "its"):
        yield Reference(range(0), [], None, [], True)


def _starting_at(syntax: Syntax, start: int, points: bool) -> Iterator[Reference]:
    is_sorted = (
        syntax.word(start + 1) in ("type", "kind", "sort") and syntax.word(start + 2) == "of"
    )
    first = end = start + (3 if points and is_sorted else 1)
    while _is_nominal(syntax.word(end)):
        end += 1
    # One last word may be the predicate: "What does the milk cost?", "Is the milk organic?".
    is_copula = syntax.word(start - 1) in ("is", "are") and start > 1
    is_verb = syntax.word(end - 1).endswith("ing") or syntax.word(end) in PREPOSITIONS
    has_predicate = syntax.word(start - 1) in AUXILIARIES and (is_verb or not is_copula)
    for stop in range(end, first - 1, -1) if points else range(end, end - 1 - has_predicate, -1):
        words = syntax.words[first:stop]
        colour = next((word for word in words[:-1] if word in COLOURS), None)
        positions = [word for word in words[:-1] if word in POSITIONS]
        named = [lemma(x) for x in words if x not in (colour, "hand", *positions, *ANY_THING)]
        where = _WHERE.match(" ".join(syntax.words[stop:]))
        after = where[0].split() if where else []
        positions += [word for word in after if word in POSITIONS]
        if points or (words and syntax.word(stop + len(after)) != "of"):
            yield Reference(range(start, stop + len(after)), named, colour, positions, points)


def _is_nominal(word: str) -> bool:
    return word in ANY_THING or word in POSITIONS or (is_content(word) and not is_participle(word))


def bare_position(syntax: Syntax) -> Reference | None:
    """That of "What is on the left?"."""
    where = _WHERE.match(" ".join(syntax.words[2:])) if syntax.says(0, "what is") else None
    words = where[0].split() if where else []
    positions = [word for word in words if word in POSITIONS]
    return Reference(range(2, 2 + len(words)), [], None, positions, False) if positions else None


def pointed(syntax: Syntax, reference: Reference) -> str:
    """The question with "this" in its place."""
    if not reference.span:
        return " ".join(syntax.typed)
    before, after = syntax.typed[: reference.span.start], syntax.typed[reference.span.stop :]
    return re.sub(r" ('s|[?,.!])", r"\1", " ".join([*before, "this", *after]))


def any_such(syntax: Syntax) -> list[str]:
    """The "guitar" of "What is a guitar made of?", as each phrase that it may be."""
    if syntax.pointer is not None or not QuestionIntent.of(" ".join(syntax.words)).asks_about:
        return []
    starts = (
        n
        for n, x in enumerate(syntax.words)
        if x in ("a", "an") and syntax.word(n - 1) in AUXILIARIES
    )
    return [" ".join(x.words) for n in islice(starts, 1) for x in _starting_at(syntax, n, False)]
