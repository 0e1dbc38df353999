"""The stages that every answerer goes through."""

from contextlib import closing

import pytest

from ingest.detections import DetectedObject, Detections, Picture
from kgvqa import Engine, Guess
from kgvqa.answering.graph_answerer import GraphAnswerer
from kgvqa.answering.pipeline import Prediction, answer
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Sample
from retrieval.entities import EntityLinker
from retrieval.retriever import Retriever
from tests.support import ASKED, CAT_PHOTO, embedded, slow


@pytest.fixture
def builder(graph, text_encoder):
    with closing(graph.open()) as opened:
        yield ContextBuilder(text_encoder, Retriever(opened, text_encoder), tagger=pytest.fail)


def sample(question, *labels):
    objects = [DetectedObject(label=label) for label in labels]
    return Sample(question, Picture(detections=Detections(objects=objects)), labels)


@embedded
def test_a_new_answerer_only_has_to_score(builder):
    class LastPath(GraphAnswerer):
        def score(self, contexts):
            return [
                Prediction(
                    [Guess("tail", 0.123456), Guess("paw", 0.1)],
                    list(zip(each.retrieved.paths, [0.01, 0.5, 1], strict=False)),
                )
                for each in contexts
            ]

    samples = [sample(ASKED["cat"], "cat"), sample(ASKED["cat"], "flux capacitor")]
    paths = builder.propose(builder.find_subjects(samples))[0].retrieved.paths

    known, unknown = answer([LastPath(builder)], samples, [5, 5])

    assert known[:4] == ("tail", 0.1235, [paths[2], paths[1]], [Guess("paw", 0.1)])
    assert unknown[:4] == (None, 0, [], [])


@embedded
def test_each_label_is_linked_once(builder, monkeypatch):
    linked, link = [], EntityLinker.link_labels

    def counted(linker, pictures):
        linked.extend(label for labels in pictures for label in labels)
        return link(linker, pictures)

    monkeypatch.setattr(EntityLinker, "link_labels", counted)
    samples = [sample(ASKED["cat"], "tabby cat", "cup"), sample(ASKED["cup"], "cup")]

    first, second = answer([GraphAnswerer(builder)], samples, [1, 1])

    assert sorted(linked) == ["cup", "tabby cat"]
    assert ([each.concepts for each in first.objects], second.answer) == ([["cat"], ["cup"]], "cup")


@slow
@embedded
def test_an_answerer_is_given_the_photo(graph, monkeypatch):
    def by_size(_, contexts):
        return [Prediction([Guess(str(len(each.sample.photo)), 1)]) for each in contexts]

    monkeypatch.setattr(GraphAnswerer, "score", by_size)
    with Engine() as engine:
        given = engine.ask("How many bytes?", image=CAT_PHOTO.read_bytes()).answer
    assert given == str(CAT_PHOTO.stat().st_size)
