"""Exact answers from the user's tables, or a refusal. It is asked before any other answerer."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ingest.detections import CONFIDENT_OBJECT, CONFIDENT_SCENE, Detections
from kg.paths import GraphPath
from kgvqa.answering.answer import Guess, Subject, TableQuery
from kgvqa.answering.pipeline import Prediction
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Context, Sample, Seen
from kgvqa.requests import MAX_PATHS
from retrieval.queries.execution import Outcome
from retrieval.queries.reader import Label, TableReader
from retrieval.queries.wording import in_words
from retrieval.retriever import Retrieved

# A tag is of the whole photo, but is less sure than a box to be what is meant.
_TAG_AREA = 0.25


class TableAnswerer:
    def __init__(self, reader: TableReader, builder: ContextBuilder) -> None:
        self._reader, self._builder = reader, builder

    def find_subjects(self, samples: Sequence[Sample]) -> list[Context]:
        return [Context(sample) for sample in self._builder.tagged(samples)]

    def propose(self, contexts: Sequence[Context]) -> list[Context]:
        return list(map(self._proposed, contexts))

    def score(self, contexts: Sequence[Context]) -> list[Prediction]:
        return list(map(self._prediction, contexts))

    def _proposed(self, context: Context) -> Context:
        detections = context.sample.picture.detections
        proposal = self._reader.propose(context.sample.question, _labels(detections))
        seen = {each.text: each.names for each in proposal.search.seen}
        named = [name for each in proposal.search.mentions for name in each.names]
        return context._replace(
            proposal=proposal,
            objects=[
                Seen(x.label, x.score, x.box, seen.get(x.label, [])) for x in detections.objects
            ],
            retrieved=Retrieved(named, [name for names in seen.values() for name in names], []),
        )

    def _prediction(self, context: Context) -> Prediction:
        assert context.proposal
        outcome, reading, probability, sureness, is_final = self._reader.answer(context.proposal)
        statements = list({str(each): each for each in outcome.statements}.values())
        query = reading and TableQuery(
            in_words(reading, outcome, self._reader.schema),
            "\n".join(each.cypher for each in statements),
            [each.parameters for each in statements],
        )
        confidence = self._reader.model.calibrated(probability) * sureness
        return Prediction(
            [Guess("; ".join(outcome.answers), confidence)] if outcome.answers else [],
            [(path, 1) for path in islice(_paths(outcome, confidence), MAX_PATHS)],
            values=outcome.answers,
            subject=_subject(outcome, context.objects),
            query=query,
            reason=outcome.reason or "",
            is_final=is_final or context.sample.only_facts,
        )


def _labels(detections: Detections) -> list[Label]:
    """The confident ones, each once, with the most that it takes up of the photo."""
    prominence: dict[str, float | None] = dict.fromkeys(detections.confident_labels())
    for each in (*detections.objects, *detections.scored_scenes()):
        if each.score is not None and each.score >= (
            CONFIDENT_OBJECT if each.box else CONFIDENT_SCENE
        ):
            x1, y1, x2, y2 = detections.shares(each.box) if each.box else (0, 0, 1, _TAG_AREA)
            # People hold things up, and are seldom what "this" is.
            share = each.score * (x2 - x1) * (y2 - y1) / (100 if each.label == "person" else 1)
            prominence[each.label] = max(share, prominence.get(each.label) or 0)
    return [Label(*each) for each in prominence.items()]


def _paths(outcome: Outcome, confidence: float) -> Iterator[GraphPath]:
    """Like any path, each ends at the subject."""
    for concepts, edges in dict.fromkeys(outcome.walks):
        yield GraphPath(concepts[::-1], edges[::-1], round(confidence, 4))


def _subject(outcome: Outcome, objects: Sequence[Seen]) -> Subject | None:
    if outcome.subject is None:
        return None
    boxes = (
        x.box for x in objects if x.box and not set(x.concepts).isdisjoint(outcome.subject.names)
    )
    name = outcome.things[0].node.text if len(outcome.things) == 1 else outcome.subject.text
    return Subject(name, next(boxes, None))
