"""A real Neo4j Community server on loopback, from its Maven artifacts. It needs Java 25."""

import functools
import os
import secrets
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import neo4j
from filelock import FileLock

from kg.neo4j.server import Neo4jServer
from tests.support import HUNG_SECONDS

OPENS = [f"--add-opens=java.base/{p}=ALL-UNNAMED" for p in ("java.nio", "java.io", "sun.nio.ch")]
# The optimising compiler would take more time than a test's few queries can win back.
SHORT_LIVED = "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@functools.cache
def class_path():
    # Two first runs of Maven would download into each other's files.
    lock = FileLock(Path.home() / ".m2" / "kgvqa.lock")
    with lock, tempfile.NamedTemporaryFile("r") as listing:
        pom = Path(__file__).with_name("neo4j_pom.xml")
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={listing.name}"]
        subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], check=True, stdout=2)
        return Path(listing.name).read_text()


def self_signed(folder):
    """A certificate for 127.0.0.1, with its key beside it."""
    folder.mkdir(parents=True)
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt"
    names = "-subj", "/CN=kgvqa-tests", "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), *names], cwd=folder, check=True, capture_output=True)
    return folder / "public.crt"


class LocalNeo4j:
    def __init__(self, home, java_options, page_cache):
        self.home = home
        self._java_options = java_options
        port = free_port()
        self.server = Neo4jServer(f"bolt://127.0.0.1:{port}", password=f"p{secrets.token_hex(12)}")
        self.environment = {"NEO4J_URI": self.server.uri, "NEO4J_PASSWORD": self.server.password}
        self.driver = neo4j.GraphDatabase.driver(
            self.server.uri, auth=("neo4j", self.server.password), notifications_min_severity="OFF"
        )
        settings = {
            "server.default_listen_address": "127.0.0.1",
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": f"127.0.0.1:{port}",
            "server.http.enabled": "false",
            "server.memory.pagecache.size": page_cache,
            "db.tx_log.preallocate": "false",
            "dbms.usage_report.enabled": "false",
            "server.bolt.tls_level": "OPTIONAL",
            "dbms.ssl.policy.bolt.enabled": "true",
        }
        self.certificate = self_signed(home / "certificates" / "bolt")
        (home / "neo4j.conf").write_text("".join(f"{k}={v}\n" for k, v in settings.items()))
        setting = ["org.neo4j.cli.AdminTool", "dbms", "set-initial-password", self.server.password]
        self._java(*setting).wait()

    def _java(self, *arguments):
        places = {"NEO4J_HOME": str(self.home), "NEO4J_CONF": str(self.home)}
        with (self.home / "output.log").open("a") as log:
            command = ["java", *self._java_options, *OPENS, "-cp", class_path(), *arguments]
            return subprocess.Popen(command, env=os.environ | places, stdout=log, stderr=log)

    def start(self):
        folders = "--home-dir", self.home, "--config-dir", self.home
        self._process = self._java("org.neo4j.server.CommunityEntryPoint", *folders)
        deadline = time.monotonic() + HUNG_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                with self.driver.session() as session:
                    return session.run("RETURN 1").consume()
            except (neo4j.exceptions.DriverError, neo4j.exceptions.Neo4jError):
                time.sleep(0.2)
        raise RuntimeError(f"Neo4j did not start: {(self.home / 'output.log').read_text()}")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def run(self, cypher, **parameters):
        return [record.values() for record in self.driver.execute_query(cypher, parameters).records]

    def empty(self):
        with self.driver.session() as session:
            for pattern in ("()-[x]->()", "(x)"):
                session.run(f"MATCH {pattern} CALL (x) {{ DELETE x }} IN TRANSACTIONS").consume()


@contextmanager
def local_neo4j(java_options=SHORT_LIVED, page_cache="256m"):
    with tempfile.TemporaryDirectory(prefix="kgvqa-neo4j-") as home:
        local = LocalNeo4j(Path(home), java_options, page_cache)
        try:
            local.start()
            yield local
        finally:
            local.driver.close()
            local.kill()
