"""Run the benchmarks behind docs/results.md, in a workspace of their own.

Each one's output is kept in a file, so repeating the command resumes. Together they take hours on
two cores, and need Java, Maven and 25 GB of disk. Keep the machine quiet meanwhile.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

SAMPLE = "{data}/conceptnet/assertions-subset.csv.gz"


def ingest(name, *options):
    return " ".join([f"kgvqa ingest dataset {name} --from {{data}}/{name}", *options])


def detected(name, *options):
    return ingest(name, f"--detections {{data}}/{name}/detections.jsonl.gz", *options)


GRAPH = f"kgvqa ingest conceptnet {SAMPLE}"
FULL_DUMP = f"benchmarks.generate_dump {SAMPLE} {{out}}/full.csv.gz"
DUMPS = SAMPLE, "{out}/full.csv.gz"
NARROW_PAPER = (
    "--dataset fvqa --preset paper --set width=128 --set heads=4 --set learning_rate=0.0006"
)
# All variants have the whole model's start, which assumes gates near one half. So `no-router` may
# overstate the router's worth.
ROUTING = "--dataset gqa --preset paper --seeds 3 " + " ".join(
    f"--set {each}"
    for each in """width=128 heads=4 iterations=2 words=20 dropout=0 words_in_context=false
    start=matching attributes=labels loss=softmax epochs=3 learning_rate=0.0007""".split()
)
LAYER_ABLATIONS = """no-super no-focal-context no-identity no-global-reduction no-local-semantic
    no-router random-router no-gating no-memory one-iteration iterations=4"""
OKVQA_RUN = [GRAPH, detected("okvqa"), "run=kgvqa train --dataset okvqa"]

# Each line is a module to run. "NAME=" keeps the run or the folder that it reports.
BENCHMARKS = {
    "interfaces": ["benchmarks.interfaces {data}"],
    "speed": ["benchmarks.speed {data} text_models picture_models commands first_run"],
    "ingest": [FULL_DUMP, "benchmarks.ingest_graph {out}/full.csv.gz --neo4j"],
    "retrieval": [
        FULL_DUMP,
        f"benchmarks.retrieve {SAMPLE} {{data}}/okvqa --neo4j --networkx",
        "benchmarks.retrieve {out}/full.csv.gz {data}/okvqa --neo4j --rounds 1",
        GRAPH,
        "benchmarks.fact_recall {data}/fvqa/fact-queries.jsonl",
    ],
    "service": [FULL_DUMP, *(f"benchmarks.serve {d} {{data}}/okvqa --neo4j" for d in DUMPS)],
    "step": ["benchmarks.train_step", "benchmarks.train_step --precision fp32"],
    "size": ["benchmarks.real_size"],
    "accuracy": [
        GRAPH,
        detected("fvqa"),
        detected("okvqa"),
        "kgvqa train --dataset fvqa --preset paper --set calibrate=false",
        "kgvqa train --dataset okvqa --preset paper --set calibrate=false",
        f"kgvqa ablate no-knowledge-module {NARROW_PAPER} --seeds 3",
        "kgvqa ablate no-super paths=0,epochs=12,reader_share=0.5 --dataset fvqa --seeds 3",
        "kgvqa ablate no-super paths=0,reader_share=1.5 --dataset okvqa --seeds 2",
    ],
    "ask": [
        GRAPH,
        detected("fvqa"),
        "run=kgvqa train --dataset fvqa",
        "benchmarks.answers",
        "benchmarks.answers {run}",
    ],
    "tables": [
        "benchmarks.own_facts {data} accuracy crowds reader",
        "benchmarks.own_facts {data} accuracy crowds --store neo4j",
    ],
    "things": ["benchmarks.own_things {data} accuracy subjects collages speed"],
    "pixels": [
        *OKVQA_RUN,
        "benchmarks.photos {data} {run} okvqa fvqa aokvqa aokvqa-mc everyday unseen tables speed",
        "benchmarks.extract {data}/okvqa/val2014 64",
    ],
    "encoder": [
        GRAPH,
        "kgvqa pretrain",
        detected("fvqa"),
        "kgvqa ablate path_encoder=graph --dataset fvqa --seeds 3",
    ],
    "conventional": [
        ingest("visual7w", "--available-only"),
        "kgvqa ablate no-picture --dataset visual7w --seeds 3",
        detected("vqa2", "--available-only"),
        "kgvqa ablate no-picture --dataset vqa2 --holdout --seeds 1",
    ],
    "gqa": [
        ingest("gqa"),
        "run=kgvqa train --dataset gqa --model nsm",
        "kgvqa ablate no-traversal no-relations no-concepts --dataset gqa --model nsm --seeds 1",
        "kgvqa train --dataset gqa --model nsm --preset paper",
        "kgvqa train --dataset gqa --set calibrate=false",
        ingest("gqa", "--pixels --available-only"),
        "kgvqa eval --dataset gqa --run {run}",
        "kgvqa train --dataset gqa --model nsm --init {run}",
    ],
    "routing": [
        ingest("gqa"),
        f"kgvqa ablate no-super {ROUTING} --set generated=150000",
        f"kgvqa ablate {LAYER_ABLATIONS} {ROUTING} --set generated=75000",
    ],
    "machine": [
        ingest("gqa"),
        "folder=kgvqa prepare --dataset gqa --model nsm --preset paper",
        "benchmarks.nsm_step {folder}",
        "benchmarks.nsm_hops",
    ],
}


def outputs(lines, **names):
    for line in lines:
        name, _, module = line.split()[0].rpartition("=")
        arguments = [word.format(**names) for word in line.split()[1:]]
        arguments += ["--json"] * (module == "kgvqa")
        print("$", shown := shlex.join(["python", "-m", module, *arguments]), file=sys.stderr)
        done = subprocess.run([sys.executable, "-m", module, *arguments], stdout=subprocess.PIPE)
        if done.returncode:
            sys.exit(f"{shown} failed. Repeat the command to go on.")
        if name:
            report = json.loads(done.stdout)
            names[name] = report.get("run") or report["folder"]
        yield f"$ {shown}\n{done.stdout.decode()}"


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the samples, laid out as KGVQA_TEST_DATA")
    parser.add_argument("names", nargs="*", help=f"by default all of: {', '.join(BENCHMARKS)}")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"))
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"{min(unknown)} is not one of {', '.join(BENCHMARKS)}")
    out = options.output.resolve()
    out.mkdir(parents=True, exist_ok=True)
    for variable in ("NEO4J_URI", "KGVQA_DATABASE_URL"):
        os.environ.pop(variable, None)
    os.environ["KGVQA_HOME"] = str(out / "workspace")
    for name in options.names or BENCHMARKS:
        if not (file := out / f"{name}.txt").exists():
            file.write_text("".join(outputs(BENCHMARKS[name], data=options.data, out=out)))
        print(f"## {name}\n{file.read_text()}", flush=True)


if __name__ == "__main__":
    main()
