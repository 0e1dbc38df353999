"""The JSON of the commands that train and score, laid out for people."""

import shlex
from collections.abc import Iterator
from statistics import mode

from rich.console import Group
from rich.filesize import decimal
from rich.table import Column, Table

from kgvqa.cli.output import Result
from kgvqa.cli.views import graph_size, grid

_LISTED_CHANGES = 5
_GQA_METRICS = "binary", "open", "consistency", "validity", "plausibility", "distribution"


def _data_line(result: Result) -> str:
    partial = ", partial" if result["partial"] else ""
    return f"{result['dataset']} {result['split']}, {result['questions']:,} questions{partial}"


def _inputs(result: Result) -> list[tuple[str, object]]:
    graph = graph_size(result["graph"]) if result["graph"] else "not used"
    return [("Visual input", result["visual_input"]), ("Graph", graph)]


def _accuracy(scores: Result) -> str:
    if scores["accuracy"] is None:
        return "not known here: there are no answers to score against"
    top3 = f" (top-3 {scores['top3']:.2f})" if scores.get("top3") is not None else ""
    spread = f", 95% interval {_interval(scores['interval'])}" if scores.get("interval") else ""
    return f"{scores['accuracy']:.2f}{top3}{spread}"


def _interval(ends: list[float] | None, sign: str = "") -> str:
    return " to ".join(f"{end:{sign}.2f}" for end in ends or ())


def report(result: Result) -> Group:
    rows: list[tuple[str, object]] = [("Accuracy", _accuracy(result))]
    if "deviation" in result:
        rows += [(f"  fold {each['fold']}", _accuracy(each)) for each in result["folds"]]
        rows.append(("  deviation", result["deviation"]))
    if untuned := result.get("untuned"):
        line = "{accuracy:.2f}, on the {questions:,} questions whose pictures no tuning has seen"
        rows.append(("  untuned", line.format(**untuned)))
    rows += [(f"  {name}", f"{value:.2f}") for name, value in result.get("categories", {}).items()]
    for name in filter(result.__contains__, _GQA_METRICS):
        rows.append(
            (name.title(), "unavailable" if result[name] is None else f"{result[name]:.2f}")
        )
    if 0 < result.get("typed_questions", 0) < result["questions"]:
        rows.append(
            ("Typed", f"{result['typed_questions']:,} questions; the others are in no breakdown")
        )
    for name in (each for each in result if each.endswith("_types")):
        rows.append(
            (name.replace("_", " ").capitalize(), f"{len(result[name])}, which --json shows")
        )
    if result["split"]:
        rows += [("Data", _data_line(result)), ("Rule", result["rule"])]
    if "seed" in result:
        rows += [*_inputs(result), ("Seed", result["seed"])]
    if "pipeline" in result:
        rows += [("Pipeline", result["pipeline"]), *_inputs(result)]
        rows += [("Model", result["vlm"] or "not used"), ("Run", result["with_run"] or "not used")]
        rows.append(("Refused", f"{result['refused']:,} questions, which count as wrong"))
    for name, scores in (result.get("relation_prediction") or {}).items():
        line = "{network:.2f}, and {commonest:.2f} for the commonest, ".format(**scores)
        rows.append(("Relations", line + name.replace("_", " ")))
    if "calibration_error" in result:
        rows.append(("Calibration error", result["calibration_error"]))
    for member in result.get("members", ()):
        rows.append(("Member", f"{_accuracy(member)}  {member['run']}"))
    files = (
        f"{name.title()}: {result[name]}"
        for name in ("predictions", "details", "run", "hint")
        if result.get(name)
    )
    return Group(grid(*rows), *([_parts(result)] if "variants" in result else []), *files)


def _parts(result: Result) -> Table:
    titles = "Accuracy", "95%", "Calibration error", "Refused"
    table = Table("Parts", *(Column(title, justify="right") for title in titles), box=None)
    for row in result["variants"]:
        figures = (
            row["accuracy"],
            _interval(row["interval"]),
            row["calibration_error"],
            row["refused"],
        )
        table.add_row(row["pipeline"], *("" if each is None else str(each) for each in figures))
    return table


