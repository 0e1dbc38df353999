"""`ask`, by evidence alone and with a run, and `ablate`."""

import json
import shutil
from pathlib import Path

import pytest

from kgvqa import Engine, KgvqaError
from tests.support import (
    ASKED,
    CAT_PHOTO,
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

EVERYTHING = "cat,dog,cup,knife"


def ask(question, labels=EVERYTHING, *options):
    return kgvqa("ask", "--question", question, "--labels", labels, *options)


@pytest.fixture
def fvqa(graph, tmp_path):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))


@pytest.mark.parametrize(
    ("question", "labels", "answer", "fact"),
    [
        ("Which animal can purr?", EVERYTHING, "cat", "cat can purr"),
        ("Which object is for slicing?", EVERYTHING, "knife", "knife is used for cut"),
        ("What is this used for?", "cup", "drink", "cup is used for drink"),
        ("What can a dog do?", "dog,cup", "bark", "dog can bark"),
    ],
)
def test_evidence_alone_answers_and_cites(graph, question, labels, answer, fact):
    result = ask(question, labels)
    assert (result["answer"], result["paths"][0]["text"]) == (answer, fact)
    assert all(answer in path["concepts"] for path in result["paths"])
    confidences = [result["confidence"], *(each["confidence"] for each in result["runners_up"])]
    assert confidences == sorted(confidences, reverse=True)
    assert 0 < sum(confidences) <= 1
    assert fact in output_of("ask", "--question", question, "--labels", labels)


@embedded
@pytest.mark.parametrize(
    ("question", "labels"),
    [("What is it for?", "flux capacitor"), ("Why?", ","), ("When was the treaty signed?", "cup")],
)
def test_without_evidence_it_does_not_know(graph, question, labels):
    result = ask(question, labels)
    assert (result["answer"], result["confidence"], result["paths"]) == (None, 0, [])
    assert "I don't know" in output_of("ask", "--question", question, "--labels", labels)


@slow
@embedded
def test_a_batch_and_python_answer_as_single_commands_do(graph, tmp_path):
    shutil.copy(CAT_PHOTO, tmp_path / "photo.png")
    requests = [
        {"id": n, "question": q, "labels": EVERYTHING} for n, q in enumerate(ASKED.values())
    ]
    photo = {"question": "Which animal can purr?", "image": "photo.png", "k": 1}
    batch = write_lines(tmp_path / "batch.jsonl", [*requests, photo])

    *lines, last = map(json.loads, output_of("ask", "--batch", batch, "--json").splitlines())

    assert lines == [{"id": each["id"], **ask(each["question"])} for each in requests]
    assert (last["answer"], len(last["paths"])) == ("cat", 1)
    with Engine() as engine:
        assert engine.ask(ASKED["cat"], labels=EVERYTHING).to_json() == ask(ASKED["cat"])


@embedded
def test_a_run_gives_answers_that_training_never_had(store, tmp_path):
    pairs = """owl:hoot cow:moo duck:quack lion:roar bee:sting frog:croak horse:gallop snake:hiss
        wolf:howl pig:oink bell:ring clock:tick pen:write oven:bake ball:bounce boat:float
        lamp:shine kite:fly drum:boom broom:sweep"""
    things, deeds = zip(*(pair.split(":") for pair in pairs.split()), strict=True)
    facts = [(thing, "CapableOf", deed) for thing, deed in zip(things, deeds, strict=True)]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.gz", facts))
    folder = write_fvqa(tmp_path / "fvqa", count=20)
    questions = {
        n: {"question": f"Which one can {deeds[n]}?", "answer": things[n], "img_file": f"{n}.jpg"}
        for n in range(20)
    }
    (folder / "new_dataset_release" / "all_qs_dict_release.json").write_text(json.dumps(questions))
    seen = [
        {"image": f"{n}.jpg", "objects": [{"label": things[n - step]} for step in (0, 3, 7)]}
        for n in range(20)
    ]
    write_lines(folder / "detections.jsonl", seen)
    ingest("fvqa", folder)

    report = kgvqa("train", "--dataset", "fvqa", *TINY)

    assert (report["accuracy"], report["questions"]) == (100, 4)
    assert "owl" not in str(
        json.loads((Path(report["run"]) / "answers.json").read_text())["answers"]
    )
    result = ask("Which one can hoot?", "kite,owl,oven", "--run", report["run"])
    assert (result["answer"], result["paths"][0]["text"]) == ("owl", "owl can hoot")
    assert ask("Why?", "flux capacitor", "--run", report["run"])["answer"] is None


@slow
@embedded
@pytest.mark.parametrize(
    "options", [["--preset=paper"], ["--set=path_encoder=graph"], ["--fold=all"]]
)
def test_any_run_answers_where_there_is_no_data_set(fvqa, workspace, tmp_path, options):
    run = kgvqa("train", "--dataset", "fvqa", *TINY, "--set=epochs=1", *options)["run"]
    before = ask(ASKED["cup"], "cup", "--run", run)
    moved = shutil.move(run, tmp_path / "moved")
    shutil.rmtree(workspace.home)
    kgvqa("ingest", "conceptnet", tmp_path / "dump.csv.gz")

    assert ask(ASKED["cup"], "cup", "--run", moved) == before
    assert before["answer"]


def test_people_see_the_written_form_and_a_run_without_knowledge_needs_no_graph(
    workspace, tmp_path
):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    run = kgvqa("train", "--dataset", "okvqa", *TINY, "--set=paths=0")["run"]
    result = ask(ASKED["dog"], "dog", "--run", run)
    assert (result["answer"], result["paths"]) == ("dogs", [])


def test_a_missing_run_or_graph_is_explained(workspace):
    question = "ask", "--question", "Why?", "--labels", "cat"
    assert "kgvqa ingest conceptnet" in error_of(*question)
    assert "no run 'nothing'" in error_of(*question, "--run", "nothing")
    with pytest.raises(KgvqaError, match="not a finished run"):
        Engine(run=".")


@slow
@embedded
def test_confidence_is_calibrated_on_training_images(graph, tmp_path):
    folder = write_fvqa(tmp_path / "fvqa", count=600)
    path = folder / "new_dataset_release" / "all_qs_dict_release.json"
    questions = json.loads(path.read_text())
    for number, question in questions.items():
        if int(number) % 3 == 0:
            question["answer"] = f"unforeseeable {number}"
    path.write_text(json.dumps(questions))
    ingest("fvqa", folder)

    raw, calibrated = (
        kgvqa("train", "--dataset", "fvqa", *TINY, "--set=batch_size=64", f"--set=calibrate={each}")
        for each in ("false", "true")
    )

    assert calibrated["accuracy"] == raw["accuracy"]
    assert calibrated["calibration_error"] < raw["calibration_error"]


@slow
@embedded
def test_ablate_compares_variants_over_seeds(fvqa):
    command = (
        "ablate",
        "No_Graph",
        "iterations=2,gating=false",
        "--dataset",
        "fvqa",
        "--seeds",
        2,
        *TINY,
    )

    table = kgvqa(*command)

    assert [row["variant"] for row in table["variants"]] == ["full", *command[1:3]]
    assert len({run for row in table["variants"] for run in row["runs"]}) == 6
    alone = kgvqa(
        "train", "--dataset", "fvqa", *TINY, "--set=paths=0", "--set=calibrate=false", "--seed=1"
    )
    row = table["variants"][1]
    assert (row["runs"][1], row["scores"][1]) == (alone["run"], alone["accuracy"])
    assert f"{row['accuracy']:.2f}" in output_of(*command)
    assert "no-memory" in error_of("ablate", "no-brain", "--dataset", "fvqa")
