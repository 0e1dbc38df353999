import functools
import os
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from kgvqa import pretrained
from kgvqa.workspace import Workspace

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_files(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("KGVQA_", "NEO4J_")) and name != "KGVQA_TEST_DATA":
                patch.delenv(name)
        patch.setenv("KGVQA_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("KGVQA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("KGVQA_HOME", str(tmp_path / "it's 100% a hôme"))
    return Workspace.from_environment()


@pytest.fixture(scope="session")
def samples():
    if not os.environ.get("KGVQA_TEST_DATA"):
        pytest.skip("KGVQA_TEST_DATA does not name the folder of real samples")
    return Path(os.environ["KGVQA_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def text_encoder(_away_from_the_users_files):
    return pretrained.text_encoder(pretrained.text_model_name())


@pytest.fixture
def server(tmp_path):
    """A web server on loopback for the files in `folder`. It lists what was asked of it."""
    folder = tmp_path / "served"
    folder.mkdir()
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}"
        yield SimpleNamespace(folder=folder, url=url, requests=requests)
        http.shutdown()
