"""Data sets, runs and predictions, in and out of the catalogue."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import sqlalchemy as sa

from ingest.datasets.records import Question
from ingest.detections import Picture
from kgvqa import schema
from kgvqa.database import transaction
from kgvqa.dataset import Dataset
from kgvqa.workspace import Workspace

Row = dict[str, Any]

_QUESTION_FIELDS = [field.name for field in fields(Question)]


def save_dataset(workspace: Workspace, dataset: Dataset) -> Row:
    """Replace the data set of that name, and return its summary."""
    name = dataset.name
    summary = {
        "name": name,
        "version": dataset.version,
        "visual_source": dataset.visual_source,
        "extractor": dataset.extractor,
        "questions": len(dataset.questions),
        "images": len(dataset.pictures),
        "missing_images": len(dataset.missing_images),
    }
    questions = [
        {"dataset": name, "position": n} | {f: getattr(question, f) for f in _QUESTION_FIELDS}
        for n, question in enumerate(dataset.questions)
    ]
    pictures = [
        {"dataset": name, "name": image} | picture.model_dump(exclude_defaults=True)
        for image, picture in dataset.pictures.items()
    ]
    parts = {schema.questions.c.dataset: questions, schema.pictures.c.dataset: pictures}
    _replace(workspace, schema.datasets.c.name, summary, parts)
    return summary


def load_dataset(workspace: Workspace, name: str) -> Dataset | None:
    datasets, questions, pictures = schema.datasets, schema.questions, schema.pictures
    with transaction(workspace) as connection:
        summary = connection.execute(sa.select(datasets).filter_by(name=name)).first()
        if summary is None:
            return None
        asked = sa.select(*(questions.c[field] for field in _QUESTION_FIELDS))
        asked = asked.filter_by(dataset=name).order_by(questions.c.position)
        seen = connection.execute(sa.select(pictures).filter_by(dataset=name)).all()
        return Dataset(
            name=name,
            questions=[Question(**row) for row in connection.execute(asked).mappings()],
            pictures={r.name: Picture(detections=r.detections, features=r.features) for r in seen},
            extractor=summary.extractor,
        )


def save_run(workspace: Workspace, run: Row) -> None:
    _replace(workspace, schema.runs.c.name, run, {})


def save_evaluation(workspace: Workspace, evaluation: Row, predictions: Sequence[Row]) -> None:
    rows = [{"evaluation": evaluation["id"], **row} for row in predictions]
    _replace(
        workspace, schema.evaluations.c.id, evaluation, {schema.predictions.c.evaluation: rows}
    )


def _replace(
    workspace: Workspace, key: sa.Column[str], row: Row, parts: dict[sa.Column[str], list[Row]]
) -> None:
    """Write a row and the rows that refer to it, in place of any with the same key."""
    with transaction(workspace) as connection:
        for column in (*parts, key):
            connection.execute(sa.delete(column.table).where(column == row[key.name]))
        connection.execute(sa.insert(key.table), row)
        for column, rows in parts.items():
            connection.execute(sa.insert(column.table), rows)
