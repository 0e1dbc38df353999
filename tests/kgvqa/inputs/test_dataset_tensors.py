"""A data set's tensors are prepared once, and again if they are damaged."""

from click.testing import CliRunner

from kgvqa.cli.main import main
from kgvqa.workspace import caches
from retrieval.retriever import Retriever
from tests.support import (
    ASKED,
    TINY,
    embedded,
    ingest,
    kgvqa,
    write_fvqa,
    write_okvqa,
)


@embedded
def test_interrupted_retrieval_over_a_data_set_resumes(graph, workspace, tmp_path, monkeypatch):
    ingest("fvqa", write_fvqa(tmp_path / "fvqa"))
    monkeypatch.setattr("kgvqa.inputs.dataset_tensors.QUERIES_PER_SEARCH", 1)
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


@embedded
def test_damaged_tensors_are_prepared_again(graph, workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    report = kgvqa("train", "--dataset", "okvqa", *TINY)
    files = [path for path in workspace.cache.rglob("*") if path.is_file() and path.stat().st_size]
    assert {path.suffix for path in files} >= {".sqlite", ".json", ".safetensors"}
    for path in sorted(files):
        path.write_bytes(path.read_bytes()[:-100] + bytes(100))
        assert kgvqa("eval", "--dataset", "okvqa", "--run", report["run"]) == report
