"""What a question's function words say: its form, its negation, its bounds and its comparison."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kg.quantities import CURRENCIES, Notation, quantity
from retrieval.lemmas import lemma
from retrieval.queries.words import (
    AUXILIARIES,
    NEGATIONS,
    POINTERS,
    QUESTION_WORDS,
    is_content,
    tokens_of,
)

OPENINGS = ("who", "where", "when", "how many", "how much", "how", "what", "whether", "none")

_POLITE = re.compile(
    r"(can|could|would|will|do) you (please )?"
    r"(tell|give|show|list|name|know|check|find|say|remind|look)\b"
)
_PICTURES = frozenset("image picture photo photograph pic scene".split())
_PLACES = "place room area location".split()
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_BOUNDS = {
    "at least": ">=",
    "at most": "<=",
    "up to": "<=",
    "no more than": "<=",
    "no less than": ">=",
    "since": ">=",
    "within": "<=",
    **dict.fromkeys(("over", "above", "after", "exceed", "exceeds", "beyond"), ">"),
    **dict.fromkeys(("under", "below", "before"), "<"),
}
_AFTER_BOUND = {
    "or more": ">=",
    "or later": ">=",
    "or less": "<=",
    "or fewer": "<=",
    "or earlier": "<=",
}
_LOW = frozenset(
    """cheap inexpensive affordable light short small little low few less least early first young
    slow near close thin slim narrow cold cool weak quiet soon shallow tiny bad minimum
    min""".split()
)
_HIGH = frozenset(
    """dear pricey costly heavy long tall big large high great more most late last old new recent
    fast quick far thick wide broad hot warm strong loud deep rich good maximum max top""".split()
)
_DEGREE_WORDS = frozenset("more most less least first last maximum minimum max min top".split())
_IRREGULAR = {"best": "good", "worst": "bad", "eldest": "old", "elder": "old", "furthest": "far"}


class Degree(NamedTuple):
    """ "Cheaper", "most recent" or "first"."""

    span: range
    adjective: str
    is_reversed: bool = False

    def wants_most(self, is_date: bool, is_duration: bool) -> bool:
        """The oldest has the greatest age and the least date. The fastest takes the least time."""
        is_high = self.adjective not in _LOW
        if self.adjective in ("old", "young", "new", "recent", "long", "senior"):
            is_high = (self.adjective in ("old", "long", "senior")) != is_date
        elif is_duration and self.adjective in ("fast", "quick", "slow"):
            is_high = not is_high
        return is_high != self.is_reversed


class Bound(NamedTuple):
    """ "Under 5 kg", or with a `degree` in place of the operator, "lighter than 5 kg"."""

    span: range
    amount: str
    operator: str = "="
    degree: Degree | None = None


class Syntax(NamedTuple):
    typed: list[str]
    words: list[str]
    """The same tokens in lower case."""
    opening: str
    """One of `OPENINGS`."""
    main: int
    """Where the clause that asks begins."""
    negation: int | None
    degree: Degree | None
    bounds: list[Bound]

    @property
    def pointer(self) -> int | None:
        """Where it says "this", "it" or the like."""
        places = [n for n, word in enumerate(self.words) if word in POINTERS]
        places = [n for n in places if self.word(n + 1) not in _PICTURES]
        # In "What do they make it from?", "they" is nobody.
        places = [n for n in places if self.words[n] != "they" or not self.has("it", "this")]
        places = places or [n for n in range(len(self.words)) if self.says(n, "that one")]
        return next((n for n in places if n >= self.main), places[0] if places else None)

    @property
    def may_count(self) -> bool:
        return self.opening == "how many" or self.has("number of", "count")

    @property
    def asks_of_all(self) -> bool:
        """As "Are these red?" does, and "Is any of these red?" does not."""
        is_plural = self.has("these", "those", "they", "both", "all")
        return is_plural and not self.has("any", "anything", "either", "one", "some", "there")

    @property
    def wants_others(self) -> bool:
        phrases = "what other", "which other", "any other", "many other"
        return self.has("else", "same", "others", "also", "share", "shares", *phrases)

    @property
    def asked_noun(self) -> str:
        """The "city" of "Which city is it in?"."""
        nouns = (
            self.word(n + 1) for n, x in enumerate(self.words) if x in ("which", "what", "many")
        )
        return next(filter(is_content, nouns), "")

    @property
    def names_the_picture(self) -> bool:
        return self.has(*(f"{word} {noun}" for word in ("this", "the") for noun in _PICTURES))

    @property
    def names_the_surroundings(self) -> bool:
        """As "this place" does, and "here" where nothing is pointed at."""
        if self.pointer is None:
            return self.has("here")
        return self.word(self.pointer) == "this" and self.word(self.pointer + 1) in _PLACES

    @property
    def asks_for_a_thing(self) -> bool:
        """As "Which object is made of wood?" does, and so not for a material."""
        is_asked = self.opening == "what" and self.asked_noun.removesuffix("s") in (
            "object",
            "thing",
        )
        return is_asked or self.has("what in the", "what in this")

    def says(self, position: int, phrase: str) -> bool:
        wanted = phrase.split()
        return position >= 0 and self.words[position : position + len(wanted)] == wanted

    def has(self, *phrases: str) -> bool:
        text = f" {' '.join(self.words)} "
        return any(f" {phrase} " in text for phrase in phrases)

    def word(self, position: int) -> str:
        return self.words[position] if 0 <= position < len(self.words) else ""


def parse(question: str) -> Syntax:
    typed = tokens_of(question)
    words = [token.lower() for token in typed]
    main = _main_clause(words)
    # "Isn't it heavy?" asks whether it is.
    start = main + 2 if words[main + 1 : main + 2] == ["not"] else 0
    syntax = Syntax(typed, words, _opening(words[main:]), main, None, None, [])
    syntax = syntax._replace(degree=_degree(syntax))
    bounds = list(_bounds(syntax))
    negations = (
        n
        for n in range(start, len(words))
        if _negates(syntax, n)
        and not syntax.says(n + 1, "sure")
        and not any(n in bound.span for bound in bounds)
    )
    return syntax._replace(negation=next(negations, None), bounds=bounds)


def _negates(syntax: Syntax, position: int) -> bool:
    word, before, after = (syntax.word(position + offset) for offset in (0, -1, 1))
    if word == "free":
        return after in ("of", "from") or is_content(before)
    return (
        word in NEGATIONS
        and before != "or"
        and (word != "no" or after.isalpha())
        and after != "mind"
    )


def _main_clause(words: Sequence[str]) -> int:
    """The last that opens as a question does."""
    starts = [0, *(n + 1 for n, word in enumerate(words[:-1]) if word in ".?!,;:")]
    asks = AUXILIARIES | QUESTION_WORDS
    first = next((n for n in starts if words and words[n] in asks), 0)
    return max((n for n in starts if n and words[n - 1] != "," and words[n] in asks), default=first)


def _opening(words: Sequence[str]) -> str:
    text = " ".join(words)
    if words and words[0] in AUXILIARIES and not (_POLITE.match(text) or "if so" in text):
        return "whether"
    if re.search(r"\bwhether\b|\b(tell me|know|check) if\b", text):
        return "whether"
    first = re.search(r"\b(how (many|much)\b|who|where|when\b|how\b|wh(at|ich|y))", text)
    if first is None:
        return "none"
    return first[0] if first[0] in OPENINGS else "what"


def _adjective(word: str) -> str | None:
    """ "Heavy" for "heavier" and "heaviest"."""
    if match := re.fullmatch(r"(\w+?)(er|est)", word):
        root = match[1]
        forms = root, f"{root}e", root[:-1], f"{root[:-1]}y", f"{root[:-1]}ey"
        if known := next((form for form in forms if form in _LOW or form in _HIGH), None):
            return known
        if match[2] == "est" and lemma(word) != word:
            return lemma(word)
    return _IRREGULAR.get(word)


def _degree(syntax: Syntax) -> Degree | None:
    for n, word in enumerate(syntax.words[syntax.main :], syntax.main):
        following = syntax.word(n + 1)
        if word in _DEGREE_WORDS and syntax.word(n - 1) not in ("at", "or", "no"):
            adjective = following.removesuffix("ly")
            if word in ("more", "most", "less", "least") and adjective in _LOW | _HIGH | {"senior"}:
                return Degree(range(n, n + 1), adjective, word in _LOW)
            return Degree(range(n, n + 1), word)
        if plain := _adjective(word):
            return Degree(range(n, n + 1), plain)
    return None


def _bounds(syntax: Syntax) -> Iterator[Bound]:
    words = syntax.words
    is_range = False
    for n, word in enumerate(words):
        is_spelled = word in _NUMBERS and syntax.word(n - 1) in ("than", "least", "most", *_BOUNDS)
        amount = str(_NUMBERS.index(word)) if is_spelled else syntax.typed[n]
        if (number := quantity(amount, Notation())) is None or syntax.word(n - 1) == "per":
            continue
        start, stop, operator, degree = n, n + 1, "=", None
        if syntax.word(n - 1) in CURRENCIES:
            start, amount = n - 1, f"{amount} {words[n - 1]}"
        elif not number.unit and is_content(syntax.word(stop)):
            stop, amount = stop + 1, f"{amount} {syntax.typed[stop]}"
        for phrase, meaning in _BOUNDS.items():
            if syntax.says(start - len(phrase.split()), phrase):
                start, operator = start - len(phrase.split()), meaning
                break
        else:
            if syntax.word(start - 1) == "than":
                degree = syntax.degree
            elif syntax.word(start - 1) == "between":
                start, operator, is_range = start - 1, ">=", True
            elif is_range and syntax.word(start - 1) == "and":
                operator = "<="
        for phrase, meaning in _AFTER_BOUND.items():
            if syntax.says(stop, phrase):
                stop, operator = stop + 2, meaning
        yield Bound(range(start, stop), amount, operator, degree)
