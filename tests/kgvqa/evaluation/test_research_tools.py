"""A row for each question, comparing two runs, outside models, and removing things."""

import csv
import json
import shutil
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import kgvqa as package
from supervqa.data.prepared import PreparedData
from supervqa.files import run_lock
from supervqa.intervals import interval
from tests.support import (
    ASKED,
    CAT_PHOTO,
    TINY,
    TINY_NSM,
    error_of,
    ingest,
    kgvqa,
    output_of,
    write_dump,
    write_features,
    write_fvqa,
    write_gqa,
    write_lines,
    write_okvqa,
    write_vqa2,
)

VAL = {10 * n: list(ASKED)[n % 4] for n in range(24, 32)}


@pytest.fixture(scope="module")
def _trained(tmp_path_factory):
    """A workspace with a run that learns OK-VQA, and one that has hardly begun."""
    folder = tmp_path_factory.mktemp("research")
    (write_okvqa(folder / "okvqa") / "val2014").mkdir()
    shutil.copy(CAT_PHOTO, folder / "okvqa/val2014/COCO_val2014_000000000024.jpg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KGVQA_HOME", str(folder / "home"))
        kgvqa("ingest", "conceptnet", write_dump(folder / "dump.csv.gz"))
        ingest("okvqa", folder / "okvqa")
        blind = ["--set=picture=false", "--set=answers=1", "--set=answer_head=classifier"]
        reports = [kgvqa("train", "--dataset", "okvqa", *TINY, *more) for more in (blind, [])]
    return folder, [Path(report["run"]).name for report in reports]


@pytest.fixture
def runs(_trained, workspace, tmp_path, monkeypatch):
    shutil.copytree(_trained[0] / "home", workspace.home)
    monkeypatch.chdir(tmp_path)
    return _trained[1]


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from([0, 0.3, 0.6, 1]), min_size=1, max_size=4), min_size=60))
def test_the_interval_is_scipys_bootstrap_of_pictures(pictures):
    sums, counts = np.array([[sum(each), len(each)] for each in pictures]).T
    expected = stats.bootstrap(
        (sums, counts),
        lambda a, b, axis: 100 * a.sum(axis) / b.sum(axis),
        paired=True,
        method="percentile",
        rng=np.random.default_rng(1),
    ).confidence_interval
    found = interval((n, score, 1) for n, each in enumerate(pictures) for score in each)
    assert found == pytest.approx(expected, abs=0.01 + 0.1 * (expected.high - expected.low))


def test_questions_about_one_picture_do_not_narrow_the_interval():
    """The normal approximation gives 50 ± 9.8 for 100 coins."""
    alone = interval((n, n % 2, 1) for n in range(100))
    assert alone == pytest.approx([40.2, 59.8], abs=1.3)
    assert interval((n, n % 2, 1) for n in range(100) for _ in range(9)) == alone
    assert interval([("only", 1, 1), ("only", 0, 1)]) is None


def test_details_have_each_questions_answer_score_and_facts(runs):
    report = kgvqa("eval", "--dataset", "okvqa", "--run", runs[1], "--details", "rows.JSONL")
    rows = lines_of(report["details"])

    assert [(row["question_id"], row["references"]) for row in rows] == [
        (key, [label] * 10) for key, label in VAL.items()
    ]
    assert 100 * fmean(row["score"] for row in rows) == report["accuracy"] == 100
    assert report["interval"] == [100, 100]
    cat = rows[0]
    assert (cat["answer"], cat["category"], cat["split"]) == ("cat", "Plants and Animals", "val")
    assert any("purr" in path for path in cat["paths"])

    shown = package.explain("okvqa", 240, runs[1], output="cat.html")
    assert [path["text"] for path in shown["paths"]] == cat["paths"]
    assert (shown["score"], shown["confidence"]) == pytest.approx((1, cat["confidence"]), abs=1e-3)
    assert "data:image/jpeg" in Path("cat.html").read_text()
    asked = kgvqa("ask", "--run", runs[1], "-q", ASKED["cat"], "--labels", "cat")
    assert shown["paths"] == asked["paths"]


def test_a_question_is_explained_without_a_run_and_by_a_state_machine(runs, tmp_path):
    printed = output_of("explain", "--dataset", "okvqa", "--id", "250")
    assert all(text in printed for text in (ASKED["dog"], "scores 100%", "bark"))

    kgvqa("ingest", "dataset", "gqa", "--from", write_gqa(tmp_path / "gqa", pictures=14))
    brief = "--set=generated=0", "--set=epochs=1"
    run = kgvqa("train", "--dataset", "gqa", *TINY_NSM, *brief)["run"]
    [row, *_] = lines_of(package.evaluate("gqa", run, details="gqa.jsonl")["details"])
    shown = kgvqa("explain", "--dataset", "gqa", "--id", row["question_id"], "--run", run)
    assert (shown["answer"], len(shown["traversal"])) == (row["answer"], 3)


