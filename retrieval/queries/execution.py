"""Running a reading: its values and the facts behind them, or why there are none."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from kg.chains import Hop, Statement, Walk
from kg.paths import concept_name
from kg.quantities import FLAGS, Notation, Quantity, physical_unit, quantity
from retrieval.queries.attributes import Attribute
from retrieval.queries.database import Database
from retrieval.queries.grammar import Bound
from retrieval.queries.linking import MAX_MEMBERS, UNKNOWN, OwnThing, Referent
from retrieval.queries.readings import (
    ALL_NAMED,
    ALL_SEEN,
    COUNT,
    EVERYTHING,
    WHETHER,
    Condition,
    Ranking,
    Reading,
)
from retrieval.queries.schema import Entry, Schema
from retrieval.queries.words import content_words, denies, stem

_NAMES_IN_A_REASON = 6
_ORDERS = {
    "<": lambda value, bound: value.high < bound.low,
    "<=": lambda value, bound: value.high <= bound.high,
    ">": lambda value, bound: value.low > bound.high,
    ">=": lambda value, bound: value.low >= bound.low,
    "=": lambda value, bound: bound.low <= value.low and value.high <= bound.high,
}


class Outcome(NamedTuple):
    answers: Sequence[str] = ()
    walks: Sequence[Walk] = ()
    reason: str | None = None
    """Why there is no answer."""
    statements: Sequence[Statement] = ()
    subject: Referent | None = None
    things: Sequence[OwnThing] = ()


class _NoAnswerError(Exception):
    """With the reason."""


def listed(texts: Iterable[str], last: str = "and") -> str:
    *others, final = names = list(dict.fromkeys(texts))
    if len(names) > _NAMES_IN_A_REASON:
        return f"{', '.join(names[:_NAMES_IN_A_REASON])} {last} others"
    return f"{', '.join(others)} {last} {final}" if others else final


class Executor:
    def __init__(self, schema: Schema, database: Database) -> None:
        self._schema, self._database = schema, database

    def run(self, reading: Reading, limit: int | None = None) -> Outcome:
        """Where the subject could be one of several things, they must all give one answer."""
        hop = reading.hops[0]
        if reading.start in (ALL_SEEN, ALL_NAMED, EVERYTHING):
            things = [thing for each in reading.subjects for thing in each.things(hop)]
            if crowded := [x for x in reading.subjects if len(x.things(hop)) > MAX_MEMBERS]:
                return Outcome(reason=self._which(crowded[:1], crowded[0].things(hop)))
            return self._about(things, reading, limit)
        kin = self._schema.beside(hop).keys()
        subjects = [x for x in reading.subjects if not kin.isdisjoint(x.hops)] or reading.subjects
        options = [(subject, thing) for subject in subjects for thing in subject.things(hop)]
        options = [x for x in options if not kin.isdisjoint(x[1].node.hops)] or options
        if len(options) <= MAX_MEMBERS:
            outcomes = [self._about([x], self._inheriting(x, reading), limit) for _, x in options]
            if all(set(each.answers) == set(outcomes[0].answers) for each in outcomes):
                return outcomes[0]._replace(
                    walks=[walk for each in outcomes for walk in each.walks],
                    statements=[x for each in outcomes for x in each.statements],
                    subject=options[0][0],
                    things=[thing for _, thing in options],
                )
        return Outcome(reason=self._which(subjects, [thing for _, thing in options]))

    def _inheriting(self, thing: OwnThing, reading: Reading) -> Reading:
        """A thing that lacks a fact has that of its class: every apple is sold as fruit."""
        hop, schema = reading.hops[0], self._schema
        if hop.forward and hop not in thing.node.hops:
            for link in sorted(x for x in thing.node.hops if x.forward):
                if schema.attribute(link).is_class and hop in schema.after(link):
                    return reading._replace(before=(link, *reading.before))
        return reading

    def _which(self, subjects: Sequence[Referent], things: Sequence[OwnThing]) -> str:
        names = [thing.node.text for thing in things]
        told_apart = (
            self._with_code(thing.node) if names.count(thing.node.text) > 1 else thing.node.text
            for thing in things[: _NAMES_IN_A_REASON + 1]
        )
        what = f'"{subjects[0].text}"' if len(subjects) == 1 else "This"
        return f"{what} could be {listed(told_apart, 'or')}. Which one do you mean?"

    def _with_code(self, node: Entry) -> str:
        hops = sorted(
            (x for x in node.hops if x.forward),
            key=lambda x: (not self._schema.attribute(x).is_alias, x),
        )
        if not hops:
            return node.text
        walk = self._database.walks(node.name, (hops[0],), 1)[1][0]
        is_coded = self._schema.attribute(hops[0]).is_alias
        return f"{node.text} ({walk.value if is_coded else f'row {walk.edges[0].row}'})"

    def _about(self, things: Sequence[OwnThing], reading: Reading, limit: int | None) -> Outcome:
        """Dates such as 03/04/2025 may have to be read both ways."""
        orders = (self._schema.attribute(hop).notations for hop in reading.hops)
        outcomes = []
        for order in range(max(map(len, orders))):
            query = _Query(
                self._schema, self._database, [x.node for x in things], reading, order, limit
            )
            try:
                answers, walks = query.result()
            except _NoAnswerError as error:
                outcomes.append(Outcome(reason=str(error), statements=query.statements))
            else:
                links = [thing.link for thing in things if thing.link]
                outcomes.append(Outcome(answers, [*walks, *links], None, query.statements))
        if outcomes[0].answers != outcomes[-1].answers:
            return Outcome(
                reason="The dates could have the day or the month first. Write them as 2026-03-31."
            )
        return outcomes[0]


class _Query:
    """One reading, about given things."""

    def __init__(
        self,
        schema: Schema,
        database: Database,
        starts: Sequence[Entry],
        reading: Reading,
        date_order: int,
        limit: int | None,
    ) -> None:
        self._schema, self._database, self._starts, self._reading = (
            schema,
            database,
            starts,
            reading,
        )
        self._date_order, self._limit = date_order, limit
        self._depth = len(reading.before)
        self.statements: list[Statement] = []

    def result(self) -> tuple[list[str], list[Walk]]:
        reading = self._reading
        texts, support = self._focus()
        verdicts: dict[str, bool | None] = dict.fromkeys(texts, True)
        for condition in reading.conditions:
            found = self._facts(condition.hops)
            for name, so_far in verdicts.items():
                verdict, walks = self._meets(condition, found.get(name, []))
                verdicts[name] = False if False in (so_far, verdict) else so_far and verdict
                support[name] = walks + [
                    x for x in support[name] if len(x.edges) > self._depth or not walks
                ]
        kept = [name for name in verdicts if verdicts[name]]
        unknown = [texts[name] for name in verdicts if verdicts[name] is None]
        if reading.form == WHETHER:
            # One case settles it: one that holds for "any", and one that fails for "all".
            settling = [name for name in verdicts if verdicts[name] is (not reading.of_all)]
            if unknown and not settling:
                raise self._lacks(reading.conditions[-1].hops[-1], unknown)
            walks = [x for name in settling or verdicts for x in support[name]]
            return ["yes" if bool(settling) != reading.of_all else "no"], walks
        if not kept and (unknown or reading.form != COUNT):
            if len(unknown) == len(verdicts):
                raise self._lacks(reading.conditions[-1].hops[-1], unknown)
            raise _NoAnswerError(
                f"By your tables, that is not so of {listed(texts.values(), 'or')}."
            )
        if reading.ranking:
            kept, compared = self._extreme(reading.ranking, kept, texts)
            return self._onwards(
                kept, texts, compared + [x for n in kept for x in support[n] if reading.conditions]
            )
        walks = [x for name in kept or verdicts for x in support[name]]
        return (
            ([str(len(kept))], walks)
            if reading.form == COUNT
            else self._onwards(kept, texts, walks)
        )

    def _onwards(
        self, kept: list[str], texts: dict[str, str], walks: list[Walk]
    ) -> tuple[list[str], list[Walk]]:
        if not self._reading.after:
            if self._reading.before and not (self._reading.conditions or self._reading.ranking):
                return list(dict.fromkeys(walk.value for walk in walks)), walks
            return [texts[name] for name in kept], walks
        found = self._facts(self._reading.after)
        if not (last := [walk for name in kept for walk in found.get(name, ())]):
            raise self._lacks(self._reading.after[0], (texts[name] for name in kept))
        return list(dict.fromkeys(walk.value for walk in last)), last + walks

    def _walks(self, hops: tuple[Hop, ...]) -> list[Walk]:
        starts = [None] if self._reading.start == EVERYTHING else [x.name for x in self._starts]
        return [walk for start in starts for walk in self._from(start, hops)]

    def _from(self, start: str | None, hops: tuple[Hop, ...]) -> list[Walk]:
        statement, walks = self._database.walks(start, hops, self._limit)
        if statement not in self.statements:
            self.statements.append(statement)
        return walks

    def _facts(self, hops: tuple[Hop, ...]) -> dict[str, list[Walk]]:
        """By the concept in focus that they pass."""
        found = defaultdict(list)
        for walk in self._walks(self._reading.before + hops):
            found[walk.concepts[self._depth]].append(walk)
        return found

    def _focus(self) -> tuple[dict[str, str], dict[str, list[Walk]]]:
        """The concepts that conditions apply to, as typed, and the walks that reach each."""
        before, support = self._reading.before, defaultdict[str, list[Walk]](list)
        if self._reading.start == EVERYTHING:
            tested = (
                self._reading.conditions[0].hops
                if self._reading.conditions
                else tuple(self._reading.hops[:1])
            )
            if not (walks := self._walks(tested)):
                raise _NoAnswerError("Nothing in your tables has such facts.")
            return {x.concepts[0]: x.text_at(0) for x in walks}, support
        if not before:
            return {node.name: node.text for node in self._starts}, support
        walks = self._walks(before)
        if not walks or len({walk.concepts[0] for walk in walks}) < len(self._starts):
            raise self._broken_chain()
        for n, (first, second) in enumerate(pairwise(before)):
            if first == second.inverse:
                walks = [x for x in walks if x.concepts[n + 2] != x.concepts[n]]
                if not walks:
                    raise _NoAnswerError(
                        f'Your tables have nothing else with that "{self._title(first)}".'
                    )
        for walk in walks:
            support[walk.concepts[-1]].append(walk)
        return {name: each[0].value for name, each in support.items()}, support

    def _broken_chain(self) -> _NoAnswerError:
        before = self._reading.before
        if lacking := [node for node in self._starts if before[0] not in node.hops]:
            if before[0].inverse in lacking[0].hops:
                fact = self._from(lacking[0].name, (before[0].inverse,))[0].edges[0].text
                return _NoAnswerError(f"Your tables have that only the other way round: {fact}.")
            return self._lacks(before[0], (node.text for node in lacking))
        reached = max(n for n in range(1, len(before)) if self._walks(before[:n]))
        return self._lacks(before[reached], (x.value for x in self._walks(before[:reached])))

    def _title(self, hop: Hop) -> str:
        return self._schema.attribute(hop).title

    def _lacks(self, hop: Hop, names: Iterable[str]) -> _NoAnswerError:
        if hop.forward:
            return _NoAnswerError(
                f'Your tables give no "{self._title(hop)}" for {listed(names, "or")}.'
            )
        return _NoAnswerError(
            f'Nothing in your tables has {listed(names, "or")} as its "{self._title(hop)}".'
        )

    def _meets(self, condition: Condition, walks: list[Walk]) -> tuple[bool | None, list[Walk]]:
        """None where the tables do not say. The walks are those that decide it."""
        last = condition.hops[-1]
        attribute, value = self._schema.attribute(last), condition.value
        results: list[bool | None]
        if condition.bound:
            results = [
                self._is_within(condition, condition.bound, x.value, attribute) for x in walks
            ]
        elif value:
            results = [self._is_value(value, last, walk) for walk in walks]
        else:
            results = [
                FLAGS.get(
                    x.value.lower(), None if attribute.kind == "flag" else not denies(x.value)
                )
                for x in walks
            ]
        if matching := [walk for walk, result in zip(walks, results, strict=True) if result]:
            return not condition.is_negated, matching
        # That it must not be mixed with one thing does not say that it may be with another.
        is_open = value and "not" in attribute.phrase.replace("cannot", "not").split()
        return (
            (None, []) if None in results or not walks or is_open else (condition.is_negated, walks)
        )

    def _is_value(self, value: Referent, hop: Hop, walk: Walk) -> bool | None:
        name = walk.concepts[-1]
        if name in value.names:
            return True
        if not hop.forward:
            return False if hop.inverse in value.hops else None
        asked, stored = (
            {stem(x) for x in content_words(text)} for text in (value.text, walk.value)
        )
        if denies(walk.value) and asked and asked <= stored:
            return denies(value.text)
        # Stainless steel is steel, and may be metal.
        if asked and asked <= stored and not value.text.istitle():
            return True if walk.value.lower().endswith(value.text.lower()) else None
        if value.match == UNKNOWN or hop.inverse not in value.own_hops:
            related = (
                self._database.neighbours(name, each) for each in ("isa", "relatedto", "partof")
            )
            if asked & stored or any(concept_name(value.text) in each for each in related):
                return None
        return False

    def _quantity(self, text: str, attribute: Attribute) -> Quantity | None:
        amount = quantity(text, attribute.notations[self._date_order % len(attribute.notations)])
        return amount and amount.to(attribute.unit)

    def _is_within(
        self, condition: Condition, bound: Bound, text: str, attribute: Attribute
    ) -> bool | None:
        value = self._quantity(text, attribute)
        if condition.value:
            others = [
                w.value
                for x in condition.value.things(attribute.hop)
                for w in self._from(x.node.name, condition.hops)
            ]
            limit = self._quantity(others[0], attribute) if len(set(others)) == 1 else None
        else:
            limit = self._limit_of(bound, attribute)
        if value is None or limit is None:
            return None
        order = bound.operator
        if bound.degree:
            order = ">" if attribute.wants_most(bound.degree) else "<"
        return bool(_ORDERS[order](value, limit))

    def _limit_of(self, bound: Bound, attribute: Attribute) -> Quantity | None:
        """A word after the number is its unit only if it is one: not in "over 300 pages"."""
        notation = Notation(
            day_first=attribute.notations[self._date_order % len(attribute.notations)].day_first
        )
        amount = quantity(bound.amount, notation)
        if amount is None or (converted := amount.to(attribute.unit)):
            return amount and converted
        is_measure = (
            physical_unit(amount.unit) not in (None, "year", "count") and attribute.kind == "number"
        )
        if amount.unit.isupper() and attribute.unit:
            return None
        if is_measure and (attribute.unit or amount.unit.lower()[:3] not in attribute.phrase):
            return None
        return amount._replace(unit="").to(attribute.unit)

    def _extreme(
        self, ranking: Ranking, names: list[str], texts: dict[str, str]
    ) -> tuple[list[str], list[Walk]]:
        attribute, found = self._schema.attribute(ranking.hop), self._facts((ranking.hop,))
        if (lacking := [texts[x] for x in names if x not in found]) and (
            len(lacking) == len(names) or self._reading.start in (ALL_SEEN, ALL_NAMED)
        ):
            raise self._lacks(ranking.hop, lacking)
        sign = -1 if attribute.wants_most(ranking.degree) else 1
        scored = []
        for walk in chain.from_iterable(found.get(name, ()) for name in names):
            if (amount := self._quantity(walk.value, attribute)) is None:
                raise _NoAnswerError(
                    f"This cannot be compared with the others: {walk.edges[-1].text}."
                )
            scored.append((sign * amount.low, walk))
        scored.sort(key=operator.itemgetter(0))
        best = (walk.concepts[self._depth] for score, walk in scored if score == scored[0][0])
        return list(dict.fromkeys(best)), [walk for _, walk in scored]
