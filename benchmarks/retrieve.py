#!/usr/bin/env python3
"""Ranked retrieval for OK-VQA's val questions beside the baselines, as JSON.

Linking, search, the text model's pass over the questions, and top-10 ranking are timed. The
word-piece vectors are warm; no question, neighbourhood or path is cached.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kgvqa import pretrained
from kgvqa.catalogue import load_dataset
from kgvqa.ingestion import ingest_conceptnet, ingest_dataset
from kgvqa.tasks import TASKS
from kgvqa.workspace import Workspace
from retrieval.retriever import Query, Retriever

BASELINES = Path(__file__).parent / "baselines"


def questions_per_second(workspace, text, queries):
    retriever = Retriever(workspace.graph_store.open(), text)
    list(retriever.top_paths([Query("Is it warm?", ("stove",))], 10))
    start = time.perf_counter()
    for _ in retriever.top_paths(queries, 10):
        pass
    return len(queries) / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", help="ConceptNet assertions, gzipped")
    parser.add_argument("okvqa", type=Path, help="OK-VQA's files, and detections.jsonl.gz")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))
        ingest_conceptnet(workspace, options.dump)
        detections = options.okvqa / "detections.jsonl.gz"
        ingest_dataset(workspace, TASKS["okvqa"], options.okvqa, detections)
        dataset = load_dataset(workspace, "okvqa")
        queries = [
            Query(question.text, dataset.pictures[question.image].detections.confident_labels())
            for question in dataset.split("val")
        ]
        text = pretrained.text_encoder(pretrained.text_model_name(), Path(folder))
        speed = questions_per_second(workspace, text, queries)
        figures = {
            "questions": len(queries),
            "questions_per_second": speed,
            "without_text_model": questions_per_second(workspace, text, queries),
        }
    for name in ("networkx", "cypher"):
        command = [BASELINES / f"{name}_paths.py", options.dump, BASELINES / "queries.jsonl"]
        rate = json.loads(subprocess.check_output([sys.executable, *command]))[
            "questions_per_second"
        ]
        figures[name] = {"questions_per_second": rate, "speedup": speed / rate}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
