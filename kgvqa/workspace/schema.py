"""The catalogue's tables. A change here needs a revision in migrations/catalogue."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    func,
)

REVISION = "0002"

metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("visual_source", Text, nullable=False),
    Column("extractor", Text),
    Column("feature_store", JSON),
    Column("questions", Integer, nullable=False),
    Column("images", Integer, nullable=False),
    Column("missing_images", Integer, nullable=False),
    Column("created", DateTime, nullable=False, server_default=func.now()),
    Column("folders", JSON),
)
questions = Table(
    "questions",
    metadata,
    Column("dataset", Text, ForeignKey("datasets.name"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("id", JSON, nullable=False),
    Column("image", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("answers", JSON, nullable=False),
    Column("written_answers", JSON, nullable=False),
    Column("category", Text),
    Column("splits", JSON, nullable=False),
    Column("choices", JSON, nullable=False),
    Column("details", JSON, nullable=False),
    Column("is_left_out", Boolean, nullable=False, server_default=false()),
)
pictures = Table(
    "pictures",
    metadata,
    Column("dataset", Text, ForeignKey("datasets.name"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("detections", Text, nullable=False),
    Column("first_row", Integer, nullable=False),
    Column("rows", Integer, nullable=False),
    Column("digests", JSON),
)
earlier_pictures = Table(
    "earlier_pictures",
    metadata,
    Column("dataset", Text, primary_key=True),
    Column("version", Text, nullable=False),
    Column("pictures", JSON, nullable=False),
)
scene_graphs = Table(
    "scene_graphs",
    metadata,
    Column("dataset", Text, ForeignKey("datasets.name"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("graph", Text, nullable=False),
    Column("is_training", Boolean, nullable=False),
)
runs = Table(
    "runs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("folds", JSON, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("created", DateTime, nullable=False, server_default=func.now()),
)
evaluations = Table(
    "evaluations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("split", Text, nullable=False),
    Column("run", Text),
    Column("accuracy", Float, nullable=False),
    Column("report", JSON, nullable=False),
    Column("created", DateTime, nullable=False, server_default=func.now()),
)
predictions = Table(
    "predictions",
    metadata,
    Column("evaluation", Text, ForeignKey("evaluations.id"), primary_key=True),
    Column("split", Text, primary_key=True),
    Column("question_id", Text, primary_key=True),
    Column("answers", JSON, nullable=False),
    Column("score", Float, nullable=False),
)
