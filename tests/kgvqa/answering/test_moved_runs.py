"""A run on another machine: a new workspace, another graph, and no old path."""

import shutil

import pytest

from kgvqa.pretrained import model_files, model_names
from tests.support import (
    ASKED,
    FACTS,
    TINY,
    error_of,
    ingest,
    kgvqa,
    slow,
    write_dump,
    write_okvqa,
)


@slow
@pytest.mark.parametrize("has_local_model", [False, True])
def test_a_copied_run_answers_there(tmp_path, monkeypatch, has_local_model):
    here, there = tmp_path / "here", tmp_path / "there"
    monkeypatch.setenv("KGVQA_HOME", str(here))
    if has_local_model:
        shutil.copytree(model_files.folder_of(model_names.text_model()), here / "reader")
        monkeypatch.setenv("KGVQA_LARGE_TEXT_MODEL", str(here / "reader"))
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    size = f"--set=text_model={'large' if has_local_model else 'small'}"
    run = kgvqa("train", "--dataset", "okvqa", *TINY, size)["run"]
    ask = "ask", "--question", ASKED["cat"], "--labels", "cat,cup", "--run"
    expected = kgvqa(*ask, run)

    copy = shutil.copytree(run, tmp_path / "copy")
    here = here.rename(tmp_path / "gone")
    monkeypatch.delenv("KGVQA_LARGE_TEXT_MODEL", raising=False)
    monkeypatch.setenv("KGVQA_HOME", str(there))
    more = [*FACTS, ("fish", "CapableOf", "swim")]
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "more.csv.gz", more))
    if has_local_model:
        assert f"Put a copy of it, as it was, in {copy}" in error_of(*ask, copy)
        shutil.copytree(here / "reader", copy / "reader", copy_function=shutil.copy)

    assert kgvqa(*ask, copy) == expected
    assert (expected["answer"], expected["paths"][0]["text"]) == ("cats", "cat can purr")
    if has_local_model:
        (copy / "reader" / "config.json").write_text("{}")
        assert "has changed" in error_of(*ask, copy)
