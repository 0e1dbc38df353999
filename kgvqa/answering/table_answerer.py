"""Exact answers from the user's tables, or a refusal. It is asked before any other answerer."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice

from kg.paths import GraphPath
from kgvqa.answering.answer import Guess, Subject, TableQuery
from kgvqa.answering.name_answerer import example_path
from kgvqa.answering.pipeline import Answerer, Prediction, subject_of
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.focus import Focus
from kgvqa.context.samples import Context, Sample, Seen
from kgvqa.requests import MAX_PATHS
from kgvqa.vision.things import as_detections, confident
from retrieval.queries.execution import Outcome
from retrieval.queries.reader import Label, TableReader
from retrieval.queries.refusals import can_be_seen
from retrieval.queries.wording import in_words
from retrieval.retriever import Retrieved


class TableAnswerer(Answerer):
    """With `defers`, what the tables lack but a photo shows is left to a vision-language model."""

    def __init__(self, reader: TableReader, builder: ContextBuilder, defers: bool = False) -> None:
        self._reader, self._builder, self._defers = reader, builder, defers

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return [Context(sample) for sample in self._builder.tagged(samples)]

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return list(map(self._proposed, contexts))

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        return list(map(self._prediction, contexts))

    def _proposed(self, context: Context) -> Context:
        sample, detections = context.sample, context.sample.picture.detections
        if focus := sample.focus:
            detections = as_detections(focus.things, detections)
            proposal = self._reader.propose(focus.question, _labels(focus))
        else:
            proposal = self._reader.propose(
                sample.question, list(map(Label, detections.confident_labels()))
            )
        seen = {each.text: each.names for each in proposal.search.seen}
        named = [name for each in proposal.search.mentions for name in each.names]
        return context._replace(
            proposal=proposal,
            objects=[Seen.of(x, seen.get(x.label, [])) for x in detections.objects],
            retrieved=Retrieved(named, [name for names in seen.values() for name in names], []),
        )

    def _prediction(self, context: Context) -> Prediction:
        assert context.proposal
        outcome, reading, probability, sureness, is_final, others = self._reader.answer(
            context.proposal
        )
        if self._defers and context.sample.photo is not None and not outcome.answers:
            is_final &= not can_be_seen(context.proposal.search, self._reader.model.topics)
        statements = list({str(each): each for each in outcome.statements}.values())
        query = reading and TableQuery(
            in_words(reading, outcome, self._reader.schema),
            "\n".join(each.cypher for each in statements),
            [each.parameters for each in statements],
        )
        read_rightly = self._reader.model.calibrated(probability)
        guesses = [
            Guess("; ".join(x), read_rightly * p)
            for x, p in ((outcome.answers, sureness), *others)
            if x
        ]
        things = context.sample.focus.things if context.sample.focus else ()
        used = {each.text for each in reading.subjects if not each.span} if reading else set()
        examples = (example_path(x.recognised) for x in things if x.recognised and x.name in used)
        paths = chain(_paths(outcome, read_rightly * sureness), examples)
        return Prediction(
            guesses,
            [(path, 1) for path in islice(paths, MAX_PATHS)],
            values=outcome.answers,
            subject=_subject(outcome, context),
            query=query,
            reason=outcome.reason or "",
            is_final=is_final or context.sample.only_facts,
            knows_the_doubt=True,
        )


def _labels(focus: Focus) -> list[Label]:
    """The subject alone, or else each confident thing once."""
    if subject := focus.subject or focus.implied:
        things = [subject]
    elif focus.missing:
        return []
    else:
        things = [each for each in confident(focus.things) if not each.is_unconfirmed]
    labels = {}
    for each in reversed(things):
        names = each.recognised.names if each.recognised else [(each.name, 1)]
        (name, sureness), *others = ((name, p * focus.sureness) for name, p in names)
        labels[name] = Label(name, sureness, bool(each.recognised), others)
    return list(labels.values())[::-1]


def _paths(outcome: Outcome, confidence: float) -> Iterator[GraphPath]:
    """Like any path, each ends at the subject."""
    for concepts, edges in dict.fromkeys(outcome.walks):
        yield GraphPath(concepts[::-1], edges[::-1], round(confidence, 4))


def _subject(outcome: Outcome, context: Context) -> Subject | None:
    if outcome.subject is None:
        return None
    objects, focus = context.objects, context.sample.focus
    boxes = (
        x.box for x in objects if x.box and not set(x.concepts).isdisjoint(outcome.subject.names)
    )
    name = outcome.things[0].node.text if len(outcome.things) == 1 else outcome.subject.text
    if focus and (thing := focus.subject or focus.implied) and not outcome.subject.span:
        return subject_of(thing, context.sample)._replace(name=name)
    return Subject(name, next(boxes, None))
