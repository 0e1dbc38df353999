"""Store a workspace with a released kgvqa, for test_releases.py. All its data is generated.

python -m tests.releases.record CHECKOUT ARCHIVE.tar.xz

    inputs/        the files that were ingested, but for those of `write_album` and `write_gqa`
    home/          the workspace, without its caches
    neo4j.json     the same graph, as the nodes and relationships of a Neo4j database
    expected.json  what the release answered
"""

import base64
import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from PIL import Image
from safetensors.numpy import load_file, save_file

from tests.neo4j_server import local_neo4j
from tests.support import CAT_PHOTO, write_dump, write_gqa, write_lines

FACTS = {
    "tools.csv": "head,relation,tail,weight,source\n"
    "Torque wrench,used for,tightening bolts,2.5,manual p. 4\n"
    "Torque wrench,supplied by,Müller GmbH,,purchasing\n"
    "cup,part number,007,,\n",
    "annex/tools.csv": "head,relation,tail\nspoon,stored in,Bay 4\ncup,made of,porcelain\n",
}
WORDINGS = {
    "usedfor": ["Which object is used for {}?", "What would help with {}?"],
    "madeof": ["What is made of {}?", "Which of these consists of {}?"],
    "isa": ["Which object is a kind of {}?", "Where do you see some {}?"],
    "capableof": ["What can {}?", "Which one is able to {}?"],
}
SMALL = ["--set=width=16", "--set=learning_rate=0.01", "--set=epochs=6"]
RUNS = {
    "super": ["--dataset=depot", *SMALL],
    "nsm": [
        *("--dataset=gqa", "--model=nsm", "--set=width=32", "--set=steps=3"),
        *("--set=generated=2000", "--set=epochs=12", "--set=learning_rate=0.002"),
    ],
    "pixels": ["--dataset=album", *SMALL, "--set=text_model=small"],
}
PATHS = (
    "paths",
    "-q",
    "Is porcelain for tightening bolts?",
    "--labels",
    "cup,torque wrench",
    "--all",
)
PREDICT = """import json, sys
from pathlib import Path
from supervqa.data.prepared import PreparedData
from supervqa.run import Run
run, data = Run.load(Path(sys.argv[1])), PreparedData.load(Path(sys.argv[2]))
predictions = run.predict(data.evaluation_set.examples)
print(json.dumps([[each.answers[0].text, each.confidences] for each in predictions]))"""


