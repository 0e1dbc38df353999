"""Why a likely reading may not answer: the question asks for more, or for something else.

These are refusals and not constraints, or the next best reading would answer in its place.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from kg.chains import Hop
from kg.quantities import CURRENCIES, physical_unit
from retrieval.lemmas import lemma
from retrieval.queries.attributes import ORDERED_KINDS, Attribute
from retrieval.queries.limits import asks_what_is_possible, is_bare
from retrieval.queries.linking import EXACT, UNKNOWN
from retrieval.queries.readings import COUNT, LIST, ONE_NAMED, ONE_SEEN, WHETHER, Reading
from retrieval.queries.search import ReadingSearch
from retrieval.queries.words import stem

_LIKE, _VERY_LIKE = 0.5, 0.65
_NUMBER = r"(?:[2-9]|[1-9]\d|two|three|four|five|six|seven|eight|nine|ten|twelve|a dozen)"
_PERIODS = {
    word: names.split()[0]
    for names in (
        "hour hourly hr",
        "day daily night nightly",
        "week weekly",
        "weekend",
        "month monthly",
        "year yearly annual annually annum",
    )
    for word in names.split()
}
_ONE_PERIOD = {"24 hours": "day", "(7|seven) (days|nights)": "week", "(12|twelve) months": "year"}
_CALCULATION = re.compile(
    r"\b(average|total (with|including)|difference|half the|twice|double the"
    r"|how (much|many \w+) (\w+er|more|less) (is|are|does|do)"
    rf"|the {_NUMBER} (\w+est|most|least)|(second|third) (\w+est|most|least)|top {_NUMBER})\b"
)
_MULTIPLE = re.compile(rf"\b(for|do|does|would|will|are) {_NUMBER}\b(?! (year|month)s? old)")
_TODAY = re.compile(r"\b(overdue|expired|out of date|today|tomorrow|(next|this) (week|month))\b")
_EXCEPTION = re.compile(r"\b(besides|apart from|aside from|other than)\b")
_COMPARISON = re.compile(r"\b(same|different|separate|separately|together|apart)\b")
_QUALIFIER = re.compile(r"\b(only|optional|unnecessary|skip|too (much|many|\w+ (for|to)))\b")
_UNAVAILABLE = re.compile(
    r"\b(out of|(sold|run|checked|lent) out|broken|faulty|unavailable|discontinued|on loan)\b"
)
_AVAILABLE = re.compile(r"\b(in (stock|service|order)|available|working|works|operational)\b")


def objection(search: ReadingSearch, reading: Reading) -> str | None:
    return next(_objections(search, reading), None)


def _objections(search: ReadingSearch, reading: Reading) -> Iterator[str]:
    syntax, attributes = search.syntax, list(map(search.schema.attribute, reading.hops))
    used = {n for each in reading.mentions for n in each.span}
    used |= {n for each in reading.conditions for n in each.span}
    titles = " ".join(each.phrase for each in attributes)
    asked = " ".join(x for n, x in enumerate(syntax.words) if n >= syntax.main and n not in used)

    def unexplained(pattern: re.Pattern[str]) -> str | None:
        return next((x[0] for x in pattern.finditer(asked) if x[0] not in titles), None)

    if words := unexplained(_CALCULATION):
        yield f'I do not calculate, as "{words}" would need.'
    needs_a_date = syntax.has("overdue") or any(each.kind == "date" for each in attributes)
    if needs_a_date and syntax.opening != "when" and (words := unexplained(_TODAY)):
        yield f'I do not know today\'s date, as "{words}" would need.'
    goes_back = any(first.inverse == second for first, second in pairwise(reading.before))
    if not goes_back and (words := unexplained(_EXCEPTION)):
        yield f'I cannot leave something out, as "{words}" would need.'
    if reading.form == WHETHER and (words := unexplained(_QUALIFIER)):
        yield f'Your tables give "{attributes[-1].title}", which does not settle "{words}".'
    if reading.form == LIST and (last := (reading.after or reading.before)[-1:]):
        yield from _of_a_value(search, reading, last[0], asked)
    yield from _of_a_group(search, reading)
    yield from _of_the_conditions(search, reading, asked)


def _of_a_group(search: ReadingSearch, reading: Reading) -> Iterator[str]:
    """ "How many bottles are in F1?" wants a sum, and "Which cabinet has the most?" a cabinet."""
    schema, noun = search.schema, stem(search.syntax.asked_noun)
    for hop, each in schema.attributes.items():
        if stem(each.phrase) != noun or hop in reading.hops:
            continue
        is_a_sum = reading.form == COUNT and each.kind == "number"
        is_of_things = reading.ranking and hop in schema.beside(reading.ranking.hop)
        if is_a_sum or (is_of_things and not reading.after and each.kind != "number"):
            yield f'I do not add up or group by "{each.title}".'


def _of_the_conditions(search: ReadingSearch, reading: Reading, asked: str) -> Iterator[str]:
    syntax, conditions = search.syntax, reading.conditions
    spans = [each.span for each in conditions]
    spans += [each.span for each in reading.subjects if reading.start == ONE_NAMED]
    spans = sorted(filter(None, spans), key=lambda span: span.start)
    is_either = any("or" in syntax.words[a.stop : b.start] for a, b in pairwise(spans))
    if conditions and (is_either or syntax.has("neither", "nor")):
        yield 'I cannot join conditions with "or" or "nor". Ask for one at a time.'
    needs_a_bound = reading.form == WHETHER and syntax.has("than", "enough")
    if needs_a_bound and not any(each.bound for each in conditions):
        yield "Your tables have no numbers to compare for that."
    for condition in conditions:
        attribute, value = search.schema.attribute(condition.hops[-1]), condition.value
        is_made_up = value and value.match == UNKNOWN and reading.form == WHETHER
        is_a_thing = value and not condition.bound and condition.hops[-1].inverse not in value.hops
        if (
            (is_a_thing and _COMPARISON.search(asked))
            or (is_made_up and not _speaks_of(search, reading, condition.hops[-1]))
            or (is_bare(condition.bound) and _is_no_limit(search, attribute))
            or (attribute.kind == "flag" and _are_contrary(asked, attribute.phrase))
        ):
            yield f'Your tables do not say that. The nearest is "{attribute.title}".'


def _of_a_value(search: ReadingSearch, reading: Reading, hop: Hop, asked: str) -> Iterator[str]:
    syntax, attribute = search.syntax, search.schema.attribute(hop)
    is_a_choice = syntax.opening == "whether" and syntax.has("or") and not reading.conditions
    if is_a_choice and reading.start in (ONE_SEEN, ONE_NAMED):
        is_named = any(x.match == EXACT and hop.inverse in x.own_hops for x in search.mentions)
        is_named |= attribute.kind in ORDERED_KINDS and any(map(str.isdigit, asked))
        if not is_named and not _speaks_of(search, reading, hop, _VERY_LIKE):
            yield "Your tables do not say which of those it is."
    if syntax.negation is None and not _speaks_of(search, reading, hop):
        bans = (x for x in search.schema.attributes.values() if x.is_negative)
        if ban := next((x for x in bans if _speaks_of(search, reading, x.hop, _VERY_LIKE)), None):
            yield f'Your tables give only the opposite: "{ban.title}".'
    if hop.forward and attribute.kind in ("number", "money"):
        for spelling, period in _ONE_PERIOD.items():
            asked = re.sub(spelling, period, asked)
        own, wanted = _periods(attribute.phrase), _periods(asked)
        is_multiple = attribute.kind == "money" and _MULTIPLE.search(asked)
        if is_multiple and not any(map(str.isdigit, attribute.phrase)):
            yield f'Your tables give "{attribute.title}", and I do not multiply.'
        if (own and wanted and own.isdisjoint(wanted)) or _is_in_another_unit(asked, attribute):
            yield f'Your tables give "{attribute.title}", and I do not convert it.'


def _speaks_of(
    search: ReadingSearch, reading: Reading, hop: Hop, like_its_values: float = _LIKE
) -> bool:
    """Whether a word of the question is like an attribute's title, or like its values."""
    similarity, number = search.similarity, search.vectors.numbers[hop]
    subject = {n for each in reading.subjects for n in each.span}
    words = [w for w, n in enumerate(similarity.positions) if n not in subject]
    return bool(
        (similarity.affinity_WA[words, number] > _LIKE).any()
        or (similarity.pairs_WAF[words, number, -1] > like_its_values).any()
    )


def _is_no_limit(search: ReadingSearch, attribute: Attribute) -> bool:
    """That a ladder does not weigh 90 kg says nothing of whether it can carry that."""
    return attribute.kind == "number" and asks_what_is_possible(search.syntax)


def _are_contrary(first: str, second: str) -> bool:
    """As "Is it working?" and "Out of service" are, which a text model takes for the same."""
    states = [
        "no" if _UNAVAILABLE.search(text) else "yes" if _AVAILABLE.search(text) else None
        for text in (first, second)
    ]
    return set(states) == {"yes", "no"}


def _periods(text: str) -> set[str]:
    return {_PERIODS[x] for word in re.split(r"[ /]", text) if (x := lemma(word)) in _PERIODS}


def _is_in_another_unit(asked: str, attribute: Attribute) -> bool:
    """A value that has its unit in the cell says so itself."""
    if not attribute.unit or any(map(str.isalpha, attribute.tails[0])):
        return False
    for word in re.findall(r"\b(?:in|how many) ([a-z]+)", asked):
        if attribute.kind == "money":
            if CURRENCIES.get(word, attribute.unit) != attribute.unit:
                return True
        elif (own := physical_unit(attribute.unit)) and physical_unit(word) not in (None, own):
            return True
    return False
