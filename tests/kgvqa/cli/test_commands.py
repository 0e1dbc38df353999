import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from safetensors.torch import load_file

from kgvqa.cli.main import main
from tests.support import (
    CAT_PHOTO,
    FACTS,
    HUNG_SECONDS,
    KGVQA,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    output_of,
    slow,
    write_dump,
    write_fvqa,
    write_lines,
    write_okvqa,
)


@pytest.fixture
def fvqa(graph, tmp_path):
    folder = write_fvqa(tmp_path / "fvqa")
    ingest("fvqa", folder)
    return folder


@pytest.mark.parametrize("command", ["--help", "status"])
def test_quick_commands_import_nothing_heavy(fvqa, command):
    arguments = [sys.executable, "-X", "importtime", "-m", "kgvqa", command]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "spacy", "polars", "ladybug", "alembic"}
    assert "numpy" not in imported or "neo4j" in imported


def test_an_empty_workspace_says_what_to_do_and_stays_empty(workspace):
    assert "kgvqa ingest conceptnet" in output_of("status")
    assert "kgvqa ingest conceptnet" in error_of("paths", "--question", "Why?", "--labels", "cat")
    assert not workspace.home.exists()


@embedded
@pytest.mark.parametrize("end", ["\n", "\x04"])
def test_in_a_terminal_ask_takes_one_question_after_another(graph, end):
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"Which animal can purr?\n{'x' * 1001}\nWhat can bark?\n{end}".encode())
    command = [*KGVQA, "ask", "--labels", "cat,dog", "--json"]
    done = subprocess.run(command, stdin=terminal, capture_output=True, timeout=HUNG_SECONDS)
    os.close(keyboard), os.close(terminal)

    assert [json.loads(line)["answer"] for line in done.stdout.splitlines()] == ["cat", "dog"]
    assert done.returncode == 0 and b"at most 1000 characters" in done.stderr
    assert "Give --question" in error_of("ask", "--labels", "cat")


@slow
def test_paths_from_a_photo(graph):
    found = kgvqa("paths", "--question", "Is it kept in a zoo?", "--image", CAT_PHOTO, "--all")
    assert found["question_entities"] == ["zoo"]
    assert found["image_entities"] == ["cat"]
    [path] = found["paths"]
    assert path.keys() == {"concepts", "edges", "score", "text"}
    assert path["edges"][1] == {"head": "cat", "relation": "isa", "tail": "animal", "weight": 3}


def test_the_tree_shows_true_directions_and_no_markup(workspace, tmp_path):
    facts = [*FACTS, ("cat", "IsA", "[bold]pet:smile:")]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", facts))
    tree = output_of("paths", "--question", "Is it in a zoo?", "--labels", "cat")
    assert "zoo <-atlocation- animal <-isa- cat" in tree
    assert "tail -partof-> cat" in tree
    assert "[bold]pet:smile: <-isa- cat" in tree


@slow
def test_a_batch_gives_a_line_for_each_line(graph, tmp_path):
    shutil.copy(CAT_PHOTO, tmp_path / "photo.png")
    requests = [
        {"id": 7, "question": "Can birds sing?", "labels": ["bird", "cup"]},
        {"id": "007", "question": "What can it do?", "image": "photo.png"},
        {"question": "') RETURN 1 // 🐈", "labels": []},
    ]
    batch = write_lines(tmp_path / "batch.jsonl", requests)

    lines = output_of("paths", "--batch", batch, "-k", 2, "--json").splitlines()

    first, second, third = map(json.loads, lines)
    alone = kgvqa("paths", "--question", "Can birds sing?", "--labels", "Bird, cup,", "-k", 2)
    assert first == {"id": 7, **alone}
    assert (second["id"], second["image_entities"], len(second["paths"])) == ("007", ["cat"], 2)
    assert third == {"question_entities": [], "image_entities": [], "paths": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["paths", "--question", "Why?"], "either --image or --labels"),
        (["paths", "--question", " ", "--labels", "cat"], "--question"),
        (["paths", "--question", "why " * 300, "--labels", "cat"], "at most 1000 characters"),
        (["paths", "--question", "Why?", "--labels", "cat," * 201], "at most 200"),
        (["ingest", "conceptnet", "nowhere.csv"], "nowhere.csv cannot be opened"),
        (["ingest", "dataset", "fvqa", "--from", "."], "all_qs_dict_release.json"),
        (["train", "--dataset", "clevr"], "fvqa, okvqa"),
        (["train", "--dataset", "fvqa", "--fold", "5"], "0 to 4 or all"),
        (["train", "--dataset", "fvqa", "--fold", "1", "--holdout"], "fold 0 alone"),
        (["train", "--dataset", "okvqa", "--fold", "0"], "has no folds"),
        (["eval", "--dataset", "fvqa"], "either --run or --predictions"),
        (["eval", "--dataset", "fvqa", "--run", "nothing"], "no run 'nothing'"),
        (["eval", "--dataset", "fvqa", "--run", "."], "not a finished run"),
    ],
)
def test_mistakes_are_explained(workspace, arguments, cause):
    assert cause in error_of(*arguments)


