"""Transactions on the catalogue, which is first brought to the current revision."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import sqlalchemy as sa

from kg.errors import KgvqaError
from kg.files import is_read_only
from kgvqa.workspace import schema
from kgvqa.workspace.layout import Workspace

MIGRATIONS = Path(__file__).parents[2] / "migrations" / "catalogue"
_WAIT_SECONDS = 120
_CURRENT_REVISION = "SELECT version_num FROM alembic_version"
_POSTGRESQL_TURN = "SELECT pg_advisory_xact_lock(hashtext('kgvqa'))"


@contextmanager
def transaction(workspace: Workspace) -> Iterator[sa.Connection]:
    place = "KGVQA_DATABASE_URL" if workspace.database_url else workspace.catalogue_file
    try:
        with _engine(workspace).begin() as connection:
            _upgrade(connection)
            if connection.engine.name == "sqlite" and _is_read_only(connection.engine):
                connection.exec_driver_sql("PRAGMA query_only = true")
            yield connection
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", error)).splitlines()[0]
        raise KgvqaError(
            f"The catalogue at {place} cannot be used ({cause}). "
            "Check that it is a kgvqa catalogue that can be reached and written to, and that its "
            "disk has room."
        ) from error


def _engine(workspace: Workspace) -> sa.Engine:
    url = workspace.database_url or sa.URL.create("sqlite", database=str(workspace.catalogue_file))
    workspace.home.mkdir(parents=True, exist_ok=True)
    try:
        engine = sa.create_engine(
            url,
            poolclass=sa.NullPool,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
    except ModuleNotFoundError as error:
        raise KgvqaError(
            f"KGVQA_DATABASE_URL needs the driver {error.name}. Install it; for PostgreSQL, "
            "that is kgvqa's `postgres` extra."
        ) from error
    if engine.name == "sqlite" and _is_read_only(engine):
        sa.event.listen(engine, "do_connect", _open_or_copy)
    elif engine.name == "sqlite":
        # Python's driver would leave reads and CREATE TABLE outside the transaction.
        sa.event.listen(engine, "connect", _leave_transactions_to_us)
        sa.event.listen(engine, "begin", lambda link: link.exec_driver_sql("BEGIN IMMEDIATE"))
    elif engine.name == "postgresql":
        # Transactions take turns, so two ingests cannot mix and a reader sees one of them whole.
        sa.event.listen(engine, "begin", lambda link: link.exec_driver_sql(_POSTGRESQL_TURN))
    return engine


def _is_read_only(engine: sa.Engine) -> bool:
    return Path(file := engine.url.database or "").is_file() and is_read_only(Path(file))


def _open_or_copy(dialect: object, record: object, files: list[str], _: object) -> object:
    """A catalogue that may not be upgraded is read through a temporary copy."""
    stored = sqlite3.connect(files[0], timeout=_WAIT_SECONDS)
    stored.execute("BEGIN")
    if stored.execute(_CURRENT_REVISION).fetchone() == (schema.REVISION,):
        return stored
    with closing(stored):
        stored.backup(copy := sqlite3.connect(""))
    return copy


def _leave_transactions_to_us(connection: sqlite3.Connection, record: object) -> None:
    connection.isolation_level = None
    connection.execute(f"PRAGMA busy_timeout = {1000 * _WAIT_SECONDS}")


def _upgrade(connection: sa.Connection) -> None:
    # Checked here first, because importing Alembic would double the time of `kgvqa status`.
    versioned = sa.inspect(connection).has_table("alembic_version")
    if versioned and connection.scalar(sa.text(_CURRENT_REVISION)) == schema.REVISION:
        return
    from alembic import command, config, util

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        command.upgrade(settings, schema.REVISION)
    except util.CommandError as error:
        raise KgvqaError(
            "The catalogue was written by a newer kgvqa, or by another program. "
            "Upgrade kgvqa, or choose another KGVQA_HOME or KGVQA_DATABASE_URL."
        ) from error
