"""Faults that users of other VQA tools report, where no other file has the case."""

import gc
import json
import os
import shutil
import tracemalloc
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import lightning
import numpy as np
import psutil
import pytest
import torch
from click.testing import CliRunner

from kgvqa import Engine, caches, catalogue, vision
from kgvqa.cli.main import main
from retrieval.retriever import Retriever
from supervqa.course import Exam
from supervqa.features import FeatureStore
from supervqa.loading import Loader
from supervqa.models import untrained
from supervqa.presets import PRESETS
from supervqa.run import WEIGHTS
from supervqa.teaching import best_answers
from supervqa.team import Team
from supervqa.training import fit
from tests.support import (
    ASKED,
    CAT_PHOTO,
    FACTS,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    results_of,
    write_dump,
    write_features,
    write_fvqa,
    write_lines,
    write_okvqa,
)
from tests.tiny_data import CPU, SMALL, as_run, tiny_data

TRAIN = "train", "--dataset", "okvqa", "--no-knowledge", *TINY


def okvqa_with(folder, answers):
    """`answers` has, for each label, its ten pairs of answer and raw answer."""
    for path in write_okvqa(folder).glob("*annotations.json"):
        stored = json.loads(path.read_text())
        for each in stored["annotations"]:
            pairs = answers[each["answers"][0]["answer"]]
            each["answers"] = [{"answer": stem, "raw_answer": raw} for stem, raw in pairs]
        path.write_text(json.dumps(stored))
    return folder


def scored(tmp_path, answer, *options):
    results = [{"question_id": 10 * n, "answer": answer} for n in range(24, 32)]
    file = write_lines(tmp_path / "results.json", [results])
    return kgvqa("eval", "--dataset", "okvqa", "--predictions", file, *options)


def test_answers_are_saved_and_shown_as_given_and_normalised_once(workspace, tmp_path):
    odd = {"cat": "none", "dog": "a", "cup": "1,5. t-shirt's", "knife": "race"}
    written = odd | {"knife": "racing"}
    answers = {x: [(odd[x], written[x])] * 9 + [("other", "other")] for x in odd}
    ingest("okvqa", okvqa_with(tmp_path / "okvqa", answers))

    report = kgvqa(*TRAIN, "--set=epochs=8")

    assert {each["answer"] for each in results_of(report)} == set(odd.values())
    again = kgvqa("eval", "--dataset", "okvqa", "--predictions", report["predictions"])
    assert report["accuracy"] == again["accuracy"] == 100
    for label, shown in written.items():
        asked = "--question", ASKED[label], "--labels", label, "--run", report["run"]
        assert kgvqa("ask", *asked)["answer"] == shown
    assert (scored(tmp_path, "race")["accuracy"], scored(tmp_path, "racing")["accuracy"]) == (25, 0)
    assert "`answer` field" in report["rule"]


def test_the_official_rule_is_the_default_and_stemming_is_recorded(workspace, tmp_path):
    ingest("okvqa", okvqa_with(tmp_path / "okvqa", dict.fromkeys(ASKED, [("horse", "horse")] * 10)))
    for answer in ("Horse.", "horses"):
        plain, stemmed = scored(tmp_path, answer), scored(tmp_path, answer, "--stem")
        assert (plain["accuracy"], stemmed["accuracy"]) == (0, 100)
    assert plain["rule"].startswith("official VQA accuracy") and "no stemming" in plain["rule"]
    assert stemmed["rule"].endswith("field, but after Porter stemming")

    kgvqa("eval", "--dataset", "okvqa", "--run", kgvqa(*TRAIN)["run"], "--stem")
    assert kgvqa("status")["runs"][0]["accuracy"].keys() == {"val", "val (stemmed)"}


def test_a_missing_feature_file_names_the_command_that_makes_it(workspace, tmp_path):
    source = "--from", write_okvqa(tmp_path / "okvqa"), "--features", write_features(tmp_path / "f")
    kgvqa("ingest", "dataset", "okvqa", *source)
    shutil.rmtree(workspace.features)
    assert "`kgvqa ingest dataset`" in error_of(*TRAIN)
    kgvqa("ingest", "dataset", "okvqa", *source)
    assert kgvqa(*TRAIN)["questions"] == 8


def test_stored_features_are_those_of_a_new_look(workspace, tmp_path, monkeypatch):
    for name in "ab":
        shutil.copy(CAT_PHOTO, tmp_path / f"{name}.png")
    (tmp_path / "asked.csv").write_text("image,question,answer\na,Who?,cat\nb,Who?,cat\n")
    kgvqa("ingest", "dataset", "cats", "--from", tmp_path)
    stored = catalogue.load_dataset(workspace, "cats").pictures["a.png"]
    monkeypatch.setenv("KGVQA_CACHE", str(tmp_path / "empty"))
    [live] = vision.look_at([CAT_PHOTO])
    assert [o.label for o in live.detections.objects] == [
        o.label for o in stored.detections.objects
    ]
    np.testing.assert_allclose(live.feature_rows, stored.feature_rows, atol=0.02)