def test_fvqas_supporting_facts_are_stored_nowhere(fvqa, workspace):
    assert b"Which animal can purr?" in workspace.catalogue_file.read_bytes()
    assert b"SECRET" not in workspace.catalogue_file.read_bytes()


def test_train_then_eval_on_fvqa(fvqa, workspace, tmp_path):
    trained = kgvqa("train", "--dataset", "fvqa", "--fold", 1, *TINY)

    assert (trained["accuracy"], trained["top3"], trained["questions"]) == (100, 100, 8)
    assert (trained["split"], trained["graph"]["edges"]) == ("test1", len(FACTS))
    results = json.loads(Path(trained["predictions"]).read_text())
    assert results[0] == {"question_id": "4", "answer": "cats"}
    run = Path(trained["run"])
    assert {p.name for p in run.glob("*.*")} == {
        "run.json",
        "answers.json",
        "curves.json",
        "model.safetensors",
        "training_pictures.safetensors",
    }
    assert kgvqa("eval", "--dataset", "fvqa", "--run", run.name) == trained
    assert kgvqa("train", "--dataset", "fvqa", "--fold", 1, *TINY) == trained
    assert kgvqa("status")["runs"] == [
        {"name": run.name, "dataset": "fvqa", "accuracy": {"test1": 100}}
    ]
    assert "folds overlap" in error_of("eval", "--dataset", "fvqa", "--run", run, "--fold", 0)
    assert "--dataset fvqa" in error_of("eval", "--dataset", "okvqa", "--run", run)
    moved = shutil.move(run, tmp_path / "moved")
    assert "100.00" in output_of("eval", "--dataset", "fvqa", "--run", moved)
    (moved / "model.safetensors").write_bytes(b"cut")
    assert "damaged" in error_of("eval", "--dataset", "fvqa", "--run", moved)


def test_all_folds_are_reported_with_their_mean(fvqa):
    trained = kgvqa("train", "--dataset", "fvqa", "--fold", "all", *TINY, "--set=epochs=1")

    assert [fold["fold"] for fold in trained["folds"]] == [0, 1, 2, 3, 4]
    assert trained["accuracy"] == pytest.approx(sum(f["accuracy"] for f in trained["folds"]) / 5)
    assert kgvqa("eval", "--dataset", "fvqa", "--run", trained["run"]) == trained
    third = kgvqa("eval", "--dataset", "fvqa", "--run", trained["run"], "--fold", 3)
    assert third["folds"] == [trained["folds"][3]]
    rescored = kgvqa("eval", "--dataset", "fvqa", "--predictions", trained["predictions"])
    assert (rescored["accuracy"], rescored["top3"]) == (trained["accuracy"], None)


def test_test_answers_change_neither_the_weights_nor_the_predictions(fvqa):
    honest = kgvqa("train", "--dataset", "fvqa", *TINY)
    path = fvqa / "new_dataset_release" / "all_qs_dict_release.json"
    questions = json.loads(path.read_text())
    for result in json.loads(Path(honest["predictions"]).read_text()):
        questions[result["question_id"]]["answer"] = "hidden"
    path.write_text(json.dumps(questions))
    ingest("fvqa", fvqa)

    blind = kgvqa("train", "--dataset", "fvqa", *TINY)

    assert (honest["accuracy"], blind["accuracy"]) == (100, 0)
    assert Path(blind["predictions"]).read_text() == Path(honest["predictions"]).read_text()
    first, second = (load_file(Path(each["run"]) / "model.safetensors") for each in (honest, blind))
    assert all(first[name].equal(second[name]) for name in first)


def test_a_changed_graph_gives_a_new_run(fvqa, tmp_path):
    first = kgvqa("train", "--dataset", "fvqa", *TINY)
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz", FACTS[:3]))
    second = kgvqa("train", "--dataset", "fvqa", *TINY)
    assert second["run"] != first["run"]
    assert second["graph"]["edges"] == 3


