"""`kgvqa runs`: the runs of a workspace, side by side, and their curves."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kg.errors import KgvqaError
from kgvqa.workspace import listings
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import model_folders
from supervqa.config import Config

Row = dict[str, Any]

_PLOT_FORMATS = ".png", ".svg", ".pdf"


def compare(
    workspace: Workspace, names: Sequence[str], dataset: str | None, plot: Path | None
) -> Row:
    """The named runs, or all that the catalogue has, and the settings in which they differ."""
    if plot and plot.suffix.lower() not in _PLOT_FORMATS:
        raise KgvqaError(f"--plot must end in {' or '.join(_PLOT_FORMATS)}, not {plot.name}.")
    known = {run["name"]: run for run in listings.runs(workspace)}
    runs = [_described(workspace, name, known) for name in names or known]
    runs = [run for run in runs if dataset in (None, run["dataset"])]
    settings = dict.fromkeys(name for run in runs for name in run["settings"])
    differing = [s for s in settings if len({run["settings"].get(s) for run in runs}) > 1]
    result = {"runs": runs, "differing": differing, "compared": bool(names)}
    if len(names) == len(runs) == 2 and runs[0]["dataset"] == runs[1]["dataset"]:
        from kgvqa.evaluation.paired import paired

        try:
            result["paired"] = paired(workspace, runs[0]["dataset"], *(r["name"] for r in runs))
        except KgvqaError as error:
            result |= {"paired": None, "hint": str(error)}
    return result | ({"plot": str(_plotted(runs, plot))} if plot else {})


def _described(workspace: Workspace, name: str, known: dict[str, Row]) -> Row:
    """A run may be in the catalogue alone, if that is shared, or in a folder alone."""
    folders: list[Path] = []
    if name not in known or (workspace.runs / name).is_dir():
        folder, folders = model_folders(workspace, name)
        name = folder.name
    try:
        row = known.get(name) or _from_folder(folders[0])
        files = (each / "curves.json" for each in folders)
        curves = [json.loads(path.read_bytes()) for path in files if path.exists()]
        settings = Config.from_json(row["settings"]).flat()
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise KgvqaError(f"{name} is not a finished run ({error}). Name another.") from error
    about = {key: row[key] for key in ("dataset", "model", "folds", "scores", "accuracy")}
    return {"name": name, **about, "settings": settings, "curves": curves}


def _from_folder(folder: Path) -> Row:
    description: Row = json.loads((folder / "run.json").read_bytes())
    fold = description["origin"]["fold"]
    folds = [] if fold is None else [fold]
    about = {"dataset": description["origin"]["dataset"], "folds": folds}
    return listings.with_scores(description | about, {})


def _plotted(runs: Sequence[Row], path: Path) -> Path:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    points = (point for run in runs for curve in run["curves"] for point in curve)
    measures = list(dict.fromkeys(name for point in points for name in point if name != "epoch"))
    if not measures:
        raise KgvqaError("There are no curves to plot. Train a run with `kgvqa train`.")
    figure = Figure(figsize=(7 * len(measures), 4.5 + 0.2 * len(runs)), layout="constrained")
    lines = {}
    for measure, axes in zip(
        measures, figure.subplots(1, len(measures), squeeze=False)[0], strict=True
    ):
        for number, run in enumerate(runs):
            for curve in (each for each in run["curves"] if measure in each[0]):
                series = ([point[name] for point in curve] for name in ("epoch", measure))
                [lines[run["name"]]] = axes.plot(*series, marker=".", color=f"C{number}")
        axes.set(xlabel="epoch", ylabel=measure.replace("_", " "))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend = figure.legend(lines.values(), lines, loc="outside lower center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path, dpi=150)
    return path.resolve()
