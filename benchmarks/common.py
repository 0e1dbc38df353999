"""What the benchmarks share. It imports little, since a child's peak memory starts from ours."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

BASELINES = Path(__file__).parent / "baselines"
KGVQA = [sys.executable, "-m", "kgvqa"]


def options(description, questions=True):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("dump", help="ConceptNet assertions, gzipped")
    if questions:
        parser.add_argument("okvqa", type=Path, help="OK-VQA's files, and detections.jsonl.gz")
    parser.add_argument("--neo4j", action="store_true", help="also on a Neo4j started for the run")
    return parser


def fresh_neo4j():
    """With the memory that docker-compose.yml gives it."""
    from tests.neo4j_server import local_neo4j

    return local_neo4j(["-Xms2g", "-Xmx2g"], page_cache="1500m")


@contextmanager
def empty_store(name):
    """Point the environment at a new workspace. Yield the Neo4j server, if that is the store."""
    before = dict(os.environ)
    with ExitStack() as stack:
        for variable in [each for each in before if each.startswith("NEO4J_")]:
            del os.environ[variable]
        os.environ["KGVQA_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(fresh_neo4j()) if name == "neo4j" else None
        os.environ |= server.environment if server else {}
        yield server
    os.environ.clear()
    os.environ.update(before)


def stores(chosen):
    return ["embedded", "neo4j"] if chosen.neo4j else ["embedded"]


def timed(*command):
    """A command's seconds, its peak memory in GB, and its output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6, output


def ingest(dump):
    return timed(*KGVQA, "ingest", "conceptnet", dump, "--json")


def baseline(name, dump, queries=BASELINES / "queries.jsonl"):
    return json.loads(timed(sys.executable, BASELINES / f"{name}_paths.py", dump, queries)[2])


def okvqa_requests(folder):
    from ingest.detections import read_detections
    from kgvqa.datasets.tasks import TASKS

    questions = [q for q in TASKS["okvqa"].reader.questions([folder]) if "val" in q.splits]
    seen = dict(read_detections(folder / "detections.jsonl.gz", {q.image for q in questions}))
    return [{"question": q.text, "labels": seen[q.image].confident_labels()} for q in questions]


def report(figures):
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 2))
    print(json.dumps(rounded, indent=1))