def test_holdout_scores_training_images_that_were_not_trained_on(fvqa):
    report = kgvqa("train", "--dataset", "fvqa", "--holdout", *TINY)
    origin = json.loads((Path(report["run"]) / "run.json").read_text())["origin"]
    assert report["split"] == "train0-holdout"
    assert 0 < report["questions"] == 32 - origin["questions"]


def test_okvqa_without_knowledge_needs_no_graph(workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    report = kgvqa("train", "--dataset", "okvqa", *TINY, "--set=paths=0")
    assert report["graph"] is None
    assert report["categories"] == {"Other": 100, "Plants and Animals": 100}
    results = json.loads(Path(report["predictions"]).read_text())
    assert results[0] == {"question_id": 240, "answer": "cat"}


def test_missing_images_are_counted_and_make_scores_partial(fvqa):
    lines = (fvqa / "detections.jsonl").read_text().splitlines()
    (fvqa / "detections.jsonl").write_text("\n".join(lines[3:]))
    options = ["--from", fvqa, "--detections", fvqa / "detections.jsonl"]

    assert "3 of 40 images" in error_of("ingest", "dataset", "fvqa", *options)
    assert kgvqa("status")["datasets"][0]["images"] == 40
    assert ingest("fvqa", fvqa, "--available-only")["partial"]
    report = kgvqa("train", "--dataset", "fvqa", *TINY)
    assert (report["questions"], report["partial"]) == (5, True)
    assert kgvqa("eval", "--dataset", "fvqa", "--predictions", report["predictions"])["partial"]


def test_a_shortened_fold_list_makes_scores_partial(fvqa):
    (fvqa / "Name_Lists" / "test_list_0.txt").write_text("\ufeff0.jpg\r\n\r\n1.jpg\r\n", "utf-8")
    assert ingest("fvqa", fvqa)["partial"]
    report = kgvqa("train", "--dataset", "fvqa", *TINY)
    assert (report["questions"], report["partial"]) == (2, True)
    assert kgvqa("eval", "--dataset", "fvqa", "--predictions", report["predictions"])["partial"]


def test_an_image_on_both_sides_of_a_fold_is_refused(fvqa):
    (fvqa / "Name_Lists" / "test_list_0.txt").write_text("39.jpg")
    assert "39.jpg is in both" in error_of("ingest", "dataset", "fvqa", "--from", fvqa)


def test_results_files_are_checked(workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    results = [{"question_id": str(10 * n), "answer": "cat"} for n in range(24, 32)]

    def saved(entries):
        (tmp_path / "results.json").write_text(json.dumps(entries), encoding="utf-8-sig")
        return "eval", "--dataset", "okvqa", "--predictions", tmp_path / "results.json"

    assert kgvqa(*saved(results))["categories"] == {"Other": 0, "Plants and Animals": 50}
    assert "there are 1 missing (240)." in error_of(*saved(results[1:]))
    strangers = [{"question_id": n, "answer": "a"} for n in range(1, 6)]
    assert "5 unknown to okvqa (1, 2, 3, ...); 1 repeated (260); 2 missing (240, 250)" in error_of(
        *saved([*results[2:], results[2], *strangers])
    )
    assert "a JSON list" in error_of(*saved({"240": "cat"}))


@embedded
def test_a_pipe_without_unicode_gets_the_output(graph, tmp_path, monkeypatch):
    (tmp_path / "own.csv").write_text("猫,is a,cat", encoding="utf-8")
    kgvqa("ingest", "facts", tmp_path / "own.csv")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-m", "kgvqa", "facts", "list", "own.csv"]
    assert subprocess.check_output(command).startswith(b"? is a cat")


def test_a_thousand_questions_share_their_look_ups_and_show_progress(graph, tmp_path, monkeypatch):
    calls = []
    with closing(graph.open()) as opened:
        kind, look_up = type(opened), type(opened).edges_around
    monkeypatch.setattr(kind, "edges_around", lambda *a: calls.append(a) or look_up(*a))
    lines = ({"question": f"Can {n} birds sing?", "labels": ["bird"]} for n in range(1000))
    batch = write_lines(tmp_path / "batch.jsonl", lines)

    result = CliRunner().invoke(main, ["paths", "--batch", str(batch), "--json"])

    found = list(map(json.loads, result.stdout.splitlines()))
    assert [each["paths"][0]["text"] for each in found] == ["bird can sing"] * 1000
    assert all("bird" in each["question_entities"] for each in found)
    assert len(calls) == 1
    assert "1,000/1,000" in result.stderr
