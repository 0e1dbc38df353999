"""Data sets, in and out of the catalogue."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ingest.datasets.records import Question
from kgvqa.datasets.dataset import Dataset, GoldGraph, Pictures, StoredPicture
from kgvqa.pretrained import model_names
from kgvqa.workspace import schema
from kgvqa.workspace.catalogue import Row, replace_rows
from kgvqa.workspace.database import transaction
from kgvqa.workspace.layout import Workspace
from supervqa.data.feature_store import FeatureStore

_QUESTION_FIELDS = [field.name for field in fields(Question)]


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

    def rows(records: Mapping[str, StoredPicture | GoldGraph]) -> Iterator[Row]:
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
    replace_rows(workspace, schema.datasets.c.name, summary | places, parts)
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

        graphs, store = records(schema.scene_graphs, GoldGraph), summary.feature_store
        pictures = Pictures(
            entries=records(schema.pictures, StoredPicture),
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
    replace_rows(workspace, schema.earlier_pictures.c.dataset, row, {})


def load_earlier_pictures(workspace: Workspace, name: str, version: str) -> list[Any]:
    query = sa.select(schema.earlier_pictures.c.pictures).filter_by(dataset=name, version=version)
    with transaction(workspace) as connection:
        return connection.scalar(query) or []
