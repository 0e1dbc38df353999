"""Variants of a model, each trained over seeds and folds, side by side."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from kg.errors import KgvqaError
from kgvqa.console import say
from kgvqa.tasks import Fold, Task
from kgvqa.training import train
from kgvqa.workspace import Workspace
from supervqa.settings import ABLATIONS, PRESETS


def ablate(
    workspace: Workspace,
    task: Task,
    folds: Sequence[Fold],
    preset: str,
    common: Sequence[str],
    variants: Sequence[str],
    seeds: int,
    holdout: bool,
) -> dict[str, Any]:
    changes: dict[str, list[str]] = {"full": []}
    changes |= {name: _changes(name) for name in variants or ABLATIONS}
    # Calibration trains a second model, and changes no answer.
    models = {name: [*common, *each, "calibrate=false"] for name, each in changes.items()}
    for model in models.values():
        PRESETS[preset].changed(model)  # a mistake in the last should not wait for the others
    rows: list[dict[str, Any]] = []
    for name, model in models.items():
        reports = []
        for seed in range(seeds):
            say(f"{name}, seed {seed}")
            seeded = [*model, f"seed={seed}"]
            reports.append(train(workspace, task, folds, preset, seeded, holdout))
        scores = [each["accuracy"] for report in reports for each in report.get("folds", [report])]
        rows.append(
            {
                "variant": name,
                "settings": changes[name],
                "accuracy": round(fmean(scores), 2),
                "deviation": round(stdev(scores), 2) if len(scores) > 1 else None,
                "scores": scores,
                "runs": [report["run"] for report in reports],
            }
        )
        if name == "full":
            facts = "dataset", "split", "questions", "partial", "visual_input", "graph"
            data = {fact: reports[0][fact] for fact in facts}
        rows[-1]["change"] = round(rows[-1]["accuracy"] - rows[0]["accuracy"], 2)
    return data | {"preset": preset, "seeds": list(range(seeds)), "variants": rows}


def _changes(variant: str) -> list[str]:
    if "=" in variant:
        return variant.split(",")
    if (name := variant.lower().replace("_", "-")) not in ABLATIONS:
        raise KgvqaError(
            f"There is no variant {variant!r}. Give settings such as iterations=2, "
            f"or one of: {', '.join(ABLATIONS)}."
        )
    return [ABLATIONS[name]]
