"""The networks that are written out for ONNX Runtime, against the same models on PyTorch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file

from ingest.detections import DetectedObject, Detections
from ingest.photos import open_photo
from kg.errors import KgvqaError
from kgvqa.pretrained import loading, model_files, model_names
from kgvqa.pretrained.int8.runtime import OnnxNetwork
from kgvqa.pretrained.model_names import in_float, in_int8
from kgvqa.vision.detector import Detector
from kgvqa.vision.embedder import ImageEmbedder, TextEmbedder
from kgvqa.vision.extraction import Extractor
from kgvqa.vision.shipped_words import shipped_words
from kgvqa.vlm.interface import Prompt
from kgvqa.vlm.local import LocalModel
from tests.support import CAT_PHOTO, CUP_PHOTO, TINY, ingest, kgvqa, slow, write_dump, write_okvqa

TEXTS = ["cup", "What does Zoë's PN-47/B cost?", "猫 [SEP]", "a long road that goes on, " * 40]


def cosines(first, second):
    first, second = np.float32(first), np.float32(second)
    return np.vecdot(first, second) / np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))


def both(name, compute):
    return compute(in_int8(in_float(name))), compute(in_float(name))


def one_layer(graph):
    return {"y": graph.linear(graph.input("x"), "layer")}


@settings(max_examples=10)
@given(st.integers(0, 10_000), st.sampled_from([32, 96, 384]))
def test_a_product_is_near_the_exact_one_even_with_an_outlier(tmp_path_factory, seed, width):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("layer")
    weight, bias, x = (np.float32(random.normal(size=n)) for n in ((50, width), 50, (4, width)))
    weight[:, 3] = 0
    x *= np.float32([[1], [1e-4], [1e4], [0]])
    x[0, 3] = 20
    save_file({"layer.weight": weight, "layer.bias": bias}, folder / "model.safetensors")

    [y] = OnnxNetwork(folder, one_layer)(x=x)

    exact = x @ weight.T
    assert (np.linalg.norm(y - bias - exact, axis=1) <= 0.1 * np.linalg.norm(exact, axis=1)).all()


@pytest.mark.parametrize(
    "name", [model_names.text_model, pytest.param(model_names.large_text_model, marks=slow)]
)
def test_sentences_are_near_pytorchs_and_do_not_depend_on_their_batch(name):
    rounded, exact = both(name(), lambda each: loading.text_encoder(each, cache_texts=False))
    vectors = rounded.encode([*TEXTS, "mug", "pot"])

    assert cosines(vectors[: len(TEXTS)], exact.encode(TEXTS)).min() > 0.995
    alone = loading.text_encoder(name(), cache_texts=False)
    assert np.array_equal([alone.encode([x])[0] for x in (*TEXTS, "mug", "pot")], vectors)
    assert rounded.identity != exact.identity


@slow
def test_pairs_are_near_pytorchs():
    pairs, name = list(zip(TEXTS, TEXTS[::-1], strict=True)), "cross-encoder/nli-deberta-v3-small"
    assert cosines(*both(name, lambda x: loading.pair_encoder(x).encode(pairs))).min() > 0.995


@slow
def test_the_towers_are_near_pytorchs_and_so_are_the_shipped_words():
    def pictures(name):
        seen = Detections(objects=[DetectedObject(label="cup", box=(0, 0, 99, 60))], **size)
        [found] = ImageEmbedder(name).embed([photo.image], [seen])
        return np.concatenate([found.pooled_RV, found.appearance_3V])

    photo, words = open_photo(CUP_PHOTO), ["spoon", "fire hydrant", "zoë's pn-47/b"]
    size, extractor = dict(zip(("width", "height"), photo.size, strict=True)), Extractor.chosen()
    assert cosines(*both(extractor.embedder, pictures)).min() > 0.99
    exact = TextEmbedder(in_float(extractor.embedder))
    expected = exact.encode([f"this is a photo of {word}." for word in words])
    assert cosines(extractor.word_vectors(words), expected).min() > 0.999
    shipped = shipped_words(extractor.embedder_identity).vectors
    assert [word in shipped for word in words] == [True, True, False]
    assert not shipped_words(model_names.identity(in_float(extractor.embedder))).vectors


@slow
def test_the_detector_finds_what_pytorchs_does(monkeypatch):
    def found(precision):
        monkeypatch.setenv("KGVQA_PRECISION", precision)
        [seen] = Detector(model_names.detector()).detect([open_photo(CUP_PHOTO)])
        return {x.label: (100 * x.score, *x.box) for x in reversed(seen.objects) if x.score > 0.9}

    ours, theirs = found("int8"), found("float")
    assert {"cup", "spoon"} <= ours.keys() == theirs.keys()
    assert all(ours[label] == pytest.approx(theirs[label], abs=6) for label in ours)


def test_smolvlm_is_near_pytorchs(with_vlm):
    prompt, answers = Prompt(CAT_PHOTO, "What animal is this?"), ["cat", "kitten", "tabby cat"]
    rounded, exact = both(model_names.vlm(), LocalModel)
    assert next(iter(rounded.propose(prompt))) == "Cat"
    assert rounded.score(prompt, answers) == pytest.approx(exact.score(prompt, answers), abs=0.6)


def test_only_a_default_model_in_its_own_role_is_rounded(monkeypatch):
    assert model_names.is_int8(model_names.text_model())
    for name in ("someone/else", "someone/else+int8", "facebook/detr-resnet-50"):
        monkeypatch.setenv("KGVQA_TEXT_MODEL", name)
        assert model_names.text_model() == name and not model_names.is_int8(name)
    monkeypatch.setenv("KGVQA_PRECISION", " Float")
    assert not model_names.is_int8(model_names.tagger())
    monkeypatch.setenv("KGVQA_PRECISION", "4 bits")
    with pytest.raises(KgvqaError, match="auto, int8 or float"):
        model_names.tagger()


@pytest.mark.parametrize(("then", "now"), [("float", "int8"), ("int8", "float")])
def test_a_data_set_or_a_run_keeps_its_precision(monkeypatch, then, now):
    monkeypatch.setenv("KGVQA_PRECISION", then)
    stored = Extractor.chosen().identity
    monkeypatch.setenv("KGVQA_PRECISION", now)
    assert Extractor.chosen(stored).identity == stored != Extractor.chosen().identity
    mixed = Extractor(in_float(model_names.detector()), in_int8(in_float(model_names.tagger())))
    assert Extractor.chosen(mixed.identity) == mixed
    assert Extractor.chosen("imported features") == Extractor.chosen()


def test_a_damaged_network_is_written_again_and_a_read_only_cache_is_left_alone(
    tmp_path, monkeypatch
):
    def vector():
        return loading._load_text_model(model_names.text_model())([[101, 2452, 102]])

    monkeypatch.setenv("KGVQA_CACHE", str(tmp_path))
    expected, [file] = vector(), tmp_path.glob("networks/*/*.weights")
    file.write_bytes(damaged := file.read_bytes()[::-1])
    with monkeypatch.context() as patch:
        patch.setattr("kgvqa.pretrained.int8.runtime.is_read_only", lambda _: True)
        assert np.array_equal(vector(), expected) and file.read_bytes() == damaged
    assert np.array_equal(vector(), expected) and file.read_bytes() != damaged


def test_a_question_needs_no_pytorch_and_reports_to_nobody(workspace, tmp_path):
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
    (home := tmp_path / "user").mkdir()
    hub = model_files.folder_of(model_names.text_model()).parents[2]
    environment = os.environ | {"HOME": str(home), "HF_HUB_CACHE": str(hub)}
    for name in ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME"):
        environment.pop(name, None)
    asked = "ask", "-q", "What could one possibly drink from?", "--labels", "cup", "--json"

    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kgvqa", *asked],
        env=environment,
        capture_output=True,
        text=True,
    )

    assert json.loads(done.stdout)["answer"] == "cup"
    assert "onnxruntime" in done.stderr and "torch.nn" not in done.stderr
    assert not list(home.rglob("*onnxruntime*"))  # where its telemetry keeps an id


def test_a_new_run_has_the_precision_of_the_last_unless_told_otherwise(
    workspace, tmp_path, monkeypatch
):
    def text_model(precision, seed):
        monkeypatch.setenv("KGVQA_PRECISION", precision)
        options = *TINY, "--no-knowledge", "--set", "epochs=1", "--seed", seed
        run = Path(kgvqa("train", "--dataset", "okvqa", *options)["run"])
        return json.loads((run / "run.json").read_text())["origin"]["inputs"]["text_model"]

    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    names = [text_model(each, str(n)) for n, each in enumerate(("float", "auto", "int8", "auto"))]
    assert list(map(model_names.is_int8, names)) == [False, False, True, True]
