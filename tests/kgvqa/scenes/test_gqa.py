"""GQA and the state machine through the commands."""

import json
import random
import re
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ingest.datasets import gqa
from ingest.datasets.records import Question
from kgvqa.evaluation.generalisation import unseen_by
from kgvqa.pretrained import loading
from kgvqa.scenes import questions
from kgvqa.scenes.graphs import labelled_scene
from kgvqa.scenes.ontology import PROPERTIES
from supervqa.config import Execution, TrainingConfig
from supervqa.data.prepared import PreparedData
from supervqa.train.standalone import train_and_score
from tests.support import (
    CAT_PHOTO,
    CUP_PHOTO,
    TINY,
    TINY_NSM,
    error_of,
    ingest,
    kgvqa,
    output_of,
    results_of,
    slow,
    write_gqa,
    write_vqa2,
)

TRAIN = "train", "--dataset", "gqa", *TINY_NSM


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = write_gqa(tmp_path_factory.mktemp("gqa"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGVQA_HOME", str(folder / "home"))
        summary = kgvqa("ingest", "dataset", "gqa", "--from", folder)
        assert (summary["visual_source"], summary["splits"]) == (
            "graphs",
            {"train": 240, "val": 40},
        )
        return folder, kgvqa(*TRAIN)


@pytest.fixture
def folder(trained, workspace):
    """A workspace of its own with the trained one's catalogue and caches."""
    shutil.copytree(trained[0] / "home", workspace.home)
    return trained[0]


@slow
def test_the_machine_walks_gold_graphs(trained, folder, workspace):
    _, report = trained
    assert report["accuracy"] >= 95
    assert (report["scene_graphs"], report["visual_input"]) == ("gold", "gold scene graphs")
    assert report["generated_questions"] > 500
    assert report["consistency"] is report["validity"] is None
    assert results_of(report)[0].keys() == {"questionId", "prediction"}
    scores = report["relation_prediction"]["all"]
    assert scores["network"] > 95 > scores["commonest"]
    assert kgvqa(*TRAIN, "--set=steps=0")["accuracy"] < 70
    assert re.search(
        "Validity +unavailable", output_of("eval", "--dataset", "gqa", "--run", report["run"])
    )
    assert b"SECRET" not in workspace.catalogue_file.read_bytes()


@slow
def test_generated_questions_are_labelled_and_come_from_training_graphs_alone(folder, workspace):
    [path] = workspace.cache.glob("prepared/*/generated_questions.json")
    made = json.loads(path.read_text())
    assert {split for each in made for split in each["splits"]} == {"generated"}
    assert max(int(Path(each["image"]).stem) for each in made) == 119
    swapped = kgvqa(*TRAIN, "--train-on", "val", "--split", "train", "--set=epochs=1")
    assert "generated_questions" not in swapped


@slow
def test_super_learns_from_generated_questions_with_attributes_in_its_regions(folder):
    options = "--dataset", "gqa", "--preset", "paper", "--set=width=32", "--set=iterations=1"
    options += "--set=attributes=labels", "--set=generated=300", "--set=calibrate=false"
    data = PreparedData.load(Path(kgvqa("prepare", *options)["folder"]))
    examples = data.training_set.examples
    is_region = examples.labels_RN > 0
    described = {examples.texts[row] for row in examples.labels_RN[is_region].tolist()}
    has_box = examples.descriptors_RNG[..., examples.feature_names["region"].index("has_box")]

    assert "red cup" in described and "cup" not in described
    assert has_box[is_region].all()
    report = kgvqa("train", *options, "--set=epochs=1")
    assert report["generated_questions"] == len(data.training_set.pretraining.examples) - 240 > 200


@slow
def test_a_prepared_folder_gives_the_same_run(trained, folder, tmp_path):
    prepared = Path(kgvqa("prepare", *TRAIN[1:])["folder"])
    report = train_and_score(prepared, tmp_path / "runs", [], None, Execution())
    assert results_of(report) == results_of(trained[1])
    assert kgvqa("ask", "--run", report["run"], "-q", "What?", "--labels", "cat")["traversal"]


@slow
def test_a_photo_is_parsed_and_walked(trained, workspace):
    options = "--run", trained[1]["run"], "-q", "On which side is the cup?"
    answer = kgvqa("ask", *options, "--image", CUP_PHOTO)

    assert "cup" in [each["label"] for each in answer["objects"] if each["box"]]
    assert len(answer["traversal"]) == 3
    for step in answer["traversal"]:
        assert [each["word"] for each in step["words"]] == "on which side is the cup".split()
        assert sum(each["weight"] for each in step["words"]) == pytest.approx(1, abs=0.01)
        assert sum(step["objects"]) == pytest.approx(1, abs=0.01)
        assert len(step["objects"]) == len(answer["objects"])
    assert "leads to cup" in output_of("ask", *options, "--labels", "cup")
    assert kgvqa("ask", *options[:2], "-q", "🐈", "--labels", "")["objects"] == []


@slow
def test_a_run_on_gold_graphs_is_scored_and_tuned_on_predicted_ones(trained, folder, tmp_path):
    shutil.copytree(folder, tmp_path / "gqa", ignore=shutil.ignore_patterns("home"))
    (tmp_path / "gqa" / "images").mkdir()
    for number, photo in ((0, CAT_PHOTO), (120, CUP_PHOTO)):
        shutil.copy(photo, tmp_path / "gqa" / "images" / f"{number}.jpg")
    kgvqa("ingest", "dataset", "gqa", "--from", tmp_path / "gqa", "--pixels", "--available-only")
    run = trained[1]["run"]

    for report in (
        kgvqa("eval", "--dataset", "gqa", "--run", run),
        kgvqa("train", "--dataset", "gqa", "--model", "nsm", "--init", run),
    ):
        assert (report["scene_graphs"], report["questions"], report["partial"]) == (
            "predicted",
            2,
            True,
        )
    assert "--model nsm" in error_of("train", "--dataset", "gqa", "--init", run)


@slow
def test_several_runs_vote(trained, folder):
    others = [kgvqa(*TRAIN, "--set=steps=0"), kgvqa("train", "--dataset", "gqa", *TINY)]
    members = [trained[1], *others]

    voted = kgvqa("eval", "--dataset", "gqa", *(f"--run={each['run']}" for each in members))

    assert [each["accuracy"] for each in voted["members"]] == [e["accuracy"] for e in members]
    given = [[result["prediction"] for result in results_of(each)] for each in (voted, *members)]
    assert len({tuple(each) for each in given[1:]}) == 3
    for chosen, *votes in zip(*given, strict=True):
        assert votes.count(chosen) == max(map(votes.count, votes))


def test_unseen_concepts_are_kept_out_of_training_and_scored_alone(folder):
    report = kgvqa(*TRAIN, "--set=unseen_concepts=animal")
    learnt = json.loads((Path(report["run"]) / "answers.json").read_text())["answers"]
    assert not {"cat", "dog"} & {each["text"] for each in learnt}
    assert report["split"] == "val-unseen"
    assert 0 < report["questions"] < 40
    assert kgvqa("eval", "--dataset", "gqa", "--run", report["run"]) == report
    assert "No question of val" in error_of(*TRAIN, "--set=unseen_forms=how many")


@pytest.mark.parametrize(
    ("text", "answer", "is_unseen"),
    [
        ("Are there Teddy Bears?", "no", True),
        ("What is it?", "zebra", True),
        ("What is the catcher made of?", "wood", True),
        ("Of what is the catcher made?", "wood", False),
    ],
)
def test_what_counts_as_unseen(text, answer, is_unseen):
    chosen = TrainingConfig(unseen_concepts="animal, teddy_bear", unseen_forms="what * made of")
    fields = {"answers": [answer], "written_answers": [], "category": None, "splits": []}
    assert unseen_by(chosen)(Question(id=1, image="", text=text, **fields)) == is_unseen


def test_the_papers_preset_starts_from_glove(folder, tmp_path):
    chance = np.random.default_rng(0)
    words = "the what color is on cat dog cup bed red blue green black left right".split()
    vectors = {word: chance.normal(size=32).round(3) for word in words}
    lines = [f"{word} {' '.join(map(str, vector))}" for word, vector in vectors.items()]
    (glove := tmp_path / "Vectors.txt").write_text("\r\n".join(["cat name@a.b 1", *lines]))
    options = "--model", "nsm", "--preset", "paper", "--set=width=32", "--set=epochs=2"
    options += ("--set=generated=0",)

    report = kgvqa("train", "--dataset", "gqa", *options, "--glove", glove)

    assert json.loads((Path(report["run"]) / "run.json").read_text())["shapes"]["text_width"] == 32
    [curve] = kgvqa("runs", report["run"])["runs"][0]["curves"]
    assert len(curve) == 2
    both = vectors["red"] + vectors["cat"]
    encoded = loading.glove_encoder(glove).encode(["Red cat qqq", "qqq"])
    assert encoded == pytest.approx(np.stack([both / np.linalg.norm(both), 0 * both]), abs=1e-5)
    wrong = folder / "val_sceneGraphs.json"
    assert "not a whole English GloVe" in error_of(
        "train", "--dataset", "gqa", *options, "--glove", wrong
    )


def test_the_machine_trains_on_labels_without_boxes(workspace, tmp_path):
    ingest("vqa2", write_vqa2(tmp_path / "vqa2"))
    report = kgvqa("train", "--dataset", "vqa2", *TINY_NSM)
    assert (report["accuracy"], report["scene_graphs"]) == (100, "predicted")


def test_the_official_metrics(workspace, tmp_path):
    """Worked by hand. The answers to 01, 2 and 4 are right, and to the unbalanced 5 but not 6."""

    def record(answer, structural, group=None, entailed=(), detailed="x", balanced=True):
        types = {"structural": structural, "semantic": "attr", "detailed": detailed}
        rest = {"groups": {"global": group}, "entailed": entailed, "isBalanced": balanced}
        return {"imageId": "120", "question": "?", "answer": answer, "types": types, **rest}

    balanced = {
        "01": record("red", "query", "color", ["01", "5", "6"]),
        "2": record("yes", "verify", entailed=["01"]),
        "3": record("blue", "query", "color", ["6"]),
        "4": record("shape", "compare", "kind", ["4"], "twoCommon"),
    }
    others = {key: record("no", "verify", balanced=False) for key in "567"}
    choices = {key: {"valid": ["red", "yes"], "plausible": ["yes"]} for key in balanced}
    answers = {"01": "red", "2": "yes", "3": "red", "4": "shape", "5": "no", "6": "No"}
    folder = write_gqa(tmp_path)
    files = {"balanced_questions": balanced, "all_questions": balanced | others, "choices": choices}
    for name, content in files.items():
        (folder / f"val_{name}.json").write_text(json.dumps(content))
    kgvqa("ingest", "dataset", "gqa", "--from", folder)

    def scores(keys):
        results = [{"questionId": key, "prediction": answers[key]} for key in keys]
        (tmp_path / "results.json").write_text(json.dumps(results))
        return kgvqa("eval", "--dataset", "gqa", "--predictions", tmp_path / "results.json")

    expected = {"accuracy": 75, "questions": 4, "open": 50, "binary": 100, "consistency": 75}
    expected |= {"validity": 100, "plausibility": 50, "distribution": 0.01}
    assert scores(answers).items() >= expected.items()
    assert scores(balanced).items() >= (expected | {"consistency": None}).items()
    assert scores(answers)["categories"] == {"compare": 100, "query": 50, "verify": 100}


@pytest.fixture(scope="module")
def real_graphs(samples):
    return [graph for _, split, graph in gqa.READER.graphs([samples / "gqa"]) if split == "val"]


@given(number=st.integers(0, 2035))
def test_generated_answers_follow_from_the_graph(real_graphs, number):
    graph = real_graphs[number]
    facts = {text for each in graph.objects for text in (each.label, *each.attributes)}
    closed = set("yes no left right top bottom color material shape".split())
    for text, answer in questions.generated(graph, 30, ["unicorn"], str(number)):
        assert answer in facts | closed
        assert not set("{|}") & set(text)
        if found := re.fullmatch(r"On which side is the (.*)\?", text):
            centres = [graph.shares(o.box)[::2] for o in graph.objects if o.label == found[1]]
            assert all((sum(each) < 1) == (answer == "left") for each in centres)
        if re.match(r"(Is there|Are there|Do you see) (an? |any )?unicorns?( there)?\?", text):
            assert answer == "no"


def test_a_nodes_terms_are_typed(real_graphs):
    scene = labelled_scene(random.Random(0).choice(real_graphs))
    for node in scene.nodes:
        kinds = {PROPERTIES[term.property]: term.text for term in node.terms}
        assert kinds["object"] == node.seen.label
        across = [t.share for t in node.terms if PROPERTIES[t.property] == "horizontal position"]
        assert sum(across) == pytest.approx(1, abs=0.1)
    assert scene.links


def test_a_short_training_passes_70_on_the_real_questions(samples, workspace):
    kgvqa("ingest", "dataset", "gqa", "--from", samples / "gqa")
    short = "--set=generated=12000", "--set=epochs=2"
    report = kgvqa("train", "--dataset", "gqa", "--model", "nsm", *short)
    assert (report["questions"], report["scene_graphs"]) == (2275, "gold")
    assert report["accuracy"] >= 70
    for scores in report["relation_prediction"].values():
        assert scores["network"] > scores["commonest"] + 3


def saved_results(folder, answers):
    entries = [{"questionId": key, "prediction": answer} for key, answer in answers.items()]
    (folder / "results.json").write_text(json.dumps(entries))
    return "eval", "--dataset", "gqa", "--predictions", folder / "results.json"


def test_a_results_file_needs_no_pictures_and_is_told_of_its_full_stops(workspace, tmp_path):
    folder = write_gqa(tmp_path / "gqa", pictures=7)
    asked = {key: {"imageId": "n1", "question": "What?", "answer": key} for key in ("no", "mug")}
    (folder / "testdev_balanced_questions.json").write_text(json.dumps(asked))
    assert "testdev" not in kgvqa("ingest", "dataset", "gqa", "--from", folder)["splits"]

    exact = kgvqa(*saved_results(tmp_path, {"no": "no", "mug": "cup"}), "--split", "testdev")
    assert (exact["accuracy"], exact["partial"], "hint" in exact) == (50, False, False)
    evaluate = *saved_results(tmp_path, {"no": "No.", "mug": "A mug!"}), "--split", "testdev"
    assert (kgvqa(*evaluate)["accuracy"], kgvqa(*evaluate, "--stem")["accuracy"]) == (0, 100)
    assert "2 wrong answers differ" in kgvqa(*evaluate)["hint"]


@pytest.mark.parametrize("name", ["val_choices.json", "val_all_questions.json"])
@pytest.mark.parametrize("content", ['{"060": {"valid": ["cat"], "pl', '{"060": 1}', "<html>"])
def test_a_damaged_optional_file_only_costs_its_metrics(tmp_path, caplog, name, content):
    folder = write_gqa(tmp_path / "gqa", pictures=7)
    whole = gqa.READER.questions([folder])
    (folder / name).write_text(content)
    assert gqa.READER.questions([folder]) == whole
    assert name in caplog.text or (name, content) == ("val_all_questions.json", '{"060": 1}')


def test_the_choices_are_not_held_in_memory(tmp_path):
    folder, words = write_gqa(tmp_path / "gqa", pictures=7), [f"word {n}" for n in range(200)]
    choices = {f"0{n}": {"valid": words, "plausible": words[:1]} for n in range(5000)}
    size = (folder / "val_choices.json").write_text(json.dumps(choices), encoding="utf-8-sig")
    tracemalloc.start()
    questions = gqa.READER.questions([folder])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(questions[-1].details["choices"]["valid"]) == words
    assert peak < size / 2 + 2**24
