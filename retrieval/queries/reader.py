"""From a question and a picture's labels to values from the user's tables, or to a refusal."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from kg.store import Graph
from retrieval.encoders.pairs import PairEncoder
from retrieval.encoders.text import Floats, TextEncoder
from retrieval.queries.database import Database
from retrieval.queries.execution import Executor, Outcome
from retrieval.queries.features import ReadingFeatures, features_of
from retrieval.queries.grammar import parse
from retrieval.queries.limits import with_limits
from retrieval.queries.linking import NameLinker, Referent
from retrieval.queries.model import QueryModel
from retrieval.queries.objections import objection
from retrieval.queries.readings import ONE_SEEN, WHETHER, Reading
from retrieval.queries.refusals import (
    is_a_final_refusal,
    is_for_the_tables,
    is_general,
    why_no_reading,
)
from retrieval.queries.reranker import SURE, rerank_features, shortlist
from retrieval.queries.safety import SafetyQuestion
from retrieval.queries.schema import Schema
from retrieval.queries.search import ReadingSearch
from retrieval.queries.sentences import Sentences
from retrieval.queries.similarity import AttributeVectors

LEAST_PROBABILITY = 0.45

_MOST_RUN, _WORTH_RUNNING = 8, 0.01
_RIVAL_ROWS = 1000


class Label(NamedTuple):
    text: str
    sureness: float = 1.0
    is_exact: bool = False
    """It is a name that the user gave, so it stands for nothing that is merely like it."""
    look_alikes: Sequence[tuple[str, float]] = ()
    """What else it may be, with their probabilities."""


class Proposal(NamedTuple):
    question: str
    search: ReadingSearch
    readings: list[Reading]
    features: ReadingFeatures | None
    labels: Sequence[Label]


class TableAnswer(NamedTuple):
    outcome: Outcome
    reading: Reading | None
    probability: float
    """That the question was read rightly, before calibration."""
    sureness: float
    """That it is about the right thing."""
    is_final: bool
    """If not, the question may be one of general knowledge."""
    others: Sequence[tuple[Sequence[str], float]] = ()
    """The answers for the subject's look-alikes, where they differ, with how likely those are."""


class _Tried(NamedTuple):
    reading: Reading
    outcome: Outcome
    probability: float


