"""The first two stages of the pipeline, for every answerer that reads labels and the graph."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add
from typing import TYPE_CHECKING

from ingest.detections import DetectedObject, Detections, Picture
from kg.paths import spoken
from kgvqa.context.samples import Context, Sample, Seen, Subjects, distinct_pictures, with_pictures
from kgvqa.context.senses import in_the_detected_sense
from kgvqa.context.subjects import link_subjects
from kgvqa.vision.tagger import Tagger
from kgvqa.vision.things import as_detections, as_object
from retrieval.cache import Cache
from retrieval.encoders.text import TextEncoder
from retrieval.evidence import Appearance, Findings, evidence_for
from retrieval.ranking import FRAMING_WORDS
from retrieval.retriever import ImageEntities, Query, Retrieved, Retriever
from supervqa.config import ALL_PATHS

if TYPE_CHECKING:
    from retrieval.entities import EntityLinker

TOP_PATHS = 24

_NOT_A_TOPIC = FRAMING_WORDS | {"capable", "describe", "likely", "property", "visible"}


@dataclass
class ContextBuilder:
    text: TextEncoder
    retriever: Retriever | None
    """Without one, there are no paths."""
    tagger: Callable[[], Tagger]
    """It is called only for pictures that come from pixels."""
    cache: Cache | None = None
    """Where found paths are kept."""
    own_facts: bool = True
    """Whether the user's facts are among the candidates."""

    def tagged(self, samples: Sequence[Sample]) -> list[Sample]:
        tagger = functools.cache(self.tagger)
        return with_pictures(samples, lambda each: tagger().tagged(each) if each.features else each)

    def find_subjects(
        self, samples: Sequence[Sample], adapt: Callable[[Picture], Picture] = lambda same: same
    ) -> list[Context]:
        """`adapt` gives a picture as the answerer is to see it. People are shown all of it."""
        whole = distinct_pictures(samples := self.tagged(samples))
        samples = [each if each.has_picture else self._of_named_things(each) for each in samples]
        adapted = distinct_pictures(samples := with_pictures(samples, adapt))
        labels = (each.label for picture in whole.values() for each in picture.detections.objects)
        seen = [picture.detections for picture in adapted.values()]
        linked, concepts = link_subjects(seen, labels, self._linker)
        subjects = dict(zip(adapted, linked, strict=True))
        objects = {
            key: [Seen.of(o, concepts[o.label]) for o in x.detections.objects]
            for key, x in whole.items()
        }
        contexts = [Context(x, objects[x.picture_id], subjects[x.picture_id]) for x in samples]
        return [self._focused(each) for each in contexts]

    def propose(self, contexts: Sequence[Context], most_paths: int = ALL_PATHS) -> list[Context]:
        """The candidate answers are the subjects, and the concepts on the paths that reach them."""
        asked = [(c.sample.question, c.subjects) for c in contexts if c.subjects is not None]
        found = self._retrieve(
            [Query(q, (), TOP_PATHS, each.entities, self.own_facts) for q, each in asked]
        )
        found = [
            in_the_detected_sense(x, c.sample.focus, self.text)
            for c, x in zip(contexts, found, strict=True)
        ]
        found = [each._replace(paths=each.paths[: min(most_paths, ALL_PATHS)]) for each in found]
        findings = [self._findings(*pair, each) for pair, each in zip(asked, found, strict=True)]
        return [
            context._replace(
                retrieved=retrieved,
                findings=own,
                evidence=evidence,
                has_nothing=not (own.paths if self.retriever else own.seen),
            )
            for context, retrieved, own, evidence in zip(
                contexts, found, findings, evidence_for(findings, self.text), strict=True
            )
        ]

    def linked(self, context: Context, answers: Sequence[str]) -> Context:
        """With the facts that join each of `answers` to the question or to what is seen."""
        findings, (asked, seen, paths) = context.findings, context.retrieved
        if self.retriever is None or findings is None:
            return context
        concepts = {name for each in answers for name in self._linker.spellings(each)}
        topics = set(asked) - _NOT_A_TOPIC
        facts = self.retriever.facts_between(concepts, {*seen, *topics})
        to_seen = [each for each in facts if each.concepts[-1] in seen]
        from_asked = [
            x._replace(concepts=x.concepts[::-1]) for x in facts if x.concepts[-1] in topics
        ]
        known = {(each.concepts, each.edges) for each in paths}
        added = [
            x for x in dict.fromkeys(to_seen + from_asked) if (x.concepts, x.edges) not in known
        ]
        found = context.retrieved._replace(paths=[*paths, *added])
        found = in_the_detected_sense(found, context.sample.focus, self.text)
        unseen = {spoken(each.concepts[-1]): Appearance() for each in from_asked}
        findings = findings._replace(paths=found.paths, seen={**unseen, **findings.seen})
        [evidence] = evidence_for([findings], self.text)
        return context._replace(retrieved=found, findings=findings, evidence=evidence)

    def confident_paths(self, samples: Sequence[Sample], count: int) -> list[Retrieved]:
        """What `kgvqa paths` finds: those to the confident labels."""
        return self._retrieve(
            [Query(x.question, x.picture.detections.confident_labels(), count) for x in samples]
        )

    def _focused(self, context: Context) -> Context:
        """The user's own things join what is seen. Where there is a subject, only it has paths."""
        focus, photo = context.sample.focus, context.sample.picture.detections
        if focus is None or context.subjects is None:
            return context
        own = [each for each in focus.things if each.recognised]
        if not (chosen := [focus.subject] if focus.subject else own):
            return context
        # Doubt about the subject lowers the answer's confidence, and not its facts' rank.
        named = [
            x._replace(name=x.name if self.own_facts else x.kind, score=1) for x in chosen if x.name
        ]
        [linked], concepts = link_subjects(
            [as_detections(named, photo)], (x.kind for x in own), self._linker
        )
        entities, seen, captions = context.subjects
        if not focus.subject:
            linked = linked._replace(
                entities=ImageEntities(*map(add, linked.entities, entities, strict=True))
            )
        added = [Seen.of(as_object(each, photo), concepts[each.kind]) for each in own]
        return context._replace(
            objects=[*context.objects, *added],
            subjects=Subjects(linked.entities, linked.seen | seen, captions),
        )

    def _of_named_things(self, sample: Sample) -> Sample:
        """With no picture, a question is about what it names."""
        objects = [DetectedObject(label=x) for x in self._linker.named_things(sample.question)]
        return sample._replace(picture=Picture(detections=Detections(objects=objects)))

    def _retrieve(self, queries: Sequence[Query]) -> list[Retrieved]:
        if self.retriever is None:
            return [Retrieved([], [], []) for _ in queries]
        if self.cache is None:
            return list(self.retriever.top_paths(queries))
        return self.retriever.cached_top_paths(queries, self.cache)

    def _findings(self, question: str, subjects: Subjects, found: Retrieved) -> Findings:
        words, paths, seen = self._linker.content_words(question), found.paths, subjects.seen
        topic = " ".join(word.surface for word in words if _NOT_A_TOPIC.isdisjoint(word))
        spellings = {form for word in words for form in word if form not in _NOT_A_TOPIC}
        phrases = {spoken(entity) for entity in found.question_entities} - _NOT_A_TOPIC
        named = frozenset(spellings | phrases)
        return Findings(question, named, topic or question, seen, subjects.captions, paths)

    @functools.cached_property
    def _linker(self) -> EntityLinker:
        from retrieval.entities import EntityLinker

        return self.retriever.linker if self.retriever else EntityLinker(lambda names: set())
