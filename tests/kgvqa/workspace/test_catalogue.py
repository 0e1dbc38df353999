import subprocess

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from ingest.datasets import okvqa
from kgvqa.datasets import storage
from kgvqa.workspace import schema
from kgvqa.workspace.database import MIGRATIONS, transaction
from kgvqa.workspace.layout import Workspace
from tests.support import HUNG_SECONDS, KGVQA, TINY, error_of, ingest, kgvqa, write_okvqa


@pytest.fixture(params=["sqlite", "postgresql"])
def workspace(workspace, request):
    if request.param == "postgresql":
        request.getfixturevalue("postgresql")
    return Workspace.from_environment()


@pytest.fixture
def folder(workspace, tmp_path):
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    return tmp_path / "okvqa"


def test_the_revisions_build_the_schema(workspace):
    assert ScriptDirectory(MIGRATIONS).get_current_head() == schema.REVISION
    with transaction(workspace) as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_data_set_comes_back_as_it_went_in(workspace, folder):
    version = ingest("okvqa", folder)["version"]
    stored = storage.load_dataset(workspace, "okvqa")
    assert stored.questions == okvqa.READER.questions([folder])
    assert stored.version == version


def test_a_failed_replacement_keeps_the_old_data_set(workspace, folder):
    stored = storage.load_dataset(workspace, "okvqa")
    with transaction(workspace) as connection:
        connection.exec_driver_sql(
            "ALTER TABLE pictures ADD CONSTRAINT full_up CHECK (false) NOT VALID"
            if workspace.database_url
            else "CREATE TRIGGER f BEFORE INSERT ON pictures BEGIN SELECT RAISE(ABORT, 'full'); END"
        )
    options = "--from", folder, "--detections", folder / "detections.jsonl"
    assert "full" in error_of("ingest", "dataset", "okvqa", *options)
    assert storage.load_dataset(workspace, "okvqa") == stored


def test_runs_and_predictions_are_recorded_once(workspace, folder):
    report = kgvqa("train", "--dataset", "okvqa", *TINY, "--set=paths=0")
    kgvqa("eval", "--dataset", "okvqa", "--run", report["run"])
    with transaction(workspace) as connection:
        assert connection.scalars(sa.select(schema.runs.c.dataset)).all() == ["okvqa"]
        assert connection.scalars(sa.select(schema.evaluations.c.report)).all() == [report]
        assert connection.scalars(sa.select(schema.predictions.c.score)).all() == [1] * 8


def test_two_first_ingests_at_once_both_succeed(workspace, tmp_path, monkeypatch):
    folder = write_okvqa(tmp_path / "okvqa")
    command = [*KGVQA, "ingest", "dataset", "okvqa", "--from", folder]
    command += ["--detections", folder / "detections.jsonl"]
    processes = []
    for home in "ab":
        if workspace.database_url:
            monkeypatch.setenv("KGVQA_HOME", str(tmp_path / home))
        processes.append(subprocess.Popen(command))
    assert [process.wait(HUNG_SECONDS) for process in processes] == [0, 0]
    assert len(storage.load_dataset(workspace, "okvqa").questions) == 32


@pytest.mark.parametrize("workspace", ["postgresql"], indirect=True)
def test_a_wrong_password_is_explained_and_not_shown(workspace, monkeypatch):
    url = sa.make_url(workspace.database_url).set(password="hunter2")
    monkeypatch.setenv("KGVQA_DATABASE_URL", url.render_as_string(hide_password=False))
    message = error_of("status")
    assert "password authentication failed" in message
    assert "hunter2" not in message


def test_a_newer_catalogue_is_refused(workspace):
    with transaction(workspace) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer kgvqa" in error_of("status")


def test_a_url_selects_the_database(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_DATABASE_URL", f"sqlite:///{tmp_path / 'elsewhere.db'}")
    ingest("okvqa", write_okvqa(tmp_path / "okvqa"))
    assert [each["name"] for each in kgvqa("status")["datasets"]] == ["okvqa"]
    assert not workspace.catalogue_file.exists()
