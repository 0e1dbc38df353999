"""Caches that are damaged or full, and what is synced to the disk."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgvqa import vision
from retrieval.cache import Cache
from tests.support import CAT_PHOTO, TINY, embedded, ingest, kgvqa, write_features, write_okvqa

TRAIN = "train", "--dataset", "okvqa", *TINY


def filled(cache, numbers):
    """Those that had to be computed."""
    computed = []

    def compute(missing):
        computed.extend(missing)
        return [b"%d," % n * 20 * n for n in missing]

    values = cache.fill(numbers, str, compute, chunk=16, description="")
    assert values == [b"%d," % n * 20 * n for n in numbers]
    return computed


@settings(max_examples=150)
@given(st.integers(0, 200) | st.integers(0, 2**17), st.binary(max_size=64), st.booleans())
def test_a_damaged_cache_is_rebuilt(tmp_path, start, damage, is_cut):
    (path := tmp_path / "cache.sqlite").unlink(missing_ok=True)
    filled(Cache(path), range(1, 60))
    content = path.read_bytes()
    start %= len(content)
    path.write_bytes(content[:start] + damage + content[start + len(damage) :] * (not is_cut))
    for _ in range(3):
        filled(Cache(path), range(1, 60))
    assert filled(Cache(path), range(1, 60)) == []


def test_the_oldest_entries_make_way(tmp_path):
    cache = Cache(tmp_path / "cache.sqlite", most_entries=20)
    filled(cache, range(1, 51))
    assert filled(cache, range(31, 51)) == []
    assert filled(cache, [30]) == [30]


def test_the_picture_cache_is_bounded_but_holds_a_whole_job(tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_CACHE", str(tmp_path))
    monkeypatch.setattr(vision, "MAX_CACHED_PHOTOS", 2)
    looked, extracted = [], vision._extracted
    monkeypatch.setattr(vision, "_extracted", lambda n, x: looked.extend(x) or extracted(n, x))
    photos = [CAT_PHOTO.read_bytes() + bytes(n) for n in range(4)]
    for some in (photos[:3], photos[:3], photos[3:], photos[2:], photos[:1]):
        vision.look_at(some)
    assert looked == [*photos, photos[0]]


@embedded
def test_damaged_tensors_are_prepared_again(graph, workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    report = kgvqa(*TRAIN)
    files = [path for path in workspace.cache.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.suffix for path in files} >= {".sqlite", ".json", ".safetensors"}
    for path in sorted(files):
        path.write_bytes(path.read_bytes()[:-100] + bytes(100))
        assert kgvqa("eval", "--dataset", "okvqa", "--run", report["run"]) == report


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
