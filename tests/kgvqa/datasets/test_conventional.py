"""VQA v2, VQA-CP v2 and Visual7W through the commands."""

import gzip
import json
from collections import Counter
from pathlib import Path

import pytest

from ingest.datasets import visual7w
from tests.support import (
    ASKED,
    TINY,
    error_of,
    ingest,
    kgvqa,
    output_of,
    results_of,
    vqa_records,
    write_dump,
    write_visual7w,
    write_vqa2,
    write_vqacp2,
)

TRAIN = "train", "--dataset", "vqa2", *TINY


def origin_of(report):
    return json.loads((Path(report["run"]) / "run.json").read_text())["origin"]


@pytest.fixture
def vqa2(workspace, tmp_path):
    assert ingest("vqa2", write_vqa2(tmp_path / "vqa2"))["splits"] == {
        "test": 8,
        "testdev": 2,
        "train": 24,
        "val": 8,
    }
    return tmp_path / "vqa2"


def test_vqa2_is_scored_by_type_and_uses_the_graph_only_when_asked(vqa2, tmp_path):
    report = kgvqa(*TRAIN)
    assert (report["accuracy"], report["split"], report["graph"]) == (100, "val", None)
    assert report["categories"] == {"number": 100, "other": 100}
    assert report["question_types"] == {"what": 100, "what is this": 100}
    assert kgvqa(*TRAIN, "--set=picture=false")["accuracy"] == 25
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
    knowing = kgvqa(*TRAIN, "--knowledge")
    assert knowing["graph"]["edges"] == 10
    assert kgvqa(*TRAIN, "--set=knowledge=true") == knowing


def test_training_on_val_too_writes_a_submission(vqa2):
    report = kgvqa(*TRAIN, "--train-on", "train+val")

    assert (report["accuracy"], report["split"], origin_of(report)["questions"]) == (
        None,
        "test",
        32,
    )
    expected = [{"question_id": 10 * n, "answer": list(ASKED)[n % 4]} for n in range(32, 40)]
    assert results_of(report) == expected
    evaluate = "eval", "--dataset", "vqa2", "--run", report["run"]
    assert results_of(kgvqa(*evaluate, "--split", "test-dev")) == expected[:2]
    assert "no answers to score against" in output_of(*evaluate)
    assert "trained on val" in error_of(*evaluate, "--split", "val")
    assert "has test, testdev, train, val" in error_of(*evaluate, "--split", "dev")
    assert "lacks answers" in error_of(*TRAIN, "--train-on", "train,test")
    rescoring = "eval", "--dataset", "vqa2", "--predictions", report["predictions"]
    assert "not public" in error_of(*rescoring, "--split", "test")


def test_a_test_split_without_pictures_is_left_out(vqa2):
    lines = (vqa2 / "detections.jsonl").read_text().splitlines()
    (vqa2 / "detections.jsonl").write_text("\n".join(lines[:32]))
    summary = ingest("vqa2", vqa2)
    assert (summary["splits"], summary["partial"]) == ({"train": 24, "val": 8}, False)
    report = kgvqa(*TRAIN, "--train-on", "train,val")
    assert (report["accuracy"], report["predictions"], report["questions"]) == (None, None, 0)


def test_extra_questions_are_learnt_but_never_those_about_scored_pictures(vqa2, tmp_path):
    questions, annotations = vqa_records(range(16, 28))
    for question, annotation in zip(questions, annotations, strict=True):
        question["question"] = "Is it known?"
        annotation["answers"] = [{"answer": "known" if question["image_id"] < 24 else "leaked"}]
    (tmp_path / "VG_questions.json").write_text(json.dumps({"questions": questions}))
    (tmp_path / "VG_annotations.json").write_text(json.dumps({"annotations": annotations}))
    assert ingest("vqa2", vqa2, "--extra", tmp_path / "VG_questions.json")["splits"]["extra"] == 12

    report = kgvqa(*TRAIN, "--set=epochs=8")

    assert (origin_of(report)["questions"], report["questions"]) == (32, 8)
    assert "leaked" not in (Path(report["run"]) / "answers.json").read_text()
    asked = kgvqa("ask", "--run", report["run"], "-q", "Is it known?", "--labels", "cat")
    assert asked["answer"] == "known"
    assert origin_of(kgvqa(*TRAIN, "--train-on", "train,val"))["questions"] == 44


