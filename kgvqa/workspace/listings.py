"""The catalogue's lists of data sets and runs. They need no library but SQLAlchemy."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from kgvqa.workspace.layout import Workspace
from supervqa.files import FEATURE_STORE_SUFFIX

Row = dict[str, Any]


def datasets(workspace: Workspace) -> list[Row]:
    return _rows(workspace, "datasets")


def runs(workspace: Workspace) -> list[Row]:
    """Oldest first. `scores` has a run's latest report for each split."""
    reports: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in _rows(workspace, "evaluations"):
        reports[row["run"]][row["split"]] = row["report"]
    return [with_scores(row, reports[row["name"]]) for row in _rows(workspace, "runs")]


def accuracies(workspace: Workspace) -> list[Row]:
    """As `runs`, without reading the reports."""
    scores: dict[str, Row] = defaultdict(dict)
    for row in _rows(workspace, "evaluations", without="report"):
        scores[row["run"]][row["split"]] = row["accuracy"]
    return [
        {"name": run["name"], "dataset": run["dataset"], "accuracy": scores[run["name"]]}
        for run in _rows(workspace, "runs")
    ]


def with_scores(run: Row, scores: dict[str, Row]) -> Row:
    accuracy = {split: report["accuracy"] for split, report in scores.items()}
    return run | {"scores": scores, "accuracy": accuracy}


def _rows(workspace: Workspace, name: str, without: str = "folders") -> list[Row]:
    if not workspace.has_catalogue:
        return []
    import sqlalchemy as sa

    from kgvqa.workspace import schema
    from kgvqa.workspace.database import transaction

    table = schema.metadata.tables[name]
    columns = sa.select(*(column for column in table.c if column.name not in ("created", without)))
    with transaction(workspace) as connection:
        found = connection.execute(columns.order_by(table.c.created, *table.primary_key))
        return list(map(dict, found.mappings()))


def unused_features(workspace: Workspace) -> list[Path]:
    """The caller holds the folder's lock. No other catalogue has the same folder."""
    stores = (row["feature_store"] for row in datasets(workspace))
    used = {store["file"] for store in stores if store}
    files = workspace.features.glob("*")
    return [
        path
        for path in files
        if path.suffix in (FEATURE_STORE_SUFFIX, ".partial") and path.name not in used
    ]
