import re
import runpy
import sys
from pathlib import Path

import pytest
from torch import nn

import kgvqa as api
from tests.support import TINY, embedded, error_of, ingest, kgvqa, output_of, write_okvqa

PAGE = Path(__file__).parents[1] / "docs" / "own-model.md"
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


@pytest.fixture
def okvqa(graph, tmp_path, monkeypatch):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("pooled.py").write_text(EXAMPLE)
    yield "--dataset", "okvqa"
    sys.modules.pop("pooled", None)


@embedded
def test_the_documented_example(okvqa, capsys):
    assert len(EXAMPLE.splitlines()) < 40
    runpy.run_path("pooled.py", run_name="__main__")
    accuracy, run = capsys.readouterr().out.strip().split(" ", 1)
    assert float(accuracy) == 100

    model = "--model", "pooled.py:Pooled"
    assert kgvqa("train", *okvqa, *model, "--set=text_model=small")["run"] == run
    assert kgvqa("eval", *okvqa, "--run", run, *model)["accuracy"] == 100
    assert "--model FILE.py:CLASS" in error_of("eval", *okvqa, "--run", run)
    Path("pooled.py").write_text(EXAMPLE + "# edited")
    assert kgvqa("train", *okvqa, *model, "--set=text_model=small")["run"] != run


@embedded
def test_mistakes_with_an_own_model_are_explained(okvqa):
    class Flat(nn.Linear):
        def __init__(self, shapes):
            super().__init__(shapes.text_width, 1)

        def forward(self, batch):
            return super().forward(batch.question_BE)

    with pytest.raises(api.KgvqaError, match=r"returned \(2, 1\).*\(2, 4\)"):
        api.train("okvqa", Flat, settings={"text_model": "small"})
    for model, cause in [
        ("mcan", "FILE.py:CLASS"),
        ("none.py:Net", "no file none.py"),
        ("pooled.py:Net", "no attribute 'Net'"),
        ("pooled.py:mean", "not a subclass"),
    ]:
        assert cause in error_of("train", *okvqa, "--model", model)


@embedded
def test_runs_are_listed_compared_and_plotted(okvqa):
    assert "no runs" in output_of("runs")
    reports = [kgvqa("train", *okvqa, *TINY, f"--set=epochs={epochs}") for epochs in (1, 3)]
    names = [Path(report["run"]).name for report in reports]

    listed = kgvqa("runs")
    compared = kgvqa("runs", names[1], reports[0]["run"], "--plot", "curves.svg")

    assert {run["name"]: run["accuracy"] for run in listed["runs"]} == {
        name: {"val": report["accuracy"]} for name, report in zip(names, reports, strict=True)
    }
    assert compared["differing"] == ["epochs"]
    [curve] = compared["runs"][0]["curves"]
    assert [point["epoch"] for point in curve] == [1, 2, 3]
    assert curve[-1]["loss"] < curve[0]["loss"]
    assert all(name in Path("curves.svg").read_text() for name in names)
    assert re.search(r"epochs +1 +3", output_of("runs", *names))
    assert kgvqa("runs", "--dataset", "fvqa")["runs"] == []
    assert "must end in" in error_of("runs", "--plot", "curves.txt")
    assert "not a finished run" in error_of("runs", ".")
