"""Answers from tables: their accuracy, their speed in a crowd, and a reader beside them."""

import argparse
import csv
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import catalogue_data, common
from benchmarks.catalogue_data import Scores
from kgvqa import Engine, Workspace
from kgvqa.graph import facts
from kgvqa.graph.ingestion import ingest_conceptnet

READER = "google/flan-t5-base"
CROWDS = {
    "a million facts": lambda n: (f"Part {n // 10}", f"gauge {n % 10}", f"R{n % 9973}"),
    "200 relations": lambda n: (f"Part {n // 200}", f"gauge {n % 200}", f"R{n}"),
    "50,000 on one thing": lambda n: ("Microwave", "log entry", f"L{n}"),
}
CROWD_SIZES = 1_000_000, 2000, 50_000


def load(catalogue):
    workspace = Workspace.from_environment()
    for each in facts.list_files(workspace)["files"]:
        facts.remove_facts(workspace, each["file"])
    for table in catalogue.tables:
        facts.ingest_facts(workspace, table)


def asked(questions):
    """Each question with its answers and confidence, and the median milliseconds."""
    results, seconds = [], []
    with Engine() as engine:
        engine.ask("Is there a handle on the lid?", labels=["crate"])
        for question in questions:
            start = time.perf_counter()
            answer = engine.ask(question["question"], labels=question["labels"] or None)
            seconds.append(time.perf_counter() - start)
            results.append((question, answer.answers, answer.confidence))
    return results, 1000 * statistics.median(seconds)


def accuracy(data, store, most):
    groups = {each.name: [each] for each in catalogue_data.samples(data)}
    with common.empty_store(store):
        dump = data / "conceptnet" / "assertions-subset.csv.gz"
        ingest_conceptnet(Workspace.from_environment(), str(dump))
        for name, catalogues in (groups | {"held out": catalogue_data.own("held_out")}).items():
            results = []
            for each in catalogues:
                load(each)
                count = min(most, len(each.questions))
                results += asked(random.Random(1).sample(each.questions, count))[0]
            print(f"{store}, {name}: {Scores.of(results)}", flush=True)


def crowds(facilities, store):
    with common.empty_store(store), tempfile.TemporaryDirectory() as folder:
        load(facilities)
        alone, milliseconds = asked(facilities.questions)
        print(f"{store}, alone: {milliseconds:.0f} ms", flush=True)
        for (name, fact), size in zip(CROWDS.items(), CROWD_SIZES, strict=True):
            with (table := Path(folder, "crowd.csv")).open("w", newline="") as file:
                csv.writer(file).writerows([("head", "relation", "tail"), *map(fact, range(size))])
            facts.ingest_facts(Workspace.from_environment(), table)
            results, milliseconds = asked(facilities.questions)
            same = sum(a[1] == b[1] for a, b in zip(alone, results, strict=True))
            print(f"{store}, {name}: {milliseconds:.0f} ms, {same} of {len(alone)} the same")


def beside_a_reader(facilities):
    """The reader gets the facts within two hops, and its reply need only contain the answer."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    with common.empty_store("embedded"):
        load(facilities)
        results, milliseconds = asked(facilities.questions)
    print(f"kgvqa: {milliseconds:.0f} ms, {Scores.of(results)}")
    with facilities.tables[0].open() as file:
        rows = [row[:3] for row in csv.reader(file)]
    tokenizer = AutoTokenizer.from_pretrained(READER)
    model = AutoModelForSeq2SeqLM.from_pretrained(READER).eval()
    results, seconds = [], []
    for question in facilities.questions:
        text = " ".join([question["question"], *question["labels"]]).lower()
        own = [row for row in rows if row[0].lower() in text]
        own += [row for row in rows if row[0] in {tail for *_, tail in own} and row not in own]
        context = " ".join(" ".join(row) + "." for row in own)
        prompt = (
            f"{context}\nThis is: {', '.join(question['labels'])}.\n"
            f"Answer from the facts, or say unanswerable. {question['question']}"
        )
        start = time.perf_counter()
        with torch.inference_mode():
            output = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=24)
        reply = tokenizer.decode(output[0], skip_special_tokens=True).lower()
        seconds.append(time.perf_counter() - start)
        expected = question["expected"]
        is_right = expected and all(each.lower() in reply for each in expected)
        results.append(
            (question, expected if is_right else [reply] * ("unanswerable" not in reply), 1)
        )
    print(f"{READER}: {1000 * statistics.median(seconds):.0f} ms, {Scores.of(results)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of samples")
    parser.add_argument("parts", nargs="+", choices=["accuracy", "crowds", "reader"])
    parser.add_argument("--store", choices=["embedded", "neo4j"], default="embedded")
    parser.add_argument("--most", type=int, default=10_000, help="questions of each catalogue")
    chosen = parser.parse_args()
    facilities = catalogue_data.samples(chosen.data)[0]
    if "accuracy" in chosen.parts:
        accuracy(chosen.data, chosen.store, chosen.most)
    if "crowds" in chosen.parts:
        crowds(facilities, chosen.store)
    if "reader" in chosen.parts:
        beside_a_reader(facilities)


if __name__ == "__main__":
    main()
