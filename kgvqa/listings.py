"""The catalogue's lists of data sets and runs. They need no library but SQLAlchemy."""

from collections import defaultdict
from typing import Any

from kgvqa.workspace import Workspace

Row = dict[str, Any]


def datasets(workspace: Workspace) -> list[Row]:
    return _rows(workspace, "datasets")


def runs(workspace: Workspace) -> list[Row]:
    """Oldest first. `scores` has a run's latest report for each split."""
    reports: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in _rows(workspace, "evaluations"):
        reports[row["run"]][row["split"]] = row["report"]
    return [with_scores(row, reports[row["name"]]) for row in _rows(workspace, "runs")]


def with_scores(run: Row, scores: dict[str, Row]) -> Row:
    accuracy = {split: report["accuracy"] for split, report in scores.items()}
    return run | {"scores": scores, "accuracy": accuracy}


def _rows(workspace: Workspace, name: str) -> list[Row]:
    if not workspace.has_catalogue:
        return []
    import sqlalchemy as sa

    from kgvqa import schema
    from kgvqa.database import transaction

    table = schema.metadata.tables[name]
    columns = sa.select(
        *(column for column in table.c if column.name not in ("created", "folders"))
    )
    with transaction(workspace) as connection:
        found = connection.execute(columns.order_by(table.c.created, *table.primary_key))
        return list(map(dict, found.mappings()))