def test_vqacp2_draws_on_both_folders_and_cannot_start_from_vqa2(vqa2):
    write_vqacp2(vqa2)
    assert ingest("VQA-CP-v2", vqa2)["splits"] == {"test": 8, "train": 24}
    report = kgvqa("train", "--dataset", "vqacp2", *TINY)
    assert (report["accuracy"], report["split"]) == (100, "test")
    parent = kgvqa(*TRAIN)["run"]
    assert "would be scored on" in error_of("train", "--dataset", "vqacp2", "--init", parent)


def test_the_order_of_choices_does_not_depend_on_the_answer(tmp_path):
    first, second = (
        visual7w.READER.questions([write_visual7w(tmp_path / n, int(n))]) for n in "02"
    )
    assert [q.choices for q in first] == [q.choices for q in second]
    assert len({q.choices.index(q.answers[0]) for q in first}) == 4


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_visual7w_picks_one_of_the_choices(workspace, tmp_path, preset):
    ingest("visual7w", write_visual7w(tmp_path / "v7w"))
    options = "--preset", preset, *TINY, "--set=iterations=2", "--set=epochs=12"
    report = kgvqa("train", "--dataset", "visual7w", *options)

    assert report["categories"] == {"what": 100, "who": 100}
    first = {"qa_id": 40, "question": "What is this?", "candidates": [{"answer": "The cat."}]}
    results = results_of(report)
    assert results[0] == first
    results[0]["candidates"][0]["answer"], results[1]["candidates"][0]["answer"] = "THE CAT.", "dog"
    (tmp_path / "results.json").write_text(json.dumps(results))
    rescored = kgvqa("eval", "--dataset", "visual7w", "--predictions", tmp_path / "results.json")
    assert rescored["categories"] == {"what": 100, "who": 75}
    assert "choices" in error_of("ask", "--run", report["run"], "-q", "What?", "--labels", "cat")


def test_the_real_choices_give_no_position_away(samples):
    questions = visual7w.READER.questions([samples / "visual7w"])
    places = Counter(question.choices.index(question.answers[0]) for question in questions)
    assert [count / 15_223 for count in places.values()] == pytest.approx([0.25] * 4, abs=0.015)


def test_real_vqa2_records_score_the_same_in_vqacp2s_layout(samples, workspace, tmp_path):
    """No real VQA-CP file was at hand. The oracle counts the references that are "yes"."""
    for split, subset in (("train", "train2014"), ("test", "val2014")):
        names = f"OpenEnded_mscoco_{subset}_questions", f"mscoco_{subset}_annotations"
        for name, part in zip(names, ("questions", "annotations"), strict=True):
            content = gzip.decompress((samples / "vqa2" / f"v2_{name}.json.gz").read_bytes())
            records = [each | {"coco_split": subset} for each in json.loads(content)[part][:600]]
            (tmp_path / f"vqacp_v2_{split}_{part}.json").write_text(json.dumps(records))
    options = "--detections", samples / "vqa2" / "detections.jsonl.gz", "--available-only"
    results = [{"question_id": each["question_id"], "answer": "yes"} for each in records]
    (tmp_path / "yes.json").write_text(json.dumps(results))
    matches = [sum(a["answer"] == "yes" for a in each["answers"]) for each in records]
    expected = 100 * sum([0, 0.3, 0.6, 0.9, 1][min(n, 4)] for n in matches) / 589

    for name, folder in (("vqa2", samples / "vqa2"), ("vqacp2", tmp_path)):
        kgvqa("ingest", "dataset", name, "--from", folder, *options)
        report = kgvqa("eval", "--dataset", name, "--predictions", tmp_path / "yes.json")
        assert report["accuracy"] == pytest.approx(expected, abs=0.005)
        assert report["categories"].keys() == {"yes/no", "number", "other"}
