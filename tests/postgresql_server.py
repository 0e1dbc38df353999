"""A real PostgreSQL server on loopback, with its data in a temporary folder."""

import itertools
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.neo4j_server import free_port
from tests.support import require


@contextmanager
def local_postgresql():
    """Yields a function that makes a new database, and returns its URL."""
    debian = next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    initdb = debian or shutil.which("initdb")
    require(initdb, "PostgreSQL's initdb is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    port, password, numbers = free_port(), secrets.token_hex(12), itertools.count()
    server = f"postgresql://kgvqa:{password}@127.0.0.1:{port}"

    def new_database():
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'test{next(numbers)}')}")
        return f"{server}/{name}"

    with tempfile.TemporaryDirectory() as home:

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=home, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(home, "password").write_text(password)
        if user:
            shutil.chown(home, user)
            shutil.chown(Path(home, "password"), user)
        run("initdb", "-U", "kgvqa", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "-N")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            yield new_database
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
