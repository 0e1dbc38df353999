"""Versions of the stored formats: Alembic revisions of the catalogue, and the graph schema."""
