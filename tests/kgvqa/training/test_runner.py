"""`kgvqa train`: seeds, folds, and the names of runs."""

from pathlib import Path

from supervqa.run import WEIGHTS
from tests.support import FACTS, TINY, embedded, ingest, kgvqa, results_of, write_dump, write_fvqa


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