def test_a_table_of_details_keeps_formulas_as_text(runs):
    answers = dict.fromkeys(VAL, "=1+1") | {240: "cat", 250: 'é, "so"\nthere'}
    report = package.evaluate("okvqa", predictions=answers, details="rows.csv")
    with Path("rows.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["answer"] for row in rows[:3]] == ["cat", answers[250], "'=1+1"]
    assert ([row["score"] for row in rows[:2]], report["accuracy"]) == (["1.0", "0.0"], 12.5)


def test_two_runs_are_compared_question_by_question(runs):
    paired = kgvqa("runs", *runs)["paired"]
    gained = {row["question_id"]: row["answers"] for row in paired["gained"]}
    assert gained == {key: ["cat", label] for key, label in VAL.items() if label != "cat"}
    assert (paired["lost"], paired["difference"], paired["questions"]) == ([], 75, 8)
    assert 0 < paired["interval"][0] < 75 < paired["interval"][1] <= 100

    mirrored = package.compare(*runs[::-1])["paired"]
    assert (len(mirrored["lost"]), mirrored["difference"]) == (6, -75)
    assert "differs by +75.00" in output_of("runs", *runs)
    kgvqa("eval", "--dataset", "okvqa", "--run", runs[0], "--stem")
    assert kgvqa("runs", *runs)["paired"] == paired


def test_scores_from_before_a_changed_ingest_are_not_paired(runs, tmp_path):
    annotations = write_okvqa(tmp_path / "okvqa") / "mscoco_val2014_annotations.json"
    annotations.write_text(annotations.read_text().replace('"cat"', '"lion"'))
    ingest("okvqa", annotations.parent)
    result = kgvqa("runs", *runs)
    assert result["paired"] is None
    assert f"kgvqa eval --dataset okvqa --run {runs[0]}" in result["hint"]


def test_an_outside_model_gets_the_facts_but_no_test_answer(runs, _trained):
    asked = list(package.questions("okvqa", k=2))
    assert [(each.id, each.labels, each.answers) for each in asked] == [
        (key, [label], []) for key, label in VAL.items()
    ]
    assert [each.image and each.image.parent for each in asked[:2]] == [
        _trained[0] / "okvqa/val2014",
        None,
    ]
    found = kgvqa("paths", "-q", ASKED["cat"], "--labels", "cat", "-k", 2)
    assert asked[0].paths == [path["text"] for path in found["paths"]]
    assert next(package.questions("okvqa", "train", k=0))[4:] == ([], [], ["cats"] * 10)

    printed = output_of("questions", "--dataset", "okvqa", "-k", 2).splitlines()
    assert list(map(json.loads, printed)) == [each.to_json() for each in asked]
    answers = {each.id: each.labels[0] for each in asked}
    assert package.evaluate("okvqa", predictions=answers)["accuracy"] == 100


LOGS = {
    "llava": lambda key, answer, truth: (
        {"question_id": key, "prompt": "Why?", "text": answer, "answer_id": "x", "answer": truth}
    ),
    "lmms-eval": lambda key, answer, truth: (
        {"doc_id": 0, "doc": {"question_id": str(key), "answer": truth, "image": {}}}
        | {"target": truth, "resps": [["?"]], "filtered_resps": [answer]}
    ),
    "lmms-eval without documents": lambda key, answer, truth: (
        {"doc_id": 0, "target": truth, "filtered_resps": f"{answer.title()}."}
        | {"submission": {"image": f"{key}.jpg", "answer": answer}}
    ),
    "plain": lambda key, answer, truth: {"question_id": key, "text": "Why?", "answer": answer},
    "plain, with keys of its own": lambda key, answer, truth: (
        {"question_id": key, "answer": answer, "image": {"id": 1}, "text": ["why"], "prompt": ""}
    ),
}


@pytest.mark.parametrize("layout", LOGS)
def test_the_answers_that_other_tools_log_are_scored(runs, layout):
    entries = [LOGS[layout](key, "cat", truth) for key, truth in VAL.items()]
    file = write_lines(Path("answers.jsonl"), entries)
    assert kgvqa("eval", "--dataset", "okvqa", "--predictions", file)["accuracy"] == 25
    file.write_text("\ufeff\n" + file.read_text().replace("\n", "\r\n\r\n"), encoding="utf-8")
    assert kgvqa("eval", "--dataset", "okvqa", "--predictions", file)["accuracy"] == 25


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"question_id": 240, "text": "Which animal can purr?"}', "lacks its id or answer"),
        ('{"doc_id": 0, "filtered_resps": ["cat"]}', "has not logged the id"),
        ('{"question_id": 240, "answer": "cat"}\n\n{"question_id": 25', "line 3"),
    ],
)
def test_a_log_that_cannot_be_scored_says_why(runs, text, cause):
    Path("answers.jsonl").write_text(text)
    assert cause in error_of("eval", "--dataset", "okvqa", "--predictions", "answers.jsonl")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("eval --dataset okvqa --run none --details rows.txt", ".jsonl or .csv or .html"),
        ("eval --dataset okvqa --predictions a.jsonl --details a.jsonl", "is the results file"),
        ("explain --dataset okvqa --id 7", "such as 0"),
        ("explain --dataset okvqa", "--dataset with --id"),
        ("explain --dataset gqa --id 7", "kgvqa ingest dataset gqa"),
        ("questions --dataset okvqa --split test", "It has train, val"),
        ("questions --dataset fvqa --fold all", "one fold at a time"),
        ("remove dataset fvqa", "It has okvqa"),
    ],
)
def test_mistakes_are_explained(runs, arguments, cause):
    write_lines(Path("a.jsonl"), [{"question_id": key, "answer": "cat"} for key in VAL])
    assert cause in error_of(*arguments.split())