def ablation(result: Result) -> Group:
    titles = "Accuracy", "95%", "Deviation", "Change", "95%"
    numbers = (Column(title, justify="right") for title in titles)
    table = Table(Column("Variant", overflow="fold"), *numbers, box=None, collapse_padding=True)
    for row in result["variants"]:
        deviation = "" if row["deviation"] is None else f"{row['deviation']:.2f}"
        own = f"{row['accuracy']:.2f}", _interval(row["interval"]), deviation
        change = f"{row['change']:+.2f}", _interval(row["change_interval"], "+")
        table.add_row(row["variant"], *own, *(change if row["settings"] else ()))
    seeds = ", ".join(map(str, result["seeds"]))
    return Group(table, grid(("Data", _data_line(result)), *_inputs(result), ("Seeds", seeds)))


def prepared(result: Result) -> str:
    scored = ", and {questions:,} of {split}".format(**result) if result["split"] else ""
    return (
        f"{result['training_questions']:,} training questions{scored}, "
        f"in {result['bytes'] / 1e6:,.1f} MB. To train on them:\n"
        f"  python -m supervqa {shlex.quote(result['folder'])}"
    )


def runs(result: Result) -> Group:
    if not result["runs"]:
        return Group("There are no runs. Train one with `kgvqa train --dataset NAME`.")
    table = _comparison(result) if result["compared"] else _listing(result)
    notes = (f"{name.title()}: {result[name]}" for name in ("plot", "hint") if name in result)
    return Group(table, *(_paired(result["paired"]) if result.get("paired") else ()), *notes)


def _paired(paired: Result) -> Iterator[str | Table]:
    spread = paired["interval"] and f", 95% interval {_interval(paired['interval'], '+')}"
    yield (
        f"\nThe second differs by {paired['difference']:+.2f}{spread or ''}, "
        f"on {paired['questions']:,} questions of {paired['split']}."
    )
    for name in ("gained", "lost"):
        more = ", of which --json lists all" * (len(paired[name]) > _LISTED_CHANGES)
        yield f"\n{name.title()}: {len(paired[name]):,}{more}"
        titles = "Id", "Question", "First", "Second", "Expected"
        table = Table(*(Column(title, overflow="fold") for title in titles), box=None)
        for row in paired[name][:_LISTED_CHANGES]:
            answers = *row["answers"], mode(row["references"])
            table.add_row(str(row["question_id"]), row["question"], *answers)
        yield from [table] if paired[name] else []


def removed(result: Result) -> str:
    kept = result.get("downloads") and f" Its downloads are still in {result['downloads']}."
    return f"Removed {result['removed']} ({decimal(result['bytes'])}).{kept or ''}"


def _listing(result: Result) -> Table:
    table = Table(Column("Run", overflow="fold"), "Model", "Accuracy", "Unlike its peers", box=None)
    for run in result["runs"]:
        kind = run["dataset"], run["model"]
        peers = [e["settings"] for e in result["runs"] if (e["dataset"], e["model"]) == kind]
        settings = run["settings"].items()
        odd = [
            f"{n}={value}".lower() for n, value in settings if value != mode(p[n] for p in peers)
        ]
        scores = (f"{value:.2f} on {split}" for split, value in run["accuracy"].items())
        table.add_row(run["name"], run["model"], "\n".join(scores) or "not scored", " ".join(odd))
    return table


def _comparison(result: Result) -> Table:
    columns = []
    for run in result["runs"]:
        cells = {"data set": run["dataset"], "model": run["model"]}
        for split, scores in run["scores"].items():
            cells[f"{split}{', partial' if scores['partial'] else ''}"] = _accuracy(scores)
            for name, value in scores.get("categories", {}).items():
                cells[f"  {split}: {name}"] = f"{value:.2f}"
            cells["visual input"] = scores["visual_input"]
        if run["curves"]:
            cells["last loss"] = ", ".join(f"{curve[-1]['loss']:.3f}" for curve in run["curves"])
        shown = result["differing"] if len(result["runs"]) > 1 else run["settings"]
        columns.append(cells | {name: str(run["settings"].get(name, "")) for name in shown})
    table = Table("", *(Column(run["name"], overflow="fold") for run in result["runs"]), box=None)
    for name in dict.fromkeys(name for cells in columns for name in cells):
        table.add_row(name, *(cells.get(name, "") for cells in columns))
    return table
