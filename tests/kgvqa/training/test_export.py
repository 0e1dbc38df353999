"""`kgvqa prepare`, `python -m supervqa`, and several processes."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from safetensors.torch import load_file

from supervqa.config import Execution
from supervqa.errors import SuperVqaError
from supervqa.train.standalone import train_and_score
from tests.support import (
    ROOT,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    results_of,
    write_features,
    write_fvqa,
    write_vqa2,
)

pytestmark = pytest.mark.slow

# Dropout and bf16 would make two processes differ from one by more than rounding.
EXACT = [*TINY, "--set=dropout=0", "--set=precision=fp32", "--set=batch_size=7", "--set=epochs=2"]


def weights_of(report):
    return load_file(Path(report["run"]) / "model.safetensors")


def report_of(*command, **options):
    return json.loads(subprocess.check_output([sys.executable, *map(str, command)], **options))


def model_libraries(folder):
    """Links to the four libraries and to what they require, for a Python without site-packages."""
    folder.mkdir()
    wanted, done = ["torch", "lightning", "torch-geometric", "safetensors"], set()
    while wanted:
        library = distribution(wanted.pop())
        if library.name not in done:
            done.add(library.name)
            needs = map(Requirement, library.requires or ())
            wanted += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
            for top in {file.parts[0] for file in library.files}:
                if not (folder / top).exists():
                    (folder / top).symlink_to(library.locate_file(top))
    assert not {"inflect", "spacy", "tensorboard", "click"} & done
    return folder


@pytest.fixture
def vqa2(workspace, tmp_path):
    features = write_features(tmp_path / "features.tsv")
    ingest("vqa2", write_vqa2(tmp_path / "vqa2"), "--features", features)
    return "--dataset", "vqa2", *EXACT


@embedded
def test_a_host_with_only_the_models_libraries_trains_the_same_run(graph, workspace, tmp_path):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa", count=160))
    host, options = tmp_path / "host", ["--dataset", "fvqa", *EXACT, "--set=batch_size=32"]
    shutil.copytree(ROOT / "supervqa", host / "supervqa")
    shutil.move(kgvqa("prepare", *options)["folder"], host / "data")
    bare = os.environ | {"PYTHONPATH": str(model_libraries(tmp_path / "libraries"))}

    there = report_of("-S", "-m", "supervqa", "data", cwd=host, env=bare)

    here = kgvqa("train", *options)
    assert Path(there["run"]).name == Path(here["run"]).name
    assert (there["accuracy"], results_of(there)) == (here["accuracy"], results_of(here))
    torch.testing.assert_close(weights_of(there), weights_of(here))
    back = kgvqa("eval", "--dataset", "fvqa", "--run", there["run"])
    assert back["calibration_error"] == here["calibration_error"]


def test_a_prepared_folder_is_guarded(vqa2, tmp_path):
    def train(*changes):
        return train_and_score(folder, tmp_path / "runs", changes, None, Execution())

    folder = tmp_path / "new" / "data"
    assert kgvqa("prepare", *vqa2, "-o", folder) == kgvqa("prepare", *vqa2, "-o", folder)
    assert "something else" in error_of("prepare", *vqa2, "-o", folder, "--set=words=3")
    assert "something else" in error_of("prepare", *vqa2, "-o", tmp_path / "vqa2")
    with pytest.raises(SuperVqaError, match="paths decides what the folder holds"):
        train("paths=3")
    (folder / "tensors.safetensors").write_bytes(b"cut")
    with pytest.raises(SuperVqaError, match="damaged"):
        train()


def test_two_processes_give_the_weights_and_the_answers_of_one(vqa2, workspace, tmp_path):
    folder = kgvqa("prepare", *vqa2, "--split", "test")["folder"]
    one = kgvqa("train", *vqa2)
    expected = weights_of(one)
    submission = results_of(kgvqa("eval", *vqa2[:2], "--run", one["run"], "--split", "test"))
    shutil.rmtree(workspace.runs)

    two = kgvqa("train", *vqa2, "--devices", 2)
    torchrun = "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"
    local = "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    launched = report_of(*torchrun, *local, "-m", "supervqa", folder)

    for report in (two, launched):
        gaps = torch.cat([(each - expected[n]).flatten() for n, each in weights_of(report).items()])
        # Adam turns rounding into whole steps for the few weights whose true gradient is zero.
        assert (gaps.abs() > 1e-4).sum() < 1e-3 * len(gaps)
    assert results_of(two) == results_of(one)
    assert results_of(launched) == submission
