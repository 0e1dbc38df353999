"""Finding a user's run, and what it needs of its pictures."""

from pathlib import Path

from kg.errors import KgvqaError
from kgvqa.regions import DESCRIPTOR_WIDTH
from kgvqa.workspace import Workspace
from supervqa.run import Run


def model_folders(workspace: Workspace, name: str | Path) -> tuple[Path, list[Path]]:
    """A run's folder, and that of each of its models: one for each fold."""
    folder = next((p for p in (Path(name), workspace.runs / name) if name and p.is_dir()), None)
    if folder is None:
        raise KgvqaError(
            f"There is no run {str(name)!r}. "
            "Give a run's folder, or a name that `kgvqa status` lists."
        )
    return folder.resolve(), sorted(folder.glob("fold[0-9]")) or [folder]


def feature_width_of(run: Run, extractor: str | None) -> int:
    """The width of the detector's features that the run reads, which `extractor` must make."""
    features = run.shapes.region_width - run.shapes.text_width - DESCRIPTOR_WIDTH
    if features and extractor != run.origin["extractor"]:
        raise KgvqaError(
            f"This run needs features from {run.origin['extractor']}, but is given "
            f"{extractor or 'supplied detections'}. Use that detector (KGVQA_DETECTOR), or retrain."
        )
    return features
