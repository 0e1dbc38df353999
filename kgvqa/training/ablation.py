"""Variants of a model, each trained over seeds and folds, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev
from typing import Any

from kg.errors import KgvqaError
from kgvqa.console import say
from kgvqa.evaluation.paired import seed_intervals
from kgvqa.training.plans import Plan
from kgvqa.training.runner import train
from kgvqa.workspace.layout import Workspace
from supervqa.config import Execution
from supervqa.presets import ablations_of, preset_of


def ablate(
    workspace: Workspace, plan: Plan, variants: Sequence[str], seeds: int, execution: Execution
) -> dict[str, Any] | None:
    """The table. Of the processes that `torchrun` starts, only the first gets it."""
    preset, named = plan.preset, ablations_of(plan.model)
    changes: dict[str, list[str]] = {"full": []}
    changes |= {name: _changes(name, named) for name in variants or named}
    # SUPER's calibration trains a second model, and changes no answer.
    is_costly = preset_of(plan.model, preset).model.CALIBRATES_BY_SECOND_MODEL
    common = [*plan.changes, *(["calibrate=false"] if is_costly else [])]
    models = {name: [*common, *each] for name, each in changes.items()}
    for model in models.values():
        # A mistake in the last should not wait for the others.
        preset_of(plan.model, preset).changed(model)
    rows: list[dict[str, Any]] = []
    by_variant: dict[str, list[dict[str, Any]]] = {name: [] for name in models}
    for name, model in models.items():
        reports = by_variant[name]
        for seed in range(seeds):
            say(f"{name}, seed {seed}")
            report = train(workspace, replace(plan, changes=[*model, f"seed={seed}"]), execution)
            if report and report["accuracy"] is None:
                raise KgvqaError("That split has no answers to compare by. Change --split.")
            reports += [report] if report else []
        if not reports:
            continue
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
    if not rows:
        return None
    intervals = seed_intervals(workspace, by_variant)
    rows = [row | intervals[row["variant"]] for row in rows]
    return data | {"preset": preset, "seeds": list(range(seeds)), "variants": rows}


def _changes(variant: str, named: dict[str, str]) -> list[str]:
    if "=" in variant:
        return variant.split(",")
    if (name := variant.lower().replace("_", "-")) not in named:
        raise KgvqaError(
            f"There is no variant {variant!r}. Give settings such as iterations=2, "
            f"or one of: {', '.join(named)}."
        )
    return [named[name]]
