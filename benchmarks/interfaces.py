"""Every command, Python call and endpoint, cold and warm, at a usual size and at ten times that.

For a command, cold is its first run on that input and warm is the second; each is a new process.
For a call or an endpoint they are the first and the second call in one process, whose peak memory
so far is given. It starts from empty caches, with the models downloaded.
"""

import argparse
import gzip
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.common import KGVQA, timed

SCALES = 1, 10
FACTS, BATCH, PHOTOS, QUESTIONS, EDGES_TO_PRETRAIN = 100_000, 500, 10, 1400, 1000
QUESTION, LABELS = "What is this used for?", ["umbrella", "person"]
LINKED = "What keeps a man dry in the rain?"
ONE = f"-q '{QUESTION}' --labels {','.join(LABELS)}"
PHOTO = f"-q '{QUESTION}' --image"
SHORT = "--dataset own --set epochs=1 --set text_model=small --set calibrate=false"
COMMANDS = {
    "`ingest conceptnet`, 618,000 edges": "ingest conceptnet dump.csv.gz",
    "`paths`": f"paths {ONE}",
    "`paths --all`": f"paths -q '{LINKED}' --labels {','.join(LABELS)} --all",
    "`paths --batch`, 500": "paths --batch batch.jsonl",
    "`paths --batch --all`, 10": "paths --batch few.jsonl --all",
    "`ask`": f"ask {ONE}",
    "`ask --batch`, 500": "ask --batch batch.jsonl",
    "`ask --image`": f"ask {PHOTO} photo.jpg",
    "`ask --image`, 10 photos": f"ask {PHOTO} photos",
    "`ask --output`, the same": f"ask {PHOTO} photos --output answers.xlsx",
    "`ingest dataset`, 1,400 questions": "ingest dataset own --from own --detections seen.jsonl",
    "`prepare`": f"prepare {SHORT}",
    "`train`, one epoch": f"train {SHORT}",
    "`ablate`, one variant": f"ablate no-super --seeds 1 {SHORT}",
    "`eval --run`": "eval --dataset own --run {run}",
    "`eval --predictions`": "eval --dataset own --predictions {predictions}",
    "`ask --run`": f"ask {ONE} --run {{run}}",
    "`explain --run`": f"explain {ONE} --run {{run}}",
    "`runs --plot`": "runs --plot curves.png",
    "`status`": "status",
    "`prune`": "prune",
}
OWN_FACTS = {
    "`ingest facts`, 100,000 rows": "ingest facts facts.csv",
    "`ask`, beside them": f"ask {ONE}",
    "`facts list FILE`": "facts list facts.csv",
    "`facts remove`": "facts remove facts.csv",
}


def write_inputs(data, scale):
    from PIL import Image

    from ingest.detections import read_detections
    from kgvqa.datasets.tasks import TASKS

    def write_lines(name, records):
        Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))

    # Each copy of the graph has new tails, so that every head's degree grows with it.
    sample = gzip.decompress((data / "conceptnet/assertions-subset.csv.gz").read_bytes())
    with gzip.open("dump.csv.gz", "wb", compresslevel=1) as dump:
        for copy in range(scale):
            renamed = rb"\1_%d\2" % copy if copy else rb"\1\2"
            dump.write(re.sub(rb"(\t/c/en/[^/\t]+)([^\t]*\t\{)", renamed, sample))
    Path("small.csv").write_bytes(b"\n".join(sample.split(b"\n")[: scale * EDGES_TO_PRETRAIN]))
    relations = "used for", "supplied by", "stored in", "part of"
    facts = (f"Part {n // 4},{relations[n % 4]},Thing {n % 997}\n" for n in range(scale * FACTS))
    Path("facts.csv").write_text("".join(["head,relation,tail\n", *facts]))

    questions = TASKS["okvqa"].reader.questions([data / "okvqa"])[: scale * QUESTIONS]
    seen = dict(read_detections(data / "okvqa/detections.jsonl.gz", {q.image for q in questions}))
    batch = [{"question": q.text, "labels": seen[q.image].confident_labels()} for q in questions]
    write_lines("batch.jsonl", batch[-scale * BATCH :])
    write_lines("few.jsonl", batch[-scale * 10 :])
    write_lines("seen.jsonl", ({"image": name} | each.model_dump() for name, each in seen.items()))
    for folder in ("own", "photos"):
        Path(folder).mkdir()
    rows = (
        {
            "image": q.image,
            "question": q.text,
            "answer": max(q.answers, key=q.answers.count) or "none",
        }
        for q in questions
    )
    write_lines("own/questions.jsonl", rows)
    large, uploaded, *photos = sorted((data / "okvqa/val2014").iterdir())[scale * PHOTOS :]
    for photo in photos[: scale * PHOTOS]:
        shutil.copy(photo, "photos")
    for name, photo in (("photo.jpg", large), ("upload.jpg", uploaded)):
        Image.open(photo).resize((round(4000 * scale**0.5), round(3000 * scale**0.5))).save(name)


def elapsed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def twice(call):
    return elapsed(call), elapsed(call)


