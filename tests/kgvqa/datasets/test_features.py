import gzip
import json
import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ingest.bottom_up import read_features
from kg.errors import KgvqaError
from kgvqa.datasets.storage import load_dataset
from supervqa.data.feature_store import writing_store
from supervqa.data.prepared import PreparedData
from tests.support import (
    TINY,
    error_of,
    feature_row,
    kgvqa,
    write_dump,
    write_features,
    write_okvqa,
    write_vqa2,
)

IMAGE = "COCO_val2014_000000000042.jpg"


@pytest.fixture
def command(workspace, tmp_path):
    folder, features = write_vqa2(tmp_path / "vqa2"), write_features(tmp_path / "features.tsv")
    return "ingest", "dataset", "vqa2", "--from", folder, "--features", features


@given(
    arrays(
        "<f4",
        st.tuples(st.integers(1, 5), st.integers(1, 9)),
        elements=st.floats(-99, 99, width=32),
    ),
    st.sampled_from([42, "0042", IMAGE, IMAGE[:-4].lower()]),
    st.booleans(),
    st.sampled_from([("", "\n"), ("\ufeff", "\r\n\r\n"), ("\n", ""), ("", "\t\n")]),
)
def test_a_row_comes_back_in_either_layout(tmp_path_factory, features, name, lxmert, around):
    folder = tmp_path_factory.mktemp("rows")
    (folder / "objects_vocab.txt").write_text("cup\nsofa,couch\n")
    row = feature_row(name, features, [1] * len(features) if lxmert else None)
    (folder / "f.tsv").write_bytes(row.join(around).encode())

    [(image, seen, rows)] = read_features([folder / "f.tsv"], [IMAGE, "other.jpg"])

    assert (image, seen.width, seen.height) == (IMAGE, 640, 480)
    assert np.array_equal(rows, features.astype(np.float16))
    assert [each.label for each in seen.objects] == ["sofa"] * len(features) * lxmert


GOOD = feature_row(1, np.ones((2, 6)))


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (feature_row(42, np.ones((2, 6)))[:-9], "row 2 is cut short"),
        (feature_row(42, np.ones((2, 3))), "where earlier rows have 6"),
        (feature_row(42, np.full((2, 6), np.nan)), "not all numbers"),
        (feature_row(42, np.full((2, 6), 1e6)), "not all numbers"),
        (GOOD.replace("\t", ","), "6 or 10 tab-separated columns"),
    ],
    ids=range(5),
)
def test_a_bad_row_is_located(tmp_path, second, cause):
    (tmp_path / "f.tsv").write_text(f"{GOOD}\n{second}")
    with pytest.raises(KgvqaError, match=cause):
        list(read_features([tmp_path / "f.tsv"], [IMAGE, "1.jpg"]))


def test_the_model_is_given_the_features_alone_and_learns_from_them(command, workspace):
    assert kgvqa(*command)["visual_source"] == "features"
    options = "--dataset", "vqa2", "--preset", "paper", *TINY, "--set=iterations=2"

    scored = PreparedData.load(Path(kgvqa("prepare", *options)["folder"])).evaluation_set
    seeing = kgvqa("train", *options, "--set=epochs=12")
    blind = kgvqa("train", *options, "--set=picture=false")

    batch = scored.examples.batch(torch.arange(3))
    assert batch.real_regions_BN.sum(1).tolist() == [2, 3, 4]
    assert batch.regions_BNF[1].equal(3 * torch.eye(8)[[1] * 4] * (torch.arange(4) < 3)[:, None])
    assert (seeing["accuracy"], blind["accuracy"]) == (100, 25)
    assert seeing["visual_input"] == "imported features (8 values a region)"
    refusal = error_of("ask", "--run", seeing["run"], "-q", "What?", "--labels", "cat")
    assert "needs features from imported features" in refusal


def test_features_take_their_labels_from_detections(command, tmp_path):
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
    kgvqa(*command, "--detections", tmp_path / "vqa2" / "detections.jsonl")
    options = "--dataset", "vqa2", "--knowledge", *TINY
    scored = PreparedData.load(Path(kgvqa("prepare", *options)["folder"])).evaluation_set
    assert scored.examples.batch(torch.arange(8)).real_paths_BK.any(1).all()
    assert kgvqa("train", *options)["accuracy"] == 100


def test_a_cut_file_keeps_the_old_store_and_a_new_one_replaces_it(command, workspace, tmp_path):
    kgvqa(*command)
    before = {path: path.read_bytes() for path in workspace.features.glob("*.*")}
    content = gzip.compress(command[-1].read_bytes())
    (cut := tmp_path / "cut.tsv.gz").write_bytes(content[: len(content) // 2])

    assert "cut.tsv.gz is cut short" in error_of(*command[:-1], cut)
    fewer = write_features(tmp_path / "fewer.tsv", range(3, 40))
    assert "3 of 40 images" in error_of(*command[:-1], fewer)
    assert {path: path.read_bytes() for path in workspace.features.glob("*.*")} == before

    assert kgvqa(*command[:-1], fewer, "--available-only")["partial"]
    [store] = workspace.features.glob("*.f16")
    assert store not in before
    os.truncate(store, 10)
    assert "missing or cut short" in error_of("train", "--dataset", "vqa2", *TINY)


def test_reading_a_store_keeps_little_of_it_in_memory(tmp_path):
    with writing_store(tmp_path) as writer:
        for number in range(100):
            writer.append(np.full((1000, 2048), number, np.float16))
    store, process = writer.store, psutil.Process()
    before, most = process.memory_info().rss, 0
    for number, rows in enumerate(np.arange(1, store.rows).reshape(100, -1)):
        assert store.gather(rows)[-1, -1] == number
        most = max(most, process.memory_info().rss - before)
    assert most < store.nbytes / 3


@pytest.mark.parametrize(
    ("file", "subset"),
    [("train2014_obj36.tsv.gz", "train2014"), ("gqa_resnet101_faster_rcnn_genome_36.tsv.gz", "")],
)
def test_the_real_rows(samples, workspace, tmp_path, file, subset):
    path = samples / "bottomup" / file
    rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]
    table = [{"image": f"{row[0]}.jpg", "question": "What?", "answer": "it"} for row in rows]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, table)))

    summary = kgvqa("ingest", "dataset", "mine", "--from", tmp_path, "--features", path)

    assert (summary["feature_store"]["rows"], summary["feature_store"]["width"]) == (361, 2048)
    seen = load_dataset(workspace, "mine").pictures[table[0]["image"]].detections
    assert len(seen.objects) == (36 if subset else 0)
    assert all(x2 <= seen.width and y2 <= seen.height for _, _, x2, y2 in seen.boxes)


def test_a_missing_feature_file_names_the_command_that_makes_it(workspace, tmp_path):
    source = "--from", write_okvqa(tmp_path / "okvqa"), "--features", write_features(tmp_path / "f")
    kgvqa("ingest", "dataset", "okvqa", *source)
    shutil.rmtree(workspace.features)
    train = "train", "--dataset", "okvqa", "--no-knowledge", *TINY
    assert "`kgvqa ingest dataset`" in error_of(*train)
    kgvqa("ingest", "dataset", "okvqa", *source)
    assert kgvqa(*train)["questions"] == 8
