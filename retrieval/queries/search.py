"""The likeliest readings of a question, found by a beam search over the schema."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from kg.chains import Hop
from kg.quantities import CURRENCIES, DATE, TIME, Notation, quantity
from retrieval.queries.attributes import ORDERED_KINDS
from retrieval.queries.constraints import Constraints, are_apart
from retrieval.queries.grammar import Bound, Syntax
from retrieval.queries.linking import UNKNOWN, Referent
from retrieval.queries.readings import (
    ALL_NAMED,
    ALL_SEEN,
    COUNT,
    EVERYTHING,
    ONE_NAMED,
    ONE_SEEN,
    WHETHER,
    Condition,
    Ranking,
    Reading,
)
from retrieval.queries.schema import Schema
from retrieval.queries.similarity import AttributeVectors, Similarity
from retrieval.queries.words import content_words, is_content, share_a_stem

MAX_READINGS = 44
MAX_HOPS = 3

_RELEVANT, _BRIDGES, _BEAM, _FEW = 14, 6, 24, 3
_MAX_CONDITIONS, _CONDITION_BEAM = 3, 7
_HOP_COST = 0.45
_RARE = 0.05
_LEAST_AFFINITY = 0.3

Shares = Mapping[Hop, float]


class ReadingSearch:
    def __init__(
        self,
        schema: Schema,
        vectors: AttributeVectors,
        syntax: Syntax,
        similarity: Similarity,
        mentions: Sequence[Referent],
        seen: Sequence[Referent],
        unknown_labels: Sequence[str],
    ) -> None:
        self.schema, self.vectors, self.syntax, self.similarity = (
            schema,
            vectors,
            syntax,
            similarity,
        )
        self.mentions, self.seen, self.unknown_labels = mentions, seen, unknown_labels
        self.constraints = Constraints(schema, syntax, mentions, seen, unknown_labels)
        order = (-similarity.relevance_A).argsort(kind="stable")
        self._ranks = {vectors.hops[n]: rank for rank, n in enumerate(order)}
        self._affinity: list[list[float]] = similarity.affinity_WA.T.tolist()
        self._shares: dict[tuple[Referent, ...], Shares] = {}

    def readings(self) -> list[Reading]:
        found = [
            x for start in self._starts() for x in self._from(start) if self.constraints.allow(x)
        ]
        shortlist = self._best([x for x in found if len(x.hops) == 1], _RELEVANT - 2)
        return shortlist + self._best(
            [x for x in found if x not in shortlist], MAX_READINGS - len(shortlist)
        )

    def shares(self, reading: Reading) -> Shares:
        """For each hop, how usual it is where `reading.before` ends."""
        if reading.before:
            return self.schema.after(reading.before[-1])
        if reading.start == EVERYTHING:
            return dict.fromkeys(self._ranks, 1.0)
        if reading.subjects not in self._shares:
            own = sorted(frozenset().union(*(each.hops for each in reading.subjects)))
            shares: dict[Hop, float] = {}
            for hop in own[:50]:
                for other, share in self.schema.beside(hop).items():
                    shares[other] = max(shares.get(other, 0), 0.9 * share)
            self._shares[reading.subjects] = shares | dict.fromkeys(own, 1.0)
        return self._shares[reading.subjects]

    def aligned(self, reading: Reading) -> list[int | None]:
        """For each of the reading's hops, the word that fits it best. A word serves only one."""
        taken = {n for each in reading.mentions for n in each.span}
        free = [w for w, n in enumerate(self.similarity.positions) if n not in taken]
        rows = [self._affinity[self.vectors.numbers[hop]] for hop in reading.hops]
        pairs = sorted(
            (-row[w], part, self._distance(reading, w), w)
            for part, row in enumerate(rows)
            for w in free
        )
        words: list[int | None] = [None] * len(rows)
        for _, part, _, word in pairs:
            if words[part] is None and word not in words:
                words[part] = word
        return words

    def anchor(self, reading: Reading) -> int | None:
        """Where the question speaks of the subject."""
        if reading.start in (ONE_NAMED, ALL_NAMED):
            return reading.subjects[0].span.start
        return self.syntax.pointer

    def depth(self, reading: Reading, word: int) -> int:
        """The order in which words apply: "the third of this first's second, fourth"."""
        anchor, position = self.anchor(reading), self.similarity.positions[word]
        if anchor is None or position < anchor:
            return 1000 - position
        between = self.syntax.words[anchor:position]
        owners = [n for n, x in enumerate(between) if x in ("'s", "its", "his", "her", "their")]
        is_owned = owners and all(map(is_content, between[owners[-1] + 1 :]))
        return position if is_owned else 1000 + position

    def _distance(self, reading: Reading, word: int) -> int:
        return abs(self.similarity.positions[word] - (self.anchor(reading) or 0))

    def _rank(self, hop: Hop) -> int:
        return self._ranks[hop if hop.forward else hop.inverse]

    def _most_relevant(self, hops: Iterable[Hop], count: int) -> list[Hop]:
        return sorted(hops, key=lambda hop: (self._rank(hop), not hop.forward))[:count]

    def _score(self, reading: Reading) -> float:
        hops, mentions = reading.hops, reading.mentions
        numbers = [self.vectors.numbers[hop] for hop in hops]
        words = zip(numbers, self.aligned(reading), strict=True)
        fit = sum(self._affinity[a][w] for a, w in words if w is not None)
        whole = max((self.similarity.relevance_A[a] for a in numbers), default=0) / 4
        given = sum(len(x.span) ** 0.5 * (0.3 if x.match == UNKNOWN else 0.8) for x in mentions)
        given += 0.8 * sum(bool(x.bound) for x in reading.conditions) + 0.3 * bool(reading.ranking)
        given += 0.5 * (reading.start in (ONE_SEEN, ALL_SEEN) and self.syntax.pointer is not None)
        backwards = sum(not hop.forward for hop in hops)
        if reading.subjects and not reading.subjects[0].leads_to_a_thing:
            backwards -= 4  # nothing else leads away from a value
        return float(fit + whole + given - _HOP_COST * len(hops) - 0.1 * backwards)

    def _best(self, readings: Sequence[Reading], count: int) -> list[Reading]:
        if len(readings) <= count:
            return list(readings)
        order = np.argsort([-self._score(each) for each in readings], kind="stable")
        return [readings[n] for n in order[:count].tolist()]

    def _starts(self) -> Iterator[Reading]:
        if self.seen:
            yield Reading(ONE_SEEN, tuple(self.seen))
            yield Reading(ALL_SEEN, tuple(self.seen))
        yield from (Reading(ONE_NAMED, (each,)) for each in self.mentions)
        things = [x for x in self.mentions if x.leads_to_a_thing]
        joined = [
            each
            for pair in pairwise(things)
            if self._are_listed(self.syntax.words[pair[0].span.stop : pair[1].span.start])
            for each in pair
        ]
        if joined:
            yield Reading(ALL_NAMED, tuple(dict.fromkeys(joined)))
        if joined and self.seen and self.syntax.has("this or"):
            yield Reading(ALL_NAMED, (*dict.fromkeys(joined), *self.seen))
        elif things and self.seen and self.syntax.has("this or", "or this", "this one or"):
            yield Reading(ALL_NAMED, (things[-1], *self.seen))
        yield Reading(EVERYTHING, ())

    @staticmethod
    def _are_listed(between: Sequence[str]) -> bool:
        return bool({"and", "or", ","} & set(between)) and not any(map(is_content, between))

    def _from(self, start: Reading) -> Iterator[Reading]:
        syntax = self.syntax
        is_one = start.start in (ONE_SEEN, ONE_NAMED)
        chains = self._chains(start) if is_one or start.start == ALL_NAMED else []
        has_alternatives = syntax.has("or") and not syntax.bounds
        if (
            syntax.opening == "whether"
            and has_alternatives
            and not (syntax.degree or start.start == ALL_NAMED)
        ):
            yield from chains
            return
        if is_one and (
            syntax.opening == "none" or (syntax.opening == "whether" and not has_alternatives)
        ):
            links = [x for x in chains if len(x.before) < MAX_HOPS and self._leads_on(x.before[-1])]
            for chain in (start, *self._best(links, _FEW)):
                yield from self._conditioned(chain._replace(form=WHETHER))
        if syntax.opening == "whether" and not has_alternatives:
            if start.start in (ALL_SEEN, EVERYTHING):
                of_all = start.start == ALL_SEEN and syntax.asks_of_all
                yield from self._conditioned(start._replace(form=WHETHER, of_all=of_all))
            return
        sets = [start]
        if is_one:
            groups = [
                x for x in chains if not x.before[-1].forward and x.before[0] in self.shares(start)
            ]
            near = [
                x for x in groups if len(x.before) == 1 and self.shares(start)[x.before[0]] == 1
            ]
            sets = self._best(near, _FEW) + self._best([x for x in groups if len(x.before) > 1], 2)
        narrowed = [x for each in sets for x in self._narrowed(each)]
        narrowed = self._best(narrowed, _BEAM)
        yield from chains
        yield from narrowed
        for each in self._best(narrowed, _FEW):
            onwards = (
                hop
                for hop in self._focus(each)
                if hop.forward and {hop, hop.inverse}.isdisjoint(each.hops)
            )
            yield from (each._replace(after=(hop,)) for hop in self._most_relevant(onwards, _FEW))
        if syntax.may_count:
            countable = (
                x for x in chains if self.schema.attribute(x.before[-1]).kind not in ORDERED_KINDS
            )
            yield from (x._replace(form=COUNT) for x in (*countable, *narrowed) if not x.ranking)

    def _focus(self, reading: Reading) -> Shares:
        if reading.start == EVERYTHING:
            return self.schema.beside(reading.hops[0])
        return self.shares(reading)

    def _leads_on(self, hop: Hop) -> bool:
        if hop.forward and self.schema.attribute(hop).kind not in ("text", "code"):
            return False
        return any(other != hop.inverse for other in self.schema.after(hop))

    def _chains(self, start: Reading) -> list[Reading]:
        """One hop may be of any attribute, so that a refusal can say which is missing."""
        relevant = self._most_relevant(self._ranks, _RELEVANT)
        wants_others = self.syntax.wants_others
        likeliest = [*relevant[:_FEW], relevant[0].inverse]
        found = [start._replace(before=(x,)) for x in likeliest if x not in self.shares(start)]
        beam = [start]
        for _ in range(MAX_HOPS):
            longer = []
            for reading in beam:
                hops = {
                    hop
                    for hop, share in self.shares(reading).items()
                    if share >= _RARE or self._rank(hop) < _FEW
                }
                last = reading.before[-1] if reading.before else None
                if last and not self._leads_on(last):
                    hops &= {last.inverse}
                if last and not (
                    last.forward and wants_others and not self.schema.attribute(last).is_alias
                ):
                    hops.discard(last.inverse)
                bridges = self._most_relevant(filter(self._leads_on, hops), _BRIDGES)
                back = [last.inverse] if last and last.inverse in hops else []
                chosen = dict.fromkeys([*self._most_relevant(hops, _RELEVANT), *bridges, *back])
                longer += [reading._replace(before=(*reading.before, hop)) for hop in chosen]
            found += self._best(longer, _BEAM)
            open_ended = [
                x
                for x in longer
                if self._leads_on(x.before[-1]) or (wants_others and x.before[-1].forward)
            ]
            beam = self._best(open_ended, _BRIDGES + 2)
        return found

    def _narrowed(self, reading: Reading) -> Iterator[Reading]:
        conditioned = self._best(list(self._conditioned(reading)), _BEAM)
        yield from conditioned
        if degree := self.syntax.degree:
            ordered = self._most_relevant(self._of_kinds(reading, ORDERED_KINDS), _FEW + 1)
            # "Best before" compares nothing.
            word = self.syntax.words[degree.span.start]
            ordered = [
                x
                for x in ordered
                if f" {word}" not in f" {self.schema.attribute(x).phrase}"
                or self.syntax.has("which")
            ]
            for each in (reading, *self._best(conditioned, _FEW)):
                if not any(x.bound and x.bound.degree for x in each.conditions):
                    yield from (each._replace(ranking=Ranking(hop, degree)) for hop in ordered)

    def _conditioned(self, reading: Reading) -> Iterator[Reading]:
        singles = [reading._replace(conditions=(each,)) for each in self._conditions(reading)]
        singles = [x for x in singles if are_apart([m.span for m in x.mentions])]
        yield from map(self._negated, singles)
        best = [x.conditions[0] for x in self._best(singles, _CONDITION_BEAM)]
        best = [x for x in best if not (x.value and x.value.match == UNKNOWN)]
        best = [x for x in best if x.span or self.schema.attribute(x.hops[-1]).kind == "flag"]
        for count in range(2, _MAX_CONDITIONS + 1):
            for chosen in combinations(best, count):
                if are_apart([each.span for each in chosen]):
                    yield self._negated(reading._replace(conditions=chosen))

    def _of_kinds(self, reading: Reading, kinds: Iterable[str]) -> list[Hop]:
        wanted = set(kinds)
        return [
            x for x in self.shares(reading) if x.forward and self.schema.attribute(x).kind in wanted
        ]

    def _conditions(self, reading: Reading) -> Iterator[Condition]:
        shares, syntax = self.shares(reading), self.syntax
        is_whether = reading.form == WHETHER
        values = [x for x in self.mentions if x not in reading.subjects]
        if reading.start == ONE_NAMED and syntax.pointer is not None:
            values += self.seen[:1]
        textual = self._most_relevant(self._of_kinds(reading, ("text", "code")), _FEW)
        bridges = self._most_relevant(
            (x for x in shares if x.forward and self._leads_on(x)), _BRIDGES
        )
        # For all things, starting from the value gives the same without a scan.
        for value in values if reading.start != EVERYTHING or syntax.negation is not None else ():
            lasts = self._most_relevant((hop.inverse for hop in value.own_hops), _BRIDGES)
            paths: list[tuple[Hop, ...]] = [(x,) for x in lasts if x in shares]
            paths += [
                (x, y) for x in bridges for y in lasts if y.forward and y in self.schema.after(x)
            ]
            paths += [(x,) for x in textual if is_whether]
            yield from (Condition(path, value) for path in dict.fromkeys(paths))
        for hop in self._most_relevant(self._of_kinds(reading, ["flag"]), 2):
            fit = max(self._affinity[self.vectors.numbers[hop]], default=0)
            if is_whether or fit > _LEAST_AFFINITY:
                yield Condition((hop,))
        ordered = self._of_kinds(reading, ORDERED_KINDS)
        for bound in syntax.bounds[:_MAX_CONDITIONS]:
            fitting = (hop for hop in ordered if self._could_compare(bound, hop))
            yield from (Condition((x,), None, bound) for x in self._most_relevant(fitting, _FEW))
        for value in values if syntax.degree and syntax.has("than") else ():
            if syntax.words.index("than") < value.span.start:
                bound = Bound(value.span, value.text, degree=syntax.degree)
                yield from (
                    Condition((x,), value, bound) for x in self._most_relevant(ordered, _FEW)
                )
        if is_whether and reading.start != EVERYTHING:
            # "Has it any hazards?" ends with the attribute. "Is it made of wood?" does not.
            last = [syntax.words[n] for n in self.similarity.positions[-1:]]
            for hop in textual:
                own = content_words(self.schema.attribute(hop).phrase)
                if any(share_a_stem(word, other) for word in last for other in own):
                    yield Condition((hop,))
            for value in self._unknown_values:
                yield from (
                    Condition((hop,), value)
                    for hop in self._with_values_like(reading, value, textual)
                )

    def _with_values_like(self, reading: Reading, value: Referent, textual: list[Hop]) -> list[Hop]:
        """Also the attribute whose values are most like it: colours, for "Is it purple?"."""
        word = self.similarity.positions.index(value.span[-1])
        likeness_A = self.similarity.pairs_WAF[word, :, -1]
        hops = self._of_kinds(reading, ["text"])
        best = sorted(hops, key=lambda hop: -likeness_A[self.vectors.numbers[hop]])[:1]
        return list(dict.fromkeys([*textual[:2], *best]))

    @cached_property
    def _unknown_values(self) -> list[Referent]:
        """The last words of "Is it made in Italy?", where no table has Italy."""
        positions = self.similarity.positions
        taken = {n for each in self.mentions for n in each.span}
        taken |= {n for each in self.syntax.bounds for n in each.span}
        found = []
        for count in range(1, min(_FEW, len(positions)) + 1):
            span = range(positions[-count], positions[-1] + 1)
            if len(span) == count and not taken.issuperset(span):
                text = " ".join(self.syntax.typed[span.start : span.stop])
                found.append(Referent(text, UNKNOWN, span=span))
        return found

    def _could_compare(self, bound: Bound, hop: Hop) -> bool:
        amount, attribute = quantity(bound.amount, Notation()), self.schema.attribute(hop)
        if amount is None:
            return False
        if attribute.kind == "date":
            return amount.unit == attribute.unit or amount._replace(unit="").to(DATE) is not None
        is_money = amount.unit in CURRENCIES.values()
        return amount.unit not in (DATE, TIME) and not (
            is_money and attribute.kind != "money" and attribute.unit
        )

    def _negated(self, reading: Reading) -> Reading:
        """A negation falls on the first condition that follows it, or else on the last."""
        position = self.syntax.negation
        if position is None or any(position in each.span for each in reading.mentions):
            position = None
        order = sorted(
            reading.conditions, key=lambda x: x.span.start if x.span else len(self.syntax.words)
        )
        later = (x for x in order if not x.span or x.span.start > (position or 0))
        target = None if position is None else next(later, order[-1])
        conditions = (
            each._replace(
                is_negated=(each is target) != self.schema.attribute(each.hops[-1]).is_negative
            )
            for each in reading.conditions
        )
        return reading._replace(conditions=tuple(conditions))
