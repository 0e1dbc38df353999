"""After any fault the stored state is the old one or the new one, and a rerun finishes the job.

KGVQA_TEST_FAULTS is the number of random moments for each command and fault.

The full form takes about an hour, and needs a file system of 300 MB that it may fill:
KGVQA_TEST_FAULTS=20 KGVQA_TEST_DISK=/mnt/small pytest tests/e2e/test_faults.py
"""

import hashlib
import os
import random
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kg import search
from kgvqa.datasets import storage
from kgvqa.workspace.layout import Workspace
from supervqa.data.prepared import PreparedData
from supervqa.run import WEIGHTS, Run
from tests.faults import Command, room_for
from tests.support import (
    CAT_PHOTO,
    TINY,
    ingest,
    kgvqa,
    write_dump,
    write_features,
    write_okvqa,
)

pytestmark = pytest.mark.slow

MOMENTS = int(os.environ.get("KGVQA_TEST_FAULTS", 1))
OF_THE_GRAPH = ["conceptnet", "facts"]
JOBS = [*OF_THE_GRAPH, "features", "extraction", "preparation", "training"]


def arguments_of(job, folder, home):
    many = [("cat", "UsedFor", f"purpose_{n}") for n in range(20_000)]
    match job:
        case "conceptnet":
            return "ingest", "conceptnet", write_dump(folder / "large.csv.gz", many)
        case "facts":
            (folder / "own.csv").write_text("".join(f"{','.join(fact)}\n" for fact in many))
            return "ingest", "facts", folder / "own.csv"
        case "features":
            features = "--features", write_features(folder / "features.tsv")
            return "ingest", "dataset", "okvqa", "--from", folder / "okvqa", *features
        case "extraction":
            (photos := folder / "photos").mkdir()
            for n in range(9):
                Image.open(CAT_PHOTO).crop((0, 0, 451, 60 + n)).save(photos / f"{n}.png")
            rows = (f"{n}.png,What is it?,cat\n" for n in range(9))
            (photos / "questions.csv").write_text("".join(["image,question,answer\n", *rows]))
            return "ingest", "dataset", "cats", "--from", photos
        case "preparation":
            return "prepare", "--dataset", "okvqa", *TINY, "--output", home / "portable"
    return "train", "--dataset", "okvqa", *TINY


def stored(workspace):
    """Reads everything that passes as complete, to its end."""

    def hashed(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()

    store = workspace.graph_store
    with closing(store.open()) as graph:
        state = {"graph": (graph.info, sorted(search.all_facts(graph).rows()))}
    state["facts"] = store.own_facts().rows()
    for row in kgvqa("status")["datasets"]:
        dataset = storage.load_dataset(workspace, row["name"])
        features = dataset.pictures.store
        rows = features and features.gather(np.arange(features.rows)).tobytes()
        state[dataset.name] = dataset.questions, dataset.pictures.entries, rows
    for weights in workspace.runs.glob(f"*/{WEIGHTS}"):
        state[weights] = Run.load(weights.parent).calibration, hashed(weights)
    if (portable := workspace.home / "portable").exists():
        state[portable] = (
            len(PreparedData.load(portable).evaluation_set.ids),
            sorted(map(hashed, portable.iterdir())),
        )
    return state


class Trial:
    """One job on a workspace that has a graph, facts and a data set already."""

    def __init__(self, job, folder):
        self.workspace, self._folder = Workspace.from_environment(), folder
        self.chance = random.Random(job)
        self._load_graph()
        ingest("okvqa", write_okvqa(folder / "okvqa"))
        self.arguments = arguments_of(job, folder, self.workspace.home)
        shutil.copytree(self.workspace.home, folder / "before")
        self.before = stored(self.workspace)
        self.report, self.after = kgvqa(*self.arguments), stored(self.workspace)
        assert self.before != self.after
        # Timed at its second run, when the shared caches are as warm as they will be in the trials.
        self._restore()
        command, since = Command(self.arguments).after(0), time.time()
        assert command.outcome()[0] == 0
        self.seconds = time.time() - since
        files = (path.stat() for path in self.workspace.home.rglob("*") if path.is_file())
        self.bytes = sum(each.st_size for each in files if each.st_mtime > since)

    def _restore(self):
        shutil.rmtree(self.workspace.home)
        shutil.copytree(self._folder / "before", self.workspace.home)
        if self.workspace.neo4j:
            self.workspace.graph_store.change_own_facts(lambda facts: facts.clear())
            self._load_graph()

    def _load_graph(self):
        kgvqa("ingest", "conceptnet", write_dump(self._folder / "dump.csv.gz"))
        (self._folder / "first.csv").write_text("cup,is a,vessel\n")
        kgvqa("ingest", "facts", self._folder / "first.csv")

    def shares(self, count=MOMENTS):
        """A random share from each of `count` equal parts, with the old state put back for each."""
        for part in range(count):
            self._restore()
            yield (part + self.chance.random()) / count

    def check(self):
        is_whole = stored(self.workspace) in (self.before, self.after)
        assert is_whole
        # The facts that a file replaces depend on how far the first attempt came.
        assert kgvqa(*self.arguments) | {"replaced": 0} == self.report | {"replaced": 0}
        is_finished = stored(self.workspace) == self.after
        assert is_finished

    def check_outcome(self, command, remedy):
        status, printed = command.outcome()
        assert "Traceback" not in printed, printed
        assert status == 0 or (status == 1 and remedy in printed), printed
        return status


@pytest.fixture
def trial(request, tmp_path, monkeypatch):
    home = Path(os.environ.get("KGVQA_TEST_DISK", tmp_path), "home")
    monkeypatch.setenv("KGVQA_HOME", str(home))
    if request.param == "extraction":
        monkeypatch.setenv("KGVQA_CACHE", str(home / "shared"))
    yield Trial(request.param, tmp_path)
    shutil.rmtree(home)


def killed(trial):
    for share in trial.shares(max(2, MOMENTS)):
        Command(trial.arguments).after(share * trial.seconds).kill()
        trial.check()


def twice_at_once(trial):
    for share in trial.shares():
        first, second = Command(trial.arguments), Command(trial.arguments)
        first.after(share * trial.seconds)
        kgvqa("prune")
        assert trial.check_outcome(first, "") == trial.check_outcome(second, "") == 0
        trial.check()


def without_room(trial):
    statuses = []
    for share in trial.shares():
        # Small sizes as often as large ones, so that each file gets its turn to fail.
        with room_for(round(1000 * (trial.bytes / 1000) ** share)) as limit:
            statuses.append(trial.check_outcome(Command(trial.arguments, limit).after(0), "room"))
        trial.check()
    assert any(statuses)


@pytest.mark.parametrize("trial", JOBS, indirect=True)
def test_a_job_outlives_a_kill_a_full_disk_and_its_twin(trial):
    for fault in (killed, without_room, twice_at_once):
        fault(trial)


@pytest.mark.parametrize("trial", OF_THE_GRAPH, indirect=True)
def test_an_ingest_into_neo4j_outlives_a_kill_and_its_twin(neo4j, trial):
    killed(trial)
    twice_at_once(trial)


@pytest.mark.parametrize("trial", [*OF_THE_GRAPH, "training"][: max(1, MOMENTS)], indirect=True)
def test_a_job_outlives_a_restart_of_neo4j(neo4j, trial):
    for share in trial.shares():
        command = Command(trial.arguments).after(share * trial.seconds)
        neo4j.kill()
        neo4j.start()
        trial.check_outcome(command, "Neo4j at")
        trial.check()
