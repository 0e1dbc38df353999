import functools
import io
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pillow_heif
import pytest
from hypothesis import HealthCheck, settings

from kgvqa.pretrained import loading, model_files, model_names
from kgvqa.workspace.layout import Workspace
from tests.neo4j_server import local_neo4j
from tests.postgresql_server import local_postgresql
from tests.support import kgvqa, require, slow, write_dump

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SLOW_FIXTURES = {"_neo4j_process", "_postgresql_process", "samples", "with_vlm"}
LONGEST_FILES = "test_real_data", "test_gqa", "test_faults", "test_package", "test_docs"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = getattr(item, "callspec", SimpleNamespace(params={})).params.values()
        names = {*item.fixturenames, *(each for each in parameters if isinstance(each, str))}
        if names & {*SLOW_FIXTURES, "neo4j", "postgresql"}:
            item.add_marker(slow)
    # They go first, so that both processes end at about the same time.
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)


@pytest.fixture(autouse=True)
def _no_large_model_unless_slow(request, monkeypatch):
    find = model_files.folder_of
    large = model_names.detector(), model_names.tagger(), model_names.large_text_model()
    large = [name.partition("@")[0] for name in large]

    def folder_of(name):
        if name.partition("@")[0] in large:
            pytest.fail(f"Mark this test as slow: it loads {name}.")
        return find(name)

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(model_files, "folder_of", folder_of)


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("KGVQA_", "NEO4J_")) and not name.startswith("KGVQA_TEST_"):
                patch.delenv(name)
        patch.setenv("KGVQA_VLM", "none")  # it takes seconds for each photo; see `with_vlm`
        patch.setenv("KGVQA_HOME", str(tmp_path_factory.mktemp("home")))
        shared = tmp_path_factory.getbasetemp()
        if "PYTEST_XDIST_WORKER" in os.environ:
            shared = shared.parent
        patch.setenv("KGVQA_CACHE", str(shared / "cache"))
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_HOME", str(tmp_path / "it's 100% a hôme"))
    return Workspace.from_environment()


@pytest.fixture
def with_vlm(monkeypatch):
    """The default vision-language model, as users have it. It gives the model's folder."""
    monkeypatch.delenv("KGVQA_VLM")
    return model_files.folder_of(model_names.vlm())


@pytest.fixture(scope="session")
def samples():
    folder = os.environ.get("KGVQA_TEST_DATA")
    require(folder and Path(folder).is_dir(), "KGVQA_TEST_DATA does not name the real samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def _neo4j_process():
    has_tools = all(map(shutil.which, ("java", "mvn", "openssl")))
    require(has_tools, "Neo4j needs Java 25, Maven and OpenSSL")
    with local_neo4j() as local:
        yield local


@pytest.fixture
def neo4j(_neo4j_process, workspace, monkeypatch):
    """An empty server of the tests' own, which the environment names."""
    _neo4j_process.empty()
    for name, value in _neo4j_process.environment.items():
        monkeypatch.setenv(name, value)
    return _neo4j_process


@pytest.fixture(scope="session")
def _postgresql_process():
    with local_postgresql() as new_database:
        yield new_database


@pytest.fixture
def postgresql(_postgresql_process, workspace, monkeypatch):
    """An empty database on a server of the tests' own, which the environment names."""
    monkeypatch.setenv("KGVQA_DATABASE_URL", _postgresql_process())


@pytest.fixture(params=["embedded", "neo4j"])
def store(request, workspace):
    """Runs a test on each store, empty."""
    if request.param == "neo4j":
        request.getfixturevalue("neo4j")
    return Workspace.from_environment().graph_store


@pytest.fixture
def graph(store, tmp_path):
    """Each store, with FACTS in it."""
    kgvqa("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
    return store


@pytest.fixture(scope="session")
def text_encoder(_away_from_the_users_files):
    return loading.text_encoder(model_names.text_model())


@pytest.fixture(scope="session")
def heic():
    """Encodes a picture as a phone does. The product only has the decoder."""

    def encoded(picture, **options):
        pillow_heif.from_pillow(picture).save(file := io.BytesIO(), quality=90, **options)
        return file.getvalue()

    return encoded


@pytest.fixture
def server(tmp_path):
    """A web server on loopback for the files in `folder`, and the raw `replies` by path.

    A reply may be a function of the request's headers.
    """
    folder = tmp_path / "served"
    folder.mkdir()
    requests, replies = [], {}

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            requests.append(self.path)

        def do_GET(self):
            if (reply := replies.get(self.path)) is None:
                return super().do_GET()
            return self.wfile.write(reply(self.headers) if callable(reply) else reply)

    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}"
        yield SimpleNamespace(folder=folder, url=url, requests=requests, replies=replies)
        http.shutdown()
