"""Data sets, runs and predictions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _key(name: str, *references: sa.ForeignKey) -> sa.Column[str]:
    return sa.Column(name, sa.Text, *references, primary_key=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _created() -> sa.Column[Any]:
    return sa.Column("created", sa.DateTime, nullable=False, server_default=sa.func.now())


def upgrade() -> None:
    op.create_table(
        "datasets",
        _key("name"),
        *_required(sa.Text, "version", "visual_source"),
        sa.Column("extractor", sa.Text),
        sa.Column("feature_store", sa.JSON),
        *_required(sa.Integer, "questions", "images", "missing_images"),
        _created(),
    )
    op.create_table(
        "questions",
        _key("dataset", sa.ForeignKey("datasets.name")),
        sa.Column("position", sa.Integer, primary_key=True),
        *_required(sa.Text, "image", "text"),
        *_required(sa.JSON, "id", "answers", "written_answers", "splits", "choices", "details"),
        sa.Column("category", sa.Text),
    )
    op.create_table(
        "pictures",
        _key("dataset", sa.ForeignKey("datasets.name")),
        _key("name"),
        *_required(sa.Text, "detections"),
        *_required(sa.Integer, "first_row", "rows"),
    )
    op.create_table(
        "scene_graphs",
        _key("dataset", sa.ForeignKey("datasets.name")),
        _key("name"),
        *_required(sa.Text, "graph"),
        *_required(sa.Boolean, "is_training"),
    )
    op.create_table(
        "runs",
        _key("name"),
        *_required(sa.Text, "dataset", "model"),
        *_required(sa.JSON, "folds", "settings"),
        _created(),
    )
    op.create_table(
        "evaluations",
        _key("id"),
        *_required(sa.Text, "dataset", "split"),
        sa.Column("run", sa.Text),
        *_required(sa.Float, "accuracy"),
        *_required(sa.JSON, "report"),
        _created(),
    )
    op.create_table(
        "predictions",
        _key("evaluation", sa.ForeignKey("evaluations.id")),
        _key("split"),
        _key("question_id"),
        *_required(sa.JSON, "answers"),
        *_required(sa.Float, "score"),
    )
