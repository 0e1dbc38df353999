"""What a released kgvqa stored opens whole, and its runs answer as they did."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing

import pytest

from kgvqa import Workspace
from supervqa.data.prepared import PreparedData
from supervqa.run import Run
from tests.releases.record import FACTS, PATHS, RUNS, restore, write_album
from tests.support import CUP_PHOTO, ROOT, error_of, ingest, kgvqa, output_of, read_only

pytestmark = pytest.mark.slow

ARCHIVES = sorted((ROOT / "tests" / "releases").glob("*.tar.xz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name.partition(".")[0])
def unpacked(request, tmp_path_factory):
    with tarfile.open(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("release"), filter="data")
    return folder


@pytest.fixture
def expected(unpacked, workspace):
    """What the release answered. The workspace is a copy of the one that it stored."""
    shutil.copytree(unpacked / "home", workspace.home)
    return json.loads((unpacked / "expected.json").read_text())


@pytest.mark.parametrize("kind", ["embedded", "neo4j"])
def test_the_graph_opens_with_its_own_facts(expected, unpacked, kind, request, tmp_path):
    if kind == "neo4j":
        shutil.rmtree(Workspace.from_environment().home / "graph")
        restore(request.getfixturevalue("neo4j"), json.loads((unpacked / "neo4j.json").read_text()))

    def assert_whole():
        for name in FACTS:
            assert kgvqa("facts", "list", name)["facts"] == expected[kind]["facts"][name]
        assert kgvqa("status")["graph"] == expected[kind]["info"]
        walks = [path["edges"] for path in kgvqa(*PATHS)["paths"]]
        assert walks == [path["edges"] for path in expected[kind]["paths"]] != []

    assert_whole()
    asked = kgvqa("ask", "-q", "Who supplies this?", "--labels", "torque wrench")
    assert (asked["answers"], asked["source"]) == (["müller gmbh"], "facts")
    (more := tmp_path / "more.csv").write_text("head,relation,tail\nvice,used for,holding\n")
    kgvqa("ingest", "facts", more)
    kgvqa("ingest", "conceptnet", unpacked / "inputs" / "dump.csv.gz")
    kgvqa("facts", "remove", more)
    assert_whole()


def test_the_catalogue_has_its_data_sets_runs_and_scores(expected):
    status = kgvqa("status")
    assert {key: status[key] for key in ("datasets", "runs")} == expected["status"]
    assert [len(run["curves"]) for run in kgvqa("runs")["runs"]] == [1] * len(RUNS)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_the_same_outputs_from_the_same_tensors(expected, workspace, name):
    stored = expected["runs"][name]
    examples = PreparedData.load(workspace.prepared / stored["prepared"]).evaluation_set.examples

    predictions = Run.load(workspace.runs / stored["run"]).predict(examples)

    for prediction, (answer, confidences) in zip(predictions, stored["predictions"], strict=True):
        assert prediction.answers[0].text == answer
        assert prediction.confidences == pytest.approx(confidences, rel=0.01, abs=1e-20)


@pytest.mark.parametrize("name", RUNS)
def test_a_runs_accuracy_does_not_fall(expected, name):
    stored = expected["runs"][name]
    report = kgvqa("eval", "--dataset", stored["report"]["dataset"], "--run", stored["run"])
    assert report["questions"] == stored["report"]["questions"]
    assert report["accuracy"] >= stored["report"]["accuracy"] - 0.5


@pytest.mark.parametrize("name", RUNS)
def test_the_same_command_reports_the_finished_run(expected, workspace, name):
    folder = workspace.runs / expected["runs"][name]["run"]
    weights = (folder / "model.safetensors").read_bytes()
    assert kgvqa("train", *RUNS[name])["run"] == str(folder)
    assert (folder / "model.safetensors").read_bytes() == weights
    assert len(kgvqa("runs")["runs"]) == len(RUNS)


def test_its_runs_answer_and_can_be_fine_tuned(expected):
    runs = {name: stored["run"] for name, stored in expected["runs"].items()}
    asked = "ask", "-q", "What is this about?", "--image", CUP_PHOTO
    assert kgvqa(*asked, "--run", runs["pixels"])["answer"] == "breakfast"
    assert kgvqa(*asked, "--run", runs["nsm"])["traversal"]
    tuned = kgvqa("train", "--dataset", "album", "--init", runs["pixels"], "--set=epochs=1")
    assert tuned["accuracy"] == 100
    compared = kgvqa("runs", runs["pixels"], tuned["run"])
    assert compared["paired"]["questions"] == tuned["questions"]
    assert "paths" not in compared["differing"]
    assert "epochs=1" in output_of("runs")


@pytest.mark.parametrize("name", ["super", "nsm"])
def test_a_prepared_folder_still_trains(expected, workspace, name):
    stored = expected["runs"][name]
    command = sys.executable, "-m", "supervqa", workspace.prepared / stored["prepared"]
    report = json.loads(subprocess.check_output([*command, "--set=epochs=2"]))
    assert report["questions"] == stored["report"]["questions"]
    scored = kgvqa("eval", "--dataset", report["dataset"], "--run", report["run"])
    assert scored["accuracy"] == pytest.approx(report["accuracy"], abs=3)
    assert report["accuracy"] > 30


@pytest.mark.parametrize("inner", ["", "moved"])
def test_its_runs_are_not_scored_on_their_training_photos(expected, tmp_path, inner):
    run = expected["runs"]["pixels"]["run"]
    evaluate = "eval", "--dataset", "album", "--run", run
    kgvqa("ingest", "dataset", "album", "--from", write_album(tmp_path / "same", inner))
    assert kgvqa(*evaluate)["questions"] == 4

    swapped = write_album(tmp_path / "swapped", inner, ("test", "train"))
    kgvqa("ingest", "dataset", "album", "--from", swapped)
    assert "would be scored on" in error_of("train", "--dataset", "album", "--init", run)
    assert "8 of the 8 pictures" in error_of(*evaluate)


def test_nor_under_another_data_sets_name(expected, unpacked, tmp_path):
    folder = shutil.copytree(unpacked / "inputs" / "depot", tmp_path / "depot")
    table = folder / "questions.csv"
    table.write_text(table.read_text().replace(",train", ",test", 5))
    ingest("another", folder)
    tune = "train", "--dataset", "another", "--init", expected["runs"]["super"]["run"]
    assert "5 of the 405 pictures" in error_of(*tune)


def test_a_run_whose_data_set_is_no_longer_known_is_not_scored_on_its_successor(
    expected, workspace, unpacked
):
    with closing(sqlite3.connect(workspace.catalogue_file)) as catalogue, catalogue:
        catalogue.execute("UPDATE datasets SET version = 'later' WHERE name = 'depot'")
    evaluate = "eval", "--dataset", "depot", "--run", expected["runs"]["super"]["run"]
    assert "Ingest depot as it was" in error_of(*evaluate)
    ingest("depot", unpacked / "inputs" / "depot")
    assert kgvqa(*evaluate)["questions"] == 400


def test_it_can_be_queried_without_the_right_to_write(expected, workspace, tmp_path, monkeypatch):
    asked = "ask", "-q", "What is this used for?", "--labels", "torque wrench"
    kgvqa(*PATHS)
    kgvqa(*asked)
    cache = shutil.copytree(os.environ["KGVQA_CACHE"] + "/text", tmp_path / "cache" / "text").parent
    monkeypatch.setenv("KGVQA_CACHE", str(cache))
    for lock in workspace.home.rglob("*.lock"):
        lock.unlink()
    with read_only(workspace.home, cache) as run:
        assert json.loads(run(*asked).stdout)["answer"] == "tightening bolts"
        assert json.loads(run("status").stdout)["runs"] == expected["status"]["runs"]
        assert len(json.loads(run("facts", "list").stdout)["files"]) == len(FACTS)
        assert "a folder you may write to" in run("facts", "remove", "tools.csv").stderr
    runs = kgvqa("runs")
    with read_only(workspace.home) as run:
        assert json.loads(run("runs").stdout) == runs
