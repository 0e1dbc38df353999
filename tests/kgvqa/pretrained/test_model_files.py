"""Only a whole download of a model counts. The hub's cache here is a copy that a test may spoil."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from kg.errors import UnavailableError
from kgvqa.pretrained import loading, model_names
from kgvqa.pretrained.model_files import folder_of
from kgvqa.vision.embedder import TextEmbedder
from kgvqa.vision.extraction import Extractor
from tests.support import TINY, ingest, kgvqa, write_okvqa

pytestmark = pytest.mark.slow

TEXT, TAGGER = map(model_names.shown, (model_names.text_model(), model_names.tagger()))
LOADERS = {TEXT: partial(loading.text_encoder, cache_texts=False), TAGGER: TextEmbedder}
CUTS = [(TAGGER, "tokenizer.json"), (TEXT, "1_Pooling/config.json"), (TEXT, "tokenizer.json")]


def encoded(kind, name):
    return LOADERS[kind](name).encode(["cat", "spanner"])


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    """Leaves a model's download as if it had been stopped before one file."""

    def stop(name, file):
        whole = folder_of(name)
        folder = tmp_path / whole.relative_to(Path(constants.HF_HUB_CACHE).resolve())
        for each in set(model_names.PINS[name].files) - {file}:
            (folder / each).parent.mkdir(parents=True, exist_ok=True)
            (folder / each).symlink_to(whole / each)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        return folder

    return stop


@pytest.fixture
def hub_down(server, monkeypatch):
    def go_down():
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        return server.requests

    return go_down


@pytest.mark.parametrize(("name", "file"), CUTS)
def test_a_stopped_download_is_finished(stopped, name, file):
    folder = stopped(name, file)
    assert not np.array_equal(*encoded(name, model_names.in_int8(name)))
    assert (folder / file).is_file()


@pytest.mark.parametrize(("name", "file"), CUTS)
def test_without_the_hub_it_is_an_error_after_one_request(stopped, hub_down, name, file):
    folder = stopped(name, file)
    requests = hub_down()
    with pytest.raises(UnavailableError, match="Check the network"):
        encoded(name, model_names.in_int8(name))
    assert len([path for path in requests if name in path]) == 1
    with pytest.raises(UnavailableError, match="are damaged"):
        encoded(name, str(folder))


def test_a_whole_download_needs_no_hub(stopped, hub_down):
    folder = stopped(TEXT, None)
    requests = hub_down()
    assert (folder_of(TEXT), requests) == (folder, [])


def test_a_model_that_is_not_pinned_is_checked_against_the_hubs_listing(
    stopped, hub_down, monkeypatch
):
    folder = stopped(TEXT, "1_Pooling/config.json")
    (refs := folder.parents[1] / "refs").mkdir()
    (refs / "main").write_text(folder.name)
    monkeypatch.setattr(model_names, "PINS", {})
    for _ in range(2):
        assert (folder_of(TEXT) / "1_Pooling" / "config.json").is_file()
        shutil.copytree(
            folder / "1_Pooling", kept := folder.parent.with_name("kept"), dirs_exist_ok=True
        )
        shutil.rmtree(folder / "1_Pooling")
    kept.rename(folder / "1_Pooling")
    requests = hub_down()
    assert (folder_of(TEXT), requests) == (folder, [])


def test_runs_and_caches_know_the_revision(workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    run = Path(kgvqa("train", "--dataset", "okvqa", *TINY, "--no-knowledge")["run"])
    revision = model_names.PINS[TEXT].revision
    inputs = json.loads((run / "run.json").read_text())["origin"]["inputs"]
    assert inputs["text_model"] == inputs["reading_model"] == f"{TEXT}@{revision}+int8"
    names = TEXT, f"{TEXT}@{revision}", f"{TEXT}@{'0' * 40}"
    bare, pinned, other = (loading.text_encoder(name).identity for name in names)
    assert bare == pinned != other
    assert model_names.PINS[TAGGER].revision[:12] in Extractor.chosen().identity
