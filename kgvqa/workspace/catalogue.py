"""Runs, scores and predictions, in and out of the catalogue."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from kgvqa.workspace import schema
from kgvqa.workspace.database import transaction
from kgvqa.workspace.layout import Workspace

Row = dict[str, Any]

STEMMED = " (stemmed)"
"""Ends the split's name in a score that is not by the benchmark's own rule."""

_ROWS_AT_ONCE = 10_000


def save_run(workspace: Workspace, run: Row) -> None:
    replace_rows(workspace, schema.runs.c.name, run, {})


def delete_run(workspace: Workspace, name: str) -> None:
    evaluations, predictions = schema.evaluations, schema.predictions
    its_own = sa.select(evaluations.c.id).filter_by(run=name)
    with transaction(workspace) as connection:
        connection.execute(sa.delete(predictions).where(predictions.c.evaluation.in_(its_own)))
        connection.execute(sa.delete(evaluations).filter_by(run=name))
        connection.execute(sa.delete(schema.runs).filter_by(name=name))


def answers_of(workspace: Workspace, dataset: str, run: str) -> dict[tuple[str, str], Row]:
    """By split and question id, from each split's latest score under the benchmark's own rule."""
    evaluations, predictions = schema.evaluations, schema.predictions
    scores = sa.select(evaluations.c.id).filter_by(dataset=dataset, run=Path(run).name)
    scores = scores.where(~evaluations.c.split.endswith(STEMMED)).order_by(evaluations.c.created)
    answers: dict[tuple[str, str], Row] = {}
    with transaction(workspace) as connection:
        for key in connection.scalars(scores).all():
            rows = connection.execute(sa.select(predictions).filter_by(evaluation=key)).mappings()
            newer = {(row["split"], row["question_id"]): dict(row) for row in rows}
            splits = {split for split, _ in newer}
            answers = {k: row for k, row in answers.items() if k[0] not in splits} | newer
    return answers


def save_evaluation(workspace: Workspace, evaluation: Row, predictions: Iterable[Row]) -> None:
    rows = ({"evaluation": evaluation["id"], **row} for row in predictions)
    replace_rows(
        workspace, schema.evaluations.c.id, evaluation, {schema.predictions.c.evaluation: rows}
    )


def replace_rows(
    workspace: Workspace,
    key: sa.Column[str],
    row: Row,
    parts: Mapping[sa.Column[str], Iterator[Row]],
) -> None:
    """Write a row and the rows that refer to it, in place of any with the same key."""
    with transaction(workspace) as connection:
        for column in (*parts, key):
            connection.execute(sa.delete(column.table).where(column == row[key.name]))
        connection.execute(sa.insert(key.table), row)
        for column, rows in parts.items():
            while some := list(islice(rows, _ROWS_AT_ONCE)):
                connection.execute(sa.insert(column.table), some)
