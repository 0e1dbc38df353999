"""Data sets, runs and predictions, in and out of the catalogue."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ingest.datasets.records import Question
from kgvqa import model_names, schema
from kgvqa.database import transaction
from kgvqa.dataset import Dataset, Entry, Gold, Pictures
from kgvqa.workspace import Workspace
from supervqa.features import FeatureStore

Row = dict[str, Any]

STEMMED = " (stemmed)"
"""Ends the split's name in a score that is not by the benchmark's own rule."""

_QUESTION_FIELDS = [field.name for field in fields(Question)]
_ROWS_AT_ONCE = 10_000


def save_dataset(workspace: Workspace, dataset: Dataset, folders: Iterable[Path] = ()) -> Row:
    """Replace the data set of that name, and return its summary. `folders` have its photos."""
    name, seen, store = dataset.name, dataset.pictures, dataset.pictures.store
    summary = {
        "name": name,
        "version": dataset.version,
        "visual_source": seen.source,
        "extractor": seen.extractor,
        "feature_store": store
        and {"file": store.path.name, "rows": store.rows, "width": store.width},
        "questions": len(dataset.questions),
        "images": len(seen),
        "missing_images": len({q.image for q in dataset.questions}.difference(seen)),
    }
    questions = (
        {"dataset": name, "position": n, "is_left_out": n >= len(dataset.questions)}
        | {field: getattr(question, field) for field in _QUESTION_FIELDS}
        for n, question in enumerate([*dataset.questions, *dataset.left_out])
    )

    def rows(records: Mapping[str, Entry | Gold]) -> Iterator[Row]:
        return ({"dataset": name, "name": n, **each._asdict()} for n, each in records.items())

    pictures = rows({} if seen.source == "graphs" else seen.entries)
    parts = {
        schema.questions.c.dataset: questions,
        schema.pictures.c.dataset: (
            r | {"digests": dataset.digests.get(r["name"], [])} for r in pictures
        ),
        schema.scene_graphs.c.dataset: rows(dataset.graphs),
    }
    places = {"folders": [folder.resolve().as_uri() for folder in folders]}
    _replace(workspace, schema.datasets.c.name, summary | places, parts)
    return summary


def folders_of(workspace: Workspace, name: str) -> list[Path]:
    with transaction(workspace) as connection:
        stored = connection.scalar(sa.select(schema.datasets.c.folders).filter_by(name=name))
    return list(map(Path.from_uri, stored or ()))


def delete_dataset(workspace: Workspace, name: str) -> None:
    with transaction(workspace) as connection:
        for table in (schema.questions, schema.pictures, schema.scene_graphs):
            connection.execute(sa.delete(table).filter_by(dataset=name))
        connection.execute(sa.delete(schema.datasets).filter_by(name=name))


def load_dataset(workspace: Workspace, name: str) -> Dataset | None:
    datasets, questions = schema.datasets, schema.questions
    with transaction(workspace) as connection:
        summary = connection.execute(sa.select(datasets).filter_by(name=name)).first()
        if summary is None:
            return None
        asked = sa.select(*(questions.c[field] for field in _QUESTION_FIELDS))
        asked = asked.filter_by(dataset=name).order_by(questions.c.position)

        def records(table: sa.Table, kind: Any) -> dict[str, Any]:
            columns = sa.select(*(table.c[field] for field in ("name", *kind._fields)))
            rows = connection.execute(columns.filter_by(dataset=name))
            return {image: kind(*values) for image, *values in rows}

        graphs, store = records(schema.scene_graphs, Gold), summary.feature_store
        pictures = Pictures(
            entries=records(schema.pictures, Entry),
            source=summary.visual_source,
            extractor=summary.extractor and model_names.with_pins(summary.extractor),
            store=store
            and FeatureStore(workspace.features / store["file"], store["rows"], store["width"]),
        )
        digests = sa.select(schema.pictures.c.name, schema.pictures.c.digests).filter_by(
            dataset=name
        )
        kept, left_out = (
            list(map(_question, connection.execute(asked.filter_by(is_left_out=is_left_out))))
            for is_left_out in (False, True)
        )
        return Dataset(
            name=name,
            version=summary.version,
            pictures=Pictures.of_graphs(graphs) if pictures.source == "graphs" else pictures,
            graphs=graphs,
            questions=kept,
            left_out=left_out,
            digests={image: x for image, x in connection.execute(digests) if x is not None},
        )


def _question(row: Iterable[Any]) -> Question:
    """Equal texts become one object, or VQA v2's 13 million answers would take a gigabyte."""
    question = Question(**dict(zip(_QUESTION_FIELDS, row, strict=True)))
    is_as_written = question.written_answers == question.answers
    question.answers = list(map(sys.intern, question.answers))
    if is_as_written:
        question.written_answers = question.answers
    question.image, question.choices = sys.intern(question.image), question.choices or ()
    return question


def save_earlier_pictures(workspace: Workspace, dataset: Dataset, pictures: list[Any]) -> None:
    row = {"dataset": dataset.name, "version": dataset.version, "pictures": pictures}
    _replace(workspace, schema.earlier_pictures.c.dataset, row, {})


def load_earlier_pictures(workspace: Workspace, name: str, version: str) -> list[Any]:
    query = sa.select(schema.earlier_pictures.c.pictures).filter_by(dataset=name, version=version)
    with transaction(workspace) as connection:
        return connection.scalar(query) or []


def save_run(workspace: Workspace, run: Row) -> None:
    _replace(workspace, schema.runs.c.name, run, {})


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
    _replace(
        workspace, schema.evaluations.c.id, evaluation, {schema.predictions.c.evaluation: rows}
    )


def _replace(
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