def test_removing_a_run_leaves_the_other_whole(runs, workspace):
    with run_lock(workspace.runs / runs[0]):
        assert "is being trained" in error_of("remove", "run", runs[0])
    assert kgvqa("remove", "run", workspace.runs / runs[0])["bytes"] > 10_000

    assert [run["name"] for run in kgvqa("runs")["runs"]] == runs[1:]
    assert [p.name for p in workspace.runs.glob("[!.]*")] == runs[1:]
    assert [p.name[:-14] for p in workspace.predictions.iterdir()] == runs[1:]
    assert kgvqa("runs")["runs"][0]["accuracy"] == {"val": 100}


def test_nothing_outside_the_workspace_is_removed(runs, workspace, tmp_path):
    outside = shutil.copytree(workspace.runs / runs[0], tmp_path / runs[0])
    (workspace.runs / "link").symlink_to(outside)
    before = sorted(outside.rglob("*"))
    for name in (
        outside,
        f"./{runs[0]}",
        f"../../{runs[0]}",
        "..",
        ".",
        "",
        ".locks",
        f"{runs[0]}/curves",
        "*",
    ):
        assert "`kgvqa runs` lists" in error_of("remove", "run", name)
    package.remove_run("link")
    package.remove_run(runs[0])
    assert sorted(outside.rglob("*")) == before
    assert [p.name for p in workspace.runs.glob("[!.]*")] == runs[1:]


@pytest.mark.parametrize("catalogue", ["sqlite", "postgresql"])
def test_removing_a_data_set_keeps_its_files_and_its_runs(workspace, tmp_path, catalogue, request):
    if catalogue == "postgresql":
        request.getfixturevalue("postgresql")
    folder, features = write_vqa2(tmp_path / "vqa2"), write_features(tmp_path / "features.tsv")
    again = "ingest", "dataset", "vqa2", "--from", folder, "--features", features
    kgvqa(*again)
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    report = kgvqa("train", "--dataset", "vqa2", *TINY)
    files = sorted(folder.iterdir())

    assert package.remove_dataset("VQA v2")["removed"] == "vqa2"

    assert [each["name"] for each in kgvqa("status")["datasets"]] == ["fvqa"]
    assert not [*workspace.home.rglob("*.f16"), *workspace.cache.rglob("*.safetensors")]
    assert sorted(folder.iterdir()) == files
    kgvqa(*again)
    assert kgvqa("eval", "--dataset", "vqa2", "--run", report["run"]) == report
    kgvqa("remove", "run", report["run"])
    assert kgvqa("runs")["runs"] == []


def test_the_head_sees_no_more_paths_than_it_is_set_to(runs):
    def most_cited(*changes):
        run = kgvqa("train", "--dataset", "okvqa", *TINY, *changes)["run"]
        asked = kgvqa("ask", "--run", run, "-q", "What can it do?", "--labels", "cat", "-k", 9)
        folder = Path(kgvqa("prepare", "--dataset", "okvqa", *TINY, *changes)["folder"])
        examples = PreparedData.load(folder).training_set.examples
        return len(asked["paths"]), examples.ends_QP2.shape[1], examples.candidates_QC.shape[1]

    cited, paths, candidates = most_cited("--set=paths=1")
    assert (cited <= 1, paths, candidates) == (True, 1, 2)
    assert min(most_cited()[1:]) > 2
