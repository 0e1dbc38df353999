"""Finding a user's run."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from kg.errors import KgvqaError
from kgvqa.workspace.layout import Workspace


def model_folders(workspace: Workspace, name: str | Path) -> tuple[Path, list[Path]]:
    """A run's folder, and that of each of its models: one for each fold."""
    folder = next((p for p in (Path(name), workspace.runs / name) if name and p.is_dir()), None)
    if folder is None:
        raise KgvqaError(
            f"There is no run {str(name)!r}. "
            "Give a run's folder, or a name that `kgvqa runs` lists."
        )
    return folder.resolve(), sorted(folder.glob("fold[0-9]")) or [folder]


def trained_splits(origin: dict[str, Any], dataset: str) -> list[str]:
    """Those of `dataset` that a run has been trained on, before it was fine-tuned or since."""
    stages = (each for each in origin["trained_on"] if each["dataset"] == dataset)
    return sorted({split for each in stages for split in each["splits"]})


def latest_text_model(workspace: Workspace, dataset_version: str) -> str | None:
    """That of the workspace's newest run on a data set."""
    files = *workspace.runs.glob("*/run.json"), *workspace.runs.glob("*/fold0/run.json")
    for file in sorted(files, key=lambda each: each.stat().st_mtime, reverse=True):
        # A damaged run is reported when it is used.
        with suppress(OSError, ValueError, KeyError, TypeError):
            origin = json.loads(file.read_bytes())["origin"]
            if origin["dataset_version"] == dataset_version:
                return str(origin["inputs"]["text_model"])
    return None
