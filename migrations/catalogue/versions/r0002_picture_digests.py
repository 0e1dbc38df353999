"""Pictures' digests and folders, and the questions of splits without pictures."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("folders", sa.JSON))
    op.add_column("pictures", sa.Column("digests", sa.JSON))
    op.add_column(
        "questions", sa.Column("is_left_out", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "earlier_pictures",
        sa.Column("dataset", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("pictures", sa.JSON, nullable=False),
    )
