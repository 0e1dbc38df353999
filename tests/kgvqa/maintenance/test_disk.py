"""`status` and `prune`."""

import os
import time
from pathlib import Path

import pytest
from filelock import FileLock

from kg.files import lock_of, staging_of
from kgvqa.workspace import caches
from tests.support import (
    OTHER_FACTS,
    TINY,
    embedded,
    ingest,
    kgvqa,
    output_of,
    write_dump,
    write_features,
    write_okvqa,
)

TRAIN = "train", "--dataset", "okvqa", *TINY


def pruned(*options):
    return {Path(each["path"]): each["reason"] for each in kgvqa("prune", *options)["removed"]}


@embedded
def test_only_what_a_replaced_graph_left_is_pruned(graph, workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    run = kgvqa(*TRAIN)["run"]
    assert pruned() == {}
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "other.gz", OTHER_FACTS))
    report = kgvqa("eval", "--dataset", "okvqa", "--run", run)
    before = kgvqa("status")

    planned = kgvqa("prune", "--dry-run")
    assert kgvqa("status")["disk"]["workspace_cache"] == before["disk"]["workspace_cache"]
    assert kgvqa("prune") == planned | {"dry_run": False}

    after = kgvqa("status")
    assert [Path(each["path"]).parent.name for each in planned["removed"]] == ["paths", "prepared"]
    assert before["disk"]["workspace_cache"] - after["disk"]["workspace_cache"] == planned["bytes"]
    assert after | {"disk": 0} == before | {"disk": 0}
    assert kgvqa("eval", "--dataset", "okvqa", "--run", run) == report
    files = (path for path in workspace.runs.rglob("*") if path.is_file())
    assert after["disk"]["runs"] == sum(path.stat().st_size for path in files)
    assert after["disk"]["models"] > 80e6
    assert "MB  shared cache" in output_of("status")


@pytest.fixture
def cache(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_use_keeps_a_cache_and_other_files_are_never_touched(cache):
    def use(model):
        caches.shared("text", model).fill(["a"], str, lambda _: [b"1"], chunk=1, description="")

    use("kept")
    [kept] = cache.glob("text/*")
    use("forgotten")
    (notes := cache / "text" / "notes.sqlite").write_text("mine")
    for path in cache.glob("text/*"):
        os.utime(path, (long_ago := time.time() - 40.1 * 86_400, long_ago))
    use("kept")

    assert pruned("--days", 41) == {}
    assert list(pruned().values()) == ["not used for 40 days"]
    assert list(pruned("--days", 0)) == [kept]
    assert notes.read_text() == "mine"


def test_leftovers_go_unless_they_are_being_written(cache, workspace, tmp_path):
    features = write_features(tmp_path / "features.tsv")
    kgvqa(
        "ingest", "dataset", "okvqa", "--from", write_okvqa(tmp_path / "q"), "--features", features
    )
    [store] = workspace.features.glob("*.f16")
    orphans = [store.with_name(name) for name in ("other.f16", "store.partial")]
    for orphan in orphans:
        orphan.write_bytes(b"00")
    entry = caches.entry(workspace.cache, "parsers", 32 * "a")
    staging_of(entry).mkdir(parents=True)

    with FileLock(lock_of(entry)), FileLock(workspace.features_lock):
        assert pruned("--days", 0) == {}
    assert pruned("--days", 0).keys() == {*orphans, staging_of(entry)}
    assert store.exists()
    assert output_of("prune") == "Freed 0 bytes.\n"