def peak_of(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1e6


def commands(lines):
    known = {}
    for name, line in lines.items():
        command = [*KGVQA, *shlex.split(line.format(**known)), "--json"]
        cold, memory, output = timed(*command)
        if line.startswith("train"):
            known = json.loads(output)
        yield name, (cold, None if "remove" in line else timed(*command)[0], memory)


def requests_of_the_batch():
    return list(map(json.loads, Path("batch.jsonl").read_text().splitlines()))


def python_calls():
    import kgvqa

    engine, batch = kgvqa.Engine(), requests_of_the_batch()
    [run, *_] = sorted(kgvqa.Workspace.from_environment().runs.glob("own-*"))
    settings = {"epochs": 1, "text_model": "small", "calibrate": False, "seed": 1}
    calls = {
        f"`{name}`": partial(getattr(engine, name), QUESTION, labels=LABELS)
        for name in ("paths", "knowledge", "ask")
    } | {
        "`all_paths`": lambda: engine.all_paths(LINKED, labels=LABELS),
        "`paths_batch`, 500": lambda: list(engine.paths_batch(batch)),
        "`all_paths_batch`, 10": lambda: list(engine.all_paths_batch(batch[: len(batch) // 50])),
        "`knowledge_batch`, 500": lambda: engine.knowledge_batch(batch),
        "`ask_batch`, 500": lambda: list(engine.ask_batch(batch)),
        "`look`": lambda: engine.look(Path("photo.jpg").read_bytes() + b"\0"),
        "`health`": engine.health,
        "`warm_up`": engine.warm_up,
        "`train`": lambda: kgvqa.train("own", settings=settings),
        "`evaluate`": lambda: kgvqa.evaluate("own", run),
    }
    return {f"Python {name}": (*twice(call), peak_of("self")) for name, call in calls.items()}


def question_calls(call):
    one, photo = {"question": "Who holds it?", "labels": LABELS}, Path("upload.jpg").read_bytes()
    calls = {f"GET `{path}`": call("GET", path) for path in ("/health", "/")}
    for path in ("/paths", "/knowledge", "/ask"):
        calls[f"POST `{path}`"] = call("POST", path, json=one)
        calls[f"POST `{path}`, 500"] = call("POST", path, json=requests_of_the_batch())
    calls["POST `/photo`"] = call("POST", "/photo", files={"image": photo})
    form = {"data": {"question": QUESTION}, "files": {"image": photo + b"\0"}}
    return calls | {"POST `/ask`, a photo": call("POST", "/ask", **form)}


def own_data_calls(call):
    table = "facts.csv", Path("facts.csv").read_bytes()
    upload = {"data": {"name": "facts.csv"}, "files": {"table": table}}
    example = {"data": {"thing": "Part 7"}, "files": {"image": Path("upload.jpg").read_bytes()}}
    paths = "/tables /things /things?search=997 /thing?name=Part+7 /suggestions?name=Part+7".split()
    return {
        "POST `/tables/preview`, 100,000 rows": call("POST", "/tables/preview", **upload),
        "POST `/tables`, 100,000 rows": call("POST", "/tables", **upload),
        **{f"GET `{path}`": call("GET", path) for path in paths},
        "GET `/tables/row`": call("GET", "/tables/row?file=facts.csv&row=30"),
        "POST `/examples`": call("POST", "/examples", **example),
        "DELETE `/examples`": call("DELETE", "/examples?thing=Part+7"),
        "DELETE `/tables`": call("DELETE", "/tables?file=facts.csv"),
    }


def endpoints():
    import requests

    def call(method, path, **body):
        return lambda: requests.request(method, url + path, **body).raise_for_status()

    start, command = time.perf_counter(), [*KGVQA, "serve", "--edit", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as service:
        try:
            url = json.loads(service.stdout.readline())["url"]
            yield "`serve`, until ready", (time.perf_counter() - start, None, peak_of(service.pid))
            for name, each in (question_calls(call) | own_data_calls(call)).items():
                seconds = (elapsed(each), None) if name.startswith("DELETE") else twice(each)
                yield name, (*seconds, peak_of(service.pid))
        finally:
            service.terminate()


def measured(data, scale):
    # In processes of their own, because a child's peak memory starts from its parent's.
    part = sys.executable, "-m", __spec__.name, data
    timed(*part, "--write", str(scale))
    os.environ["KGVQA_HOME"] = "home"
    if scale == 1:
        yield from commands({"`demo`": "demo"})
    yield from commands(COMMANDS)
    yield from json.loads(timed(*part, "--python")[2]).items()
    yield from endpoints()
    yield from commands(OWN_FACTS)
    timed(*KGVQA, "ingest", "conceptnet", "small.csv")
    yield from commands({"`pretrain`, 1,000 edges": "pretrain"})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as KGVQA_TEST_DATA")
    parser.add_argument("--write", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--python", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    data = options.data.resolve()
    if options.write:
        return write_inputs(data, options.write)
    if options.python:
        return print(json.dumps(python_calls()))
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"KGVQA_CACHE": f"{folder}/cache", "PYTHONPATH": str(Path.cwd())}
        for scale in SCALES:
            Path(folder, str(scale)).mkdir()
            os.chdir(Path(folder, str(scale)))
            for name, figures in measured(data, scale):
                cells = ["" if each is None else f"{float(f'{each:.2g}'):g}" for each in figures]
                print(f"×{scale} {name}: {cells}", file=sys.stderr, flush=True)
                rows.setdefault(name, []).extend(cells)
    print("| | cold, s | warm, s | GB | ×10 cold, s | warm, s | GB |\n" + "| --- " * 7 + "|")
    for name, cells in rows.items():
        print("|", " | ".join([name, *cells, "", "", ""][:7]), "|")
    return None


if __name__ == "__main__":
    main()