@embedded
def test_one_seed_gives_one_result_in_any_workspace(graph, tmp_path, monkeypatch):
    folder, outcomes = write_fvqa(tmp_path / "fvqa"), []
    for home in ("one", "two"):
        monkeypatch.setenv("KGVQA_HOME", str(tmp_path / home))
        kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
        ingest("fvqa", folder)
        report = kgvqa("train", "--dataset", "fvqa", "--seed", 3, *TINY)
        outcomes.append((results_of(report), Path(report["run"], WEIGHTS).read_bytes()))
    assert outcomes[0] == outcomes[1]
    assert (report["seed"], report["split"], report["graph"]["edges"]) == (3, "test0", len(FACTS))


def epoch_memory(path, workers):
    """The peak of the proportional set size in an epoch over a store of 1 GB, in bytes."""
    (examples, targets), pictures = tiny_data(), 6800
    rows = 1 + torch.arange(36 * pictures).view(-1, 36)
    examples = replace(
        examples.select([0] * pictures),
        picture_Q=torch.arange(pictures),
        labels_RN=None,
        descriptors_RNG=None,
        feature_rows_RN=rows,
        features=FeatureStore(path, 1 + rows.numel(), 2048),
    )
    os.truncate(path, examples.features.nbytes)
    slots, scores = (each[:1].expand(pictures, -1) for each in (targets.slot_QS, targets.score_QS))
    loader = Loader(
        examples, replace(targets, slot_QS=slots, score_QS=scores), 16, CPU, workers=workers
    )
    process = psutil.Process()
    gc.collect()
    before = process.memory_full_info().pss
    return max(process.memory_full_info().pss for n, _ in enumerate(loader) if n % 40 == 0) - before


def test_workers_add_little_memory_to_an_epoch_over_a_gigabyte(tmp_path):
    (store := tmp_path / "store.f16").touch()
    assert max(epoch_memory(store, workers) for workers in (0, 4)) < 250e6


def test_memory_levels_off_over_2000_steps_with_evaluations(tmp_path):
    examples, targets = tiny_data()
    changes = ["width=8", "heads=1", "iterations=0", "batch_size=1", "epochs=25", "precision=fp32"]
    settings = PRESETS["default"].changed(changes)
    run, seen = as_run(untrained(settings, examples, targets), settings), []

    class Watch(lightning.Callback):
        def on_train_epoch_start(self, trainer, module):
            if trainer.current_epoch in (4, 24):
                gc.collect()
                tensors = sum(type(each) is torch.Tensor for each in gc.get_objects())
                seen.append((tensors, psutil.Process().memory_info().rss))

    def judge():
        return len(run.predict(examples))

    fit(run.model, settings.training, examples, targets, tmp_path, callbacks=[Watch()], judge=judge)

    (early_tensors, early_bytes), (late_tensors, late_bytes) = seen
    assert late_tensors <= early_tensors
    assert late_bytes - early_bytes < 30e6


def test_four_shards_answer_each_of_81_questions_once(monkeypatch):
    examples, targets = tiny_data()
    settings = PRESETS["default"].changed(SMALL)
    run, exam = as_run(untrained(settings, examples, targets), settings), Exam(examples, [], [])
    # Each shard returns its own part. test_portable.py has real processes, which exchange them.
    monkeypatch.setattr(Team, "gathered", lambda team, own: [own])
    shards = [best_answers(run, exam, Team(rank, 4)) for rank in range(4)]
    texts, confidences = zip(*(each for shard in shards for each in shard), strict=True)
    expected = list(zip(*best_answers(run, exam, Team()), strict=True))
    assert (len(texts), texts) == (81, expected[0])
    assert confidences == pytest.approx(expected[1], abs=1e-5)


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


@embedded
def test_interrupted_retrieval_over_a_data_set_resumes(graph, workspace, tmp_path, monkeypatch):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    monkeypatch.setattr("kgvqa.prepared.QUERIES_PER_SEARCH", 1)
    searched, search = [], Retriever.top_paths

    def interrupted_once(retriever, queries):
        searched.extend(queries)
        if len(searched) == 3:
            raise KeyboardInterrupt
        return search(retriever, queries)

    monkeypatch.setattr(Retriever, "top_paths", interrupted_once)
    command = ["prepare", "--dataset", "fvqa", *TINY]
    assert CliRunner().invoke(main, command).exit_code == 1
    kgvqa(*command)
    assert len(searched) == len(ASKED) + 1
    [cached] = caches.entries(workspace.cache, ("paths",))
    assert cached.sources == {graph.info().version}
