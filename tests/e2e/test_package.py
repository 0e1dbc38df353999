"""The package as a user gets it: in an empty environment, away from the checkout, and offline."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import uv

from kgvqa.pretrained import model_files, model_names
from tests.support import CUP_PHOTO, ROOT, TINY, kgvqa, output_of, write_dump, write_okvqa

pytestmark = pytest.mark.slow

NO_NETWORK = """import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os.write(2, f"It reached for the network: {arguments}".encode())
        os._exit(9)

sys.addaudithook(refuse)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The wheel, and the environment that has it."""
    folder, tool = tmp_path_factory.mktemp("package"), uv.find_uv_bin()
    run(tool, "build", "--out-dir", folder, ROOT)
    [wheel], environment = folder.glob("*.whl"), folder / "environment"
    run(tool, "venv", "--python", sys.executable, environment)
    pins = "--constraints", ROOT / "constraints.txt"
    run(tool, "pip", "install", "--python", environment, *pins, wheel, cwd=folder)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "no_network.py").write_text(NO_NETWORK)
    (packages / "no_network.pth").write_text("import no_network")
    yield wheel, environment
    shutil.rmtree(environment)


@pytest.fixture
def outside(installed, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{installed[1] / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for variable in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(variable, raising=False)


def test_the_wheel_runs_the_demo_and_trains_offline(
    outside, workspace, tmp_path, monkeypatch, with_vlm
):
    def command(*arguments):
        return json.loads(run("kgvqa", *arguments, "--json"))

    for name in model_names.PINS:
        model_files.folder_of(name)
    monkeypatch.setenv("NEO4J_URI", "bolt://127.0.0.1:1")

    tour = command("demo")

    assert [(x["answer"], x["source"], bool(x["paths"])) for x in tour["questions"]] == [
        ("Cutlery wholesaler", "facts", True),
        ("spoon", "conceptnet", True),
        ("red", "picture", False),
        (None, None, False),
    ]
    assert [path.name for path in workspace.home.iterdir()] == ["demo"]
    assert "kgvqa ingest conceptnet" in output_of("demo")
    monkeypatch.delenv("NEO4J_URI")
    monkeypatch.setenv("KGVQA_VLM", "none")
    command("ingest", "conceptnet", write_dump(tmp_path / "dump.csv.gz"))
    folder = write_okvqa(tmp_path / "okvqa")
    seen = "--detections", folder / "detections.jsonl"
    command("ingest", "dataset", "okvqa", "--from", folder, *seen)
    report = command("train", "--dataset", "okvqa", *TINY)
    assert report["accuracy"] == 100
    # New bytes, so that the vision models have to be loaded.
    Path("photo.png").write_bytes(CUP_PHOTO.read_bytes() + b"new")
    asked = "--question", "What do you drink from?", "--image", "photo.png"
    assert command("explain", *asked, "--run", report["run"])["answer"] == "cups"
    assert "cup is used for drink" in Path("explanation.html").read_text()


def test_a_git_url_installs_what_the_wheel_holds(installed, tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "__pycache__"))
    author = "-c", "user.name=test", "-c", "user.email=test@localhost"
    for step in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run("git", *author, *step, cwd=source)
    options = "--no-deps", "--python", sys.executable, "--target", target
    run(uv.find_uv_bin(), "pip", "install", *options, f"git+{source.as_uri()}")
    with zipfile.ZipFile(installed[0]) as wheel:
        names = [name for name in wheel.namelist() if not name.endswith("RECORD")]
        assert [name for name in names if (target / name).read_bytes() != wheel.read(name)] == []
    expected = "r0001_first_tables.py", "neo4j_2.cypher", "asking.js", "LICENSE", "credits.md"
    assert {Path(name).name for name in names} >= set(expected)


@pytest.mark.parametrize("own", ["ingest.py", "retrieval.py", "kg/__init__.py"])
def test_a_clash_with_a_users_module_is_named(outside, own):
    Path(own).parent.mkdir(exist_ok=True)
    Path(own).write_text("import kgvqa")
    Path("script.py").write_text("import kgvqa")
    for start in (["script.py"], ["-m", "kgvqa", "status"]):
        done = subprocess.run(["python", *start], capture_output=True, text=True)
        assert f"{own} hides the package" in done.stderr
        assert ("Traceback" in done.stderr) == (start == ["script.py"])
    assert "Workspace" in run("kgvqa", "status")


@pytest.mark.parametrize("files", [["0001.py"], ["0001.py", "__init__.py"]])
def test_a_users_migrations_and_ours_both_work(outside, files):
    Path("migrations").mkdir()
    for name in files:
        Path("migrations", name).write_text("")
    script = """import importlib, kgvqa.datasets.storage
importlib.import_module("migrations.0001")
print(kgvqa.datasets.storage.load_dataset(kgvqa.Workspace.from_environment(), "fvqa"))"""
    Path("script.py").write_text(script)
    assert run("python", "script.py") == "None\n"
    assert kgvqa("status")["disk"]["catalogue"] > 0
