"""The Python API."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ingest.detections import DetectedObject, Detections, Picture
from kgvqa import Engine, KgvqaError, Request, UnavailableError
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.samples import Sample
from kgvqa.inputs.region_featurizer import RegionFeaturizer
from kgvqa.inputs.spec import InputSpec
from kgvqa.pretrained import model_names
from kgvqa.workspace.layout import user_cache
from retrieval.cache import digest
from retrieval.retriever import Retriever
from supervqa.presets import PRESETS
from tests.support import (
    ASKED,
    CAT_PHOTO,
    OTHER_FACTS,
    embedded,
    kgvqa,
    slow,
    write_dump,
)


@pytest.fixture
def engine(graph):
    with Engine() as engine:
        yield engine


@slow
def test_every_form_of_a_question_gives_the_commands_answer(engine):
    question = "Which animal can purr?"
    expected = kgvqa("paths", "--question", question, "--labels", "cat", "-k", 2)
    pictures = [{"labels": each} for each in (["cat"], ("cat",), "cat")]
    pictures += [{"image": each} for each in (CAT_PHOTO, str(CAT_PHOTO), CAT_PHOTO.read_bytes())]

    singly = [engine.paths(question, **picture, k=2) for picture in pictures]
    batch = engine.paths_batch(({"question": question} | picture for picture in pictures), k=2)

    assert [each.to_json() for each in (*singly, *batch)] == [expected] * 12
    uncut = kgvqa("paths", "--question", question, "--labels", "cat", "--all")
    assert engine.all_paths(question, labels=["cat"]).to_json() == uncut


def test_the_knowledge_tensor_is_the_one_that_training_uses(engine, graph, text_encoder):
    question = "Which animal can purr?"
    builder = ContextBuilder(
        text_encoder, Retriever(graph.open(), text_encoder), tagger=pytest.fail
    )
    picture = Picture(detections=Detections(objects=[DetectedObject(label="cat")]))
    spec = InputSpec(text_model="", reading_model="", extractor=None, labels_only=True, local={})
    featurizer = RegionFeaturizer(PRESETS["default"].model, spec, builder, {})
    examples = featurizer.tabulate([featurizer.read([Sample(question, picture, 0)])])

    knowledge = engine.knowledge(question, labels=["cat"])

    assert np.array_equal(knowledge.vectors, examples.path_vectors_VW[examples.paths_QK[0].long()])
    assert knowledge.mask.tolist() == [True] * 3 + [False] * 7
    paths = engine.paths(question, labels=["cat"]).paths
    assert knowledge.texts == [path.text for path in paths]
    assert knowledge.scores[:3] == pytest.approx([path.score for path in paths])


def test_a_batch_of_tensors_has_room_for_the_largest_k(engine):
    requests = [Request(question="Why?", labels=["cat"], k=1), Request(question="Why?", labels=[])]
    batch = engine.knowledge_batch(requests, k=4)
    assert batch.vectors.shape == (2, 4, 384)
    assert batch.mask.sum(1).tolist() == [1, 0]
    assert engine.knowledge_batch([]).vectors.shape == (0, 10, 384)


def test_a_new_graph_is_picked_up(store, tmp_path):
    with Engine() as engine:
        engine.warm_up()
        assert engine.health() is None
        with pytest.raises(UnavailableError, match="no graph yet"):
            engine.paths("Why?", labels=["cat"])
        for facts, text in [(OTHER_FACTS, "cat wants fish"), ([("cat", "IsA", "pet")], "cat is a")]:
            kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))
            [path] = engine.paths("Why?", labels=["cat"]).paths
            assert path.text.startswith(text)
            assert engine.health().edges == len(facts)


def test_threads_share_an_engine_and_no_question_is_kept(engine):
    def ask(label):
        return engine.paths(f"{ASKED[label]} In private.", labels=[label])

    expected = list(map(ask, ASKED)) * 8
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, list(ASKED) * 8)) == expected
    question = f"Never asked before of {engine.store}?"
    engine.knowledge(question, labels=["cat"])
    key = digest(model_names.identity(model_names.text_model()), question).encode()
    assert not any(key in path.read_bytes() for path in user_cache().glob("text/*.sqlite"))
    Engine(cache_texts=True).knowledge(question, labels=["cat"])
    assert any(key in path.read_bytes() for path in user_cache().glob("text/*.sqlite"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "either labels or an image"),
        ({"labels": ["cat"], "k": 0}, "k must be"),
        ({"labels": [1]}, "labels.0"),
        ({"image": "nowhere.jpg"}, "nowhere.jpg cannot be opened"),
        ({"image": b"words"}, "The image is not a picture"),
    ],
)
def test_mistakes_raise_our_error(engine, arguments, cause):
    with pytest.raises(KgvqaError, match=cause):
        engine.paths("Why?", **arguments)


@embedded
def test_a_hub_of_50000_edges_is_searched_whole_in_little_memory(store, tmp_path):
    spokes = [("hub", "RelatedTo", f"spoke_{n}") for n in range(50_000)]
    facts = [*spokes, ("cat", "IsA", "hub"), ("hub", "UsedFor", "sing"), ("spoke_9", "IsA", "dog")]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "hub.csv.gz", facts))
    cases = {("cat", "sing"): "hub", ("hub", "dog"): "spoke_9", ("dog", "hub"): "spoke_9"}
    with Engine() as engine:
        engine.paths("Why?", labels=["sing"])
        tracemalloc.start()
        for (seen, asked), middle in cases.items():
            walks = engine.all_paths(f"{asked}?", labels=[seen]).paths
            assert [path.concepts for path in walks] == [(asked, middle, seen)]
            best = engine.paths(f"{asked}?", labels=[seen], k=2).paths
            assert engine.paths(f"{asked}?", labels=[seen], k=10_000).paths[:2] == best != []
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 100e6
