"""The manual's commands, typed in order on small stand-ins for its files, and its links."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import kgvqa as package
from ingest import conceptnet
from ingest.download import RemoteFile
from kgvqa.cli.main import main
from tests import support
from tests.support import CAT_PHOTO, CUP_PHOTO, ROOT, ingest, kgvqa, output_of, serving, write_lines

pytestmark = pytest.mark.slow

PAGES = {
    p.name: p.read_text(encoding="utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
# They set up a machine, need Docker or several hosts, or are what runs this test.
NOT_RUN = re.compile(
    r"(make|\.venv|source|export|pip|docker|torchrun|python -m (pytest|benchmarks))\b"
    r"|.*(--devices|KGVQA_T)"
)
BRIEF = [
    f"--set={each}" for each in ("width=16", "epochs=1", "text_model=small", "calibrate=false")
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line and not NOT_RUN.match(line)]


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A reader's folder, and in it a workspace with the data sets and a run."""
    folder = tmp_path_factory.mktemp("desk")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("KGVQA_HOME", "home")
        kgvqa("ingest", "conceptnet", support.write_dump(Path("dump.csv.gz")))
        for name in ("fvqa", "okvqa", "vqa2", "visual7w"):
            ingest(name, getattr(support, f"write_{name}")(Path(name)))
        support.write_vqacp2(Path("vqacp2"))
        support.write_gqa(Path("gqa"), pictures=24)
        val = json.loads(Path("gqa/val_balanced_questions.json").read_text())
        testdev = {f"1{key}": question for key, question in val.items()}
        Path("gqa/testdev_balanced_questions.json").write_text(json.dumps(testdev))
        photos = ["photo.jpg", "new.jpg", "photos/a.jpg", "depot/a.jpg", "depot/b.jpg"]
        photos += ["examples/cat.jpg", "examples/cup.jpg"]
        photos += [f"gqa/images/{n}.jpg" for n in range(24)]
        photos += [f"fvqa/new_dataset_release/images/{n}.jpg" for n in range(40)]
        photos += [f"visual7w/images/v7w_{n}.jpg" for n in range(48)]
        for number, name in enumerate(photos):
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).symlink_to(CUP_PHOTO if number % 2 else CAT_PHOTO)
        Path("depot/asked.csv").write_text("image,question,answer\na,Where?,shed\nb,Where?,yard\n")
        Path("workshop.csv").write_text(blocks("tutorial.md", "csv")[0])
        Path("pooled.py").write_text(blocks("own-model.md", "python")[0])
        support.write_features(Path("trainval_36.tsv"), range(32))
        support.write_features(Path("test2015_36.tsv"), range(32, 40))
        shutil.copy("okvqa/detections.jsonl", "labels.jsonl")
        for part, records in zip(
            ("questions", "annotations"), support.vqa_records([0]), strict=True
        ):
            Path(f"VG_{part}.json").write_text(json.dumps(records))
        Path("glove.txt").write_text("the 1 0 0\ncat 0 1 0\nred 0 0 1\n")
        requests = [{"question": "Can it purr?", "labels": ["cat"]}]
        write_lines(Path("questions.jsonl"), requests)
        Path("questions.json").write_text(json.dumps(requests))
        run = Path(kgvqa("train", "--dataset", "okvqa", *BRIEF)["run"]).name
    return folder, run


@pytest.fixture
def at_desk(desk, tmp_path, monkeypatch, server):
    monkeypatch.chdir(shutil.copytree(desk[0], tmp_path / "desk", symlinks=True))
    monkeypatch.setenv("KGVQA_HOME", str(tmp_path / "desk" / "home"))
    monkeypatch.syspath_prepend(ROOT)
    shutil.copy("dump.csv.gz", server.folder)
    monkeypatch.setattr(conceptnet, "OFFICIAL_DUMP", RemoteFile(f"{server.url}/dump.csv.gz"))
    yield desk[1]
    sys.modules.pop("pooled", None)  # other tests have a pooled.py of their own


def typed(words, run):
    """With the placeholders filled in, and training cut short."""
    names = dict.fromkeys(["RUN", "NEW_RUN", "OTHER", "A", "B", "C"], run) | {"ID": "240"}
    arguments = [words[3] if word == "DIR" else names.get(word, word) for word in words[1:]]
    if arguments[0] in ("train", "ablate", "prepare"):
        arguments += BRIEF[1:2] if "--init" in words else BRIEF
        arguments += ["--set=generated=50"] * ("nsm" in words and "--init" not in words)
    return arguments + ["--seeds=1"] * (arguments[0] == "ablate")


@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if commands(page)])
def test_each_command_of_a_page_works(page, at_desk, request):
    run, url = at_desk, None
    if page == "neo4j.md":
        request.getfixturevalue("neo4j")
    with ExitStack() as services:
        for words in commands(page):
            if words[:2] == ["kgvqa", "serve"]:
                main.commands["serve"].make_context("serve", words[2:])
            elif words[0] == "kgvqa":
                printed = output_of(*typed(words, run))
                assert printed.strip(), words
                if words[1] == "train" and "depot" not in words:
                    run = Path(kgvqa(*typed(words, run))["run"]).name
            else:
                if words[0] == "curl":
                    url = url or services.enter_context(serving("--edit")).url
                    words = [word.replace("localhost:8000", url) for word in words]
                    words += ["--fail-with-body", "--noproxy", "*"]
                program = support.KGVQA[0] if words[0] == "python" else words[0]
                done = subprocess.run([program, *words[1:]], capture_output=True, text=True)
                assert done.returncode == 0, (words, done.stdout, done.stderr)


def test_the_python_examples_run(at_desk, capsys):
    names = {}
    for example in blocks("python.md", "python"):
        exec(example, names)
    assert "cat can purr" in capsys.readouterr().out
    assert names["again"]["accuracy"] == names["report"]["accuracy"]
    assert all(f"`{name}" in PAGES["python.md"] for name in package.__all__)


def test_every_command_and_link_is_there():
    assert [name for name in main.commands if f"`{name}" not in PAGES["commands.md"]] == []
    for page, text in PAGES.items():
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            assert (ROOT / ("" if page == "README.md" else "docs") / target).exists(), (
                page,
                target,
            )
            titles = re.findall(r"(?m)^#+ (.*)", PAGES.get(Path(target or page).name, ""))
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles]
            assert heading in ["", *anchors], (page, target, heading)