class TableReader:
    """For one version of the graph, and one thread at a time."""

    def __init__(
        self,
        graph: Graph,
        facts: pl.DataFrame,
        text: TextEncoder,
        pairs: PairEncoder,
        model: QueryModel,
    ) -> None:
        self.schema, self.model, database = Schema(facts), model, Database(graph)
        self._pairs = pairs
        self.executor = Executor(self.schema, database)
        self._linker = NameLinker(self.schema, database, text)
        self._vectors = AttributeVectors(self.schema, text, model.topics)

    def propose(self, question: str, labels: Sequence[Label]) -> Proposal:
        syntax = parse(question)
        linked = {label.text: self._linked(label) for label in labels}
        seen = list({each.nodes: each for each in reversed(linked.values()) if each}.values())[::-1]
        unknown = [text for text, each in linked.items() if each is None]
        mentions = self._linker.mentions(syntax)
        # "This hammer" says which of the things in the picture is meant.
        pointed = {n for x in mentions if syntax.word(x.span.start - 1) == "this" for n in x.names}
        seen = [each for each in seen if not pointed.isdisjoint(each.names)] or seen
        similarity = self._vectors.compared(syntax, mentions, seen)
        search = ReadingSearch(
            self.schema, self._vectors, syntax, similarity, mentions, seen, unknown
        )
        readings = search.readings()
        features = features_of(search, readings, self.model.topics) if readings else None
        return Proposal(question, search, readings, features, labels)

    def probabilities(self, proposal: Proposal) -> Floats:
        """That of no reading, and then each reading's."""
        if proposal.features is None:
            return np.ones(1, np.float32)
        first, reranker = self.model.probabilities(proposal.features), self.model.reranker
        if reranker is None or first.max() >= SURE or not (numbers := shortlist(first)):
            return first
        second = np.zeros_like(first)
        features_RF = self.rerank_features(proposal, first)
        second[[0, *(1 + n for n in numbers)]] = reranker.probabilities(features_RF)
        return second

    def rerank_features(self, proposal: Proposal, probabilities: Floats) -> Floats:
        numbers, sentences = (
            shortlist(probabilities),
            Sentences(self.schema, proposal.search.syntax),
        )
        readings = [proposal.readings[n] for n in numbers]
        pairs_RE = self._pairs.encode([(sentences.of(x), proposal.question) for x in readings])
        return rerank_features(readings, probabilities[0], probabilities[1:][numbers], pairs_RE)

    def answer(self, proposal: Proposal) -> TableAnswer:
        """Readings that give one answer add their probabilities."""
        none, *own = self.probabilities(proposal).tolist()
        order = sorted(range(len(own)), key=lambda n: -own[n])[:_MOST_RUN]
        groups = defaultdict[frozenset[str], list[_Tried]](list)
        for n in (n for n in order if own[n] >= _WORTH_RUNNING):
            # A rival need not be run to its end to be seen to differ.
            limit = None if own[n] >= LEAST_PROBABILITY else _RIVAL_ROWS
            reading, outcome = self._run_as_meant(proposal.search, proposal.readings[n], limit)
            groups[frozenset(outcome.answers)].append(_Tried(reading, outcome, own[n]))
        refused = groups.pop(frozenset(), [])
        best = max(groups.values(), key=_total, default=[])
        search, topics = proposal.search, self.model.topics
        if _total(best) >= LEAST_PROBABILITY:
            reading, outcome, probability = best[0]
            outcome = outcome if probability >= LEAST_PROBABILITY else self.executor.run(reading)
            used = [outcome.subject] if outcome.subject else reading.subjects
            sureness = min((each.sureness for each in (*used, *reading.mentions)), default=1)
            is_final = not is_general(search, reading, topics)
            agreeing, others = self._of_look_alikes(proposal, reading, outcome)
            return TableAnswer(
                outcome, reading, _total(best), sureness + agreeing, is_final, others
            )
        if _total(refused) > none:
            reading, outcome, _ = refused[0]
            return TableAnswer(outcome, reading, 0, 0, is_a_final_refusal(search, reading, topics))
        outcome = Outcome(reason=why_no_reading(search))
        return TableAnswer(outcome, None, 0, 0, is_for_the_tables(search, topics))

    def _run_as_meant(
        self, search: ReadingSearch, reading: Reading, limit: int | None
    ) -> tuple[Reading, Outcome]:
        reading = with_limits(search.syntax, self.schema, reading)
        if reason := objection(search, reading):
            return reading, Outcome(reason=reason)
        return self._run_safely(reading, search.constraints.safety, limit)

    def _run_safely(
        self, reading: Reading, safety: SafetyQuestion, limit: int | None
    ) -> tuple[Reading, Outcome]:
        """A reading that runs against the question may find a harm, but never the lack of one."""
        attributes = list(map(self.schema.attribute, reading.hops))
        harm = next(filter(safety.is_opposed_to, attributes), None)
        ban = next(filter(safety.asks_what_is_banned_by, attributes), None)
        if not (opposed := harm or (ban if reading.conditions else None)):
            return self._run(reading, limit)
        if (ban or safety.is_sure) and reading.form == WHETHER and len(reading.conditions) == 1:
            turned = reading.conditions[0]._replace(is_negated=bool(harm))
            reading, outcome = self._run(reading._replace(conditions=(turned,)), limit)
            if list(outcome.answers) == ["no" if harm else "yes"]:
                return reading, outcome
        reason = f'Your tables give "{opposed.title}", but do not say what is safe.'
        return reading, Outcome(reason=reason)

    def _run(self, reading: Reading, limit: int | None) -> tuple[Reading, Outcome]:
        """A thing that lacks the column may be in a table that heads it with its unit."""
        outcome = self.executor.run(reading, limit)
        if not outcome.answers and reading.before and reading.hops == list(reading.before):
            for hop in self.schema.with_a_unit(reading.before[-1]):
                other = reading._replace(before=(*reading.before[:-1], hop))
                if (found := self.executor.run(other, limit)).answers:
                    return other, found
        return reading, outcome

    def _linked(self, label: Label) -> Referent | None:
        found = self._linker.label(label.text, label.is_exact)
        return found and found._replace(sureness=found.sureness * label.sureness)

    def _of_look_alikes(
        self, proposal: Proposal, reading: Reading, outcome: Outcome
    ) -> tuple[float, list[tuple[Sequence[str], float]]]:
        """The chance that it is another thing with the same answer, and the other answers."""
        if reading.start != ONE_SEEN or len(proposal.labels) != 1:
            return 0, []
        [label], own = proposal.labels, tuple(sorted(outcome.answers))
        found = defaultdict[tuple[str, ...], float](float)
        known = label.sureness + sum(probability for _, probability in label.look_alikes)
        for n, (name, probability) in enumerate(label.look_alikes):
            if (not n or probability >= _WORTH_RUNNING) and (
                other := self._linker.label(name, True)
            ):
                answers = tuple(
                    sorted(self.executor.run(reading._replace(subjects=(other,))).answers)
                )
                # What the two nearest things share, a thing like them that has no examples may too.
                found[answers] += probability + (not n and answers == own) * known * (1 - known)
        agreeing, others = found.pop(own, 0), (x for x in found.items() if x[1] >= _WORTH_RUNNING)
        return agreeing, sorted(others, key=lambda each: -each[1])


def _total(group: Sequence[_Tried]) -> float:
    return sum(each.probability for each in group)