def write_depot(folder, facts):
    """The test questions have wordings of their own, so that the accuracy has room to move."""
    chance, rows, seen = random.Random(0), [], []
    facts = [fact for fact in facts if fact[1] in WORDINGS]
    things = sorted({head for head, _, _ in facts})
    for number in range(520):
        (head, relation, tail), is_test = chance.choice(facts), number >= 120
        question = WORDINGS[relation][is_test].format(tail)
        rows.append([f"{number}.jpg", question, head, "test" if is_test else "train"])
        labels = sorted({head, *chance.sample(things, 4)})
        seen.append({"image": f"{number}.jpg", "objects": [{"label": x} for x in labels]})
    folder.mkdir()
    with (folder / "questions.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["image", "question", "answer", "split"], *rows])
    write_lines(folder / "detections.jsonl", seen)


def write_album(folder, inner="", sides=("train", "test")):
    (folder / inner).mkdir(parents=True)
    rows = ["image,question,answer,split"]
    for name, answer in (("chelsea.png", "pet"), ("coffee.png", "breakfast")):
        photo = Image.open(CAT_PHOTO.with_name(name))
        for n in range(6):
            photo.rotate(4 * n).save(folder / inner / f"{answer}{n}.png")
            rows.append(f"{answer}{n}.png,What is this about?,{answer},{sides[n >= 4]}")
    (folder / "questions.csv").write_text("\n".join(rows))
    return folder


def coarsen(path):
    """Round the largest matrices to a few values, so that the archive is small."""
    weights = load_file(path)
    for name, matrix in weights.items():
        if matrix.size > 200_000 and name.endswith(".weight"):
            step = 2 * matrix.std()
            weights[name] = (matrix / step).round() * step + 0
    save_file(weights, path)


def dumped(neo4j):
    nodes = neo4j.run("MATCH (n) RETURN elementId(n), labels(n), properties(n)")
    numbers = {key: number for number, (key, _, _) in enumerate(nodes)}
    for _, _, properties in nodes:
        if "parquet" in properties:
            properties["parquet"] = base64.b64encode(properties["parquet"]).decode()
    cypher = "MATCH (a)-[x]->(b) RETURN elementId(a), elementId(b), type(x), properties(x)"
    return {
        "constraints": [each for (each,) in neo4j.run("SHOW CONSTRAINTS YIELD createStatement")],
        "nodes": [node[1:] for node in nodes],
        "edges": [[numbers[a], numbers[b], *rest] for a, b, *rest in neo4j.run(cypher)],
    }


def restore(neo4j, dump):
    for statement in dump["constraints"]:
        neo4j.run(statement.replace(" FOR ", " IF NOT EXISTS FOR ", 1))
    keys = []
    for labels, properties in dump["nodes"]:
        if "parquet" in properties:
            properties = properties | {"parquet": base64.b64decode(properties["parquet"])}
        cypher = "CREATE (n:$($labels)) SET n = $properties RETURN elementId(n)"
        keys += neo4j.run(cypher, labels=labels, properties=properties)[0]
    neo4j.run(
        """UNWIND $edges AS e MATCH (a), (b)
        WHERE elementId(a) = $keys[e[0]] AND elementId(b) = $keys[e[1]]
        CREATE (a)-[x:$(e[2])]->(b) SET x = e[3]""",
        edges=dump["edges"],
        keys=keys,
    )


def record(checkout, folder):
    inputs, home = folder / "inputs", folder / "home"
    places = {"KGVQA_HOME": str(home), "KGVQA_CACHE": str(folder / "cache")}

    def python(*arguments, **variables):
        command = [sys.executable, *map(str, arguments)]
        environment = os.environ | places | variables
        return json.loads(subprocess.check_output(command, cwd=checkout, env=environment))

    def kgvqa(*arguments, **variables):
        return python("-m", "kgvqa", *arguments, "--json", **variables)

    def graph(**variables):
        kgvqa("ingest", "conceptnet", inputs / "dump.csv.gz", **variables)
        for name in FACTS:
            kgvqa("ingest", "facts", inputs / name, **variables)
        return {
            "info": kgvqa("status", **variables)["graph"],
            "facts": {name: kgvqa("facts", "list", name, **variables)["facts"] for name in FACTS},
            "paths": kgvqa(*PATHS, **variables)["paths"],
        }

    (inputs / "annex").mkdir(parents=True)
    for name, text in FACTS.items():
        (inputs / name).write_text(text, encoding="utf-8")
    lines = next(checkout.rglob("demo/starter_graph.csv")).read_text().splitlines()
    facts = [line.replace("_", " ").split(",") for line in lines if line[0] != "#"][1:]
    names = {"usedfor": "UsedFor", "madeof": "MadeOf", "isa": "IsA", "capableof": "CapableOf"}
    edges = [(h, names.get(r, "RelatedTo"), t) for h, r, t in facts]
    write_dump(inputs / "dump.csv.gz", [[x.replace(" ", "_") for x in edge] for edge in edges])
    write_depot(inputs / "depot", facts)
    write_gqa(inputs / "gqa", pictures=1400)

    expected = {"embedded": graph(), "runs": {}}
    with local_neo4j() as neo4j:
        expected["neo4j"] = graph(**neo4j.environment)
        (folder / "neo4j.json").write_text(json.dumps(dumped(neo4j)))
    seen = "--detections", inputs / "depot" / "detections.jsonl"
    kgvqa("ingest", "dataset", "depot", "--from", inputs / "depot", *seen)
    kgvqa("ingest", "dataset", "gqa", "--from", inputs / "gqa")
    kgvqa("ingest", "dataset", "album", "--from", write_album(folder / "album"))
    for name, options in RUNS.items():
        run, prepared = kgvqa("train", *options)["run"], kgvqa("prepare", *options)["folder"]
        coarsen(Path(run) / "model.safetensors")
        report = kgvqa("eval", options[0], "--run", run)
        expected["runs"][name] = {
            "run": Path(run).name,
            "prepared": Path(prepared).name,
            "report": report,
            "predictions": python("-c", PREDICT, run, prepared),
        }
    expected["status"] = {key: kgvqa("status")[key] for key in ("datasets", "runs")}
    (folder / "expected.json").write_text(json.dumps(expected))
    # The curves are named after the machine.
    curves = home.glob("runs/*/curves")
    for path in (home / "cache", folder / "cache", folder / "album", inputs / "gqa", *curves):
        shutil.rmtree(path)


def main(checkout, archive):
    with tempfile.TemporaryDirectory(prefix="kgvqa-") as folder:
        record(Path(checkout).resolve(), Path(folder))
        with tarfile.open(archive, "w:xz", preset=9) as packed:
            for path in Path(folder).iterdir():
                packed.add(path, path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
