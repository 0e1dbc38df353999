"""What is synced to the disk."""

import os
from pathlib import Path

import pytest

from tests.support import TINY, embedded, kgvqa, write_features, write_okvqa

TRAIN = "train", "--dataset", "okvqa", *TINY


@embedded
@pytest.mark.skipif(os.name != "posix", reason="only there can a folder be synced")
def test_all_that_is_stored_is_synced_with_its_folder(store, workspace, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync

    def noted(file):
        fsync(file)
        stat = os.fstat(file if isinstance(file, int) else file.fileno())
        synced.update([stat.st_ino, (stat.st_ino, stat.st_size)])

    monkeypatch.setattr(os, "fsync", noted)
    (tmp_path / "facts.csv").write_text("cat,isa,pet")
    kgvqa("ingest", "facts", tmp_path / "facts.csv")
    features = "--features", write_features(tmp_path / "features.tsv")
    kgvqa("ingest", "dataset", "okvqa", "--from", write_okvqa(tmp_path / "okvqa"), *features)
    run = Path(kgvqa(*TRAIN, "--no-knowledge")["run"])
    kgvqa("prepare", *TRAIN[1:], "--no-knowledge")

    folders = workspace.home / "graph", workspace.features, workspace.prepared
    stored = [*run.iterdir(), *(path for folder in folders for path in folder.rglob("*"))]
    for path in (p for p in stored if p.is_file() and not p.name.endswith(".lock")):
        stat = path.stat()
        assert {(stat.st_ino, stat.st_size), path.parent.stat().st_ino} <= synced, path
