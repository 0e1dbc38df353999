import json
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import kgvqa as api
from supervqa.run import Run
from tests.support import (
    ASKED,
    ROOT,
    TINY,
    embedded,
    error_of,
    ingest,
    kgvqa,
    output_of,
    serving,
    slow,
    write_lines,
    write_okvqa,
)

PAGE = ROOT / "docs" / "own-model.md"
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


MODEL = "--model", "pooled.py:Pooled"


@pytest.fixture
def pooled(okvqa):
    return kgvqa("train", *okvqa, *MODEL, "--set=text_model=small")["run"]


@embedded
def test_its_run_is_asked_as_it_is_scored(okvqa, pooled):
    kgvqa("eval", *okvqa, "--run", pooled, *MODEL, "--details", "rows.jsonl")
    row = json.loads(Path("rows.jsonl").read_text().splitlines()[0])
    asked = "-q", row["question"], "--labels", "cat", "--run", pooled

    result = kgvqa("ask", *asked, *MODEL)

    assert (result["answer"], result["confidence"]) == ("cats", row["confidence"])
    assert [path["text"] for path in result["paths"]] == row["paths"] != []
    assert kgvqa("explain", *asked, *MODEL)["answer"] == "cats"
    with api.Engine(run=pooled, model=sys.modules["pooled"].Pooled) as engine:
        assert engine.ask(row["question"], labels=["cat"]).to_json() == result
    assert "Give that run with --run" in error_of("ask", *asked[:-2], *MODEL)


@embedded
def test_no_code_is_imported_because_a_run_names_it(okvqa, pooled):
    del sys.modules["pooled"]
    for command in (
        ["ask", "-q", "Why?", "--labels", "cat", "--run"],
        ["serve", "--port=0", "--run"],
        ["train", *okvqa, "--init"],
    ):
        assert "--model FILE.py:CLASS" in error_of(*command, pooled)
    assert "pooled" not in sys.modules


@slow
@embedded
def test_its_run_is_served(pooled):
    asked = {"question": ASKED["dog"], "labels": ["dog"]}
    with serving("--run", pooled, *MODEL) as client:
        assert client.post("/ask", json=asked).json()["answer"] == "dogs"


@embedded
def test_fine_tuning_moves_each_answers_weights_along_whichever_axis(okvqa, tmp_path):
    class Columns(nn.Module):
        def __init__(self, shapes):
            super().__init__()
            self.norm = nn.BatchNorm1d(shapes.text_width, momentum=None)
            self.columns = nn.Parameter(torch.randn(shapes.text_width, shapes.answers) / 100)

        def forward(self, batch):
            return self.norm(batch.question_BE) @ self.columns

    def loaded(report):
        run = Run.load(Path(report["run"]), Columns)
        names = [answer.display for answer in run.vocabulary.answers]
        module = run.model.module
        return dict(zip(names, module.columns.T, strict=True)), module.norm.num_batches_tracked

    first = api.train("okvqa", Columns, settings={"text_model": "small", "epochs": 2})
    (folder := tmp_path / "pets").mkdir()
    rows = (f"{n}.jpg,Who?,aardvark,{'train' if n else 'test'}\n" for n in range(5))
    (folder / "asked.csv").write_text("image,question,answer,split\n" + "".join(rows))
    seen = ({"image": f"{n}.jpg", "objects": [{"label": "cat"}]} for n in range(5))
    write_lines(folder / "detections.jsonl", seen)
    ingest("pets", folder)

    still = {"epochs": 1, "learning_rate": 1e-12}
    second = api.train("pets", Columns, init=first["run"], settings=still)

    (before, steps), (after, later_steps) = loaded(first), loaded(second)
    assert (list(after), later_steps) == (["aardvark", *before], steps + 2)
    torch.testing.assert_close({name: after[name] for name in before}, before)
