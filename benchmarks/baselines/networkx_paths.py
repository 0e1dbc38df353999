#!/usr/bin/env python3
"""Speed baseline and oracle: ConceptNet paths the way research pipelines find them.

Reads an assertions dump line by line into networkx, then asks `all_simple_paths` for every
question concept and image concept, ignoring edge direction. Prints timings as JSON.
Usage: networkx_paths.py ASSERTIONS.csv.gz QUERIES.jsonl
A query line is {"question": [concept, ...], "image": [concept, ...]}.
"""

import gzip
import json
import sys
import time
from collections.abc import Iterator

import networkx as nx

GROUPS = """Antonym/DistinctFrom AtLocation/LocatedNear CapableOf Causes/CausesDesire/*MotivatedByGoal
CreatedBy Desires HasContext HasProperty IsA/InstanceOf/DefinedAs MadeOf NotCapableOf NotDesires
HasSubevent/HasFirstSubevent/HasLastSubevent/HasPrerequisite/Entails/MannerOf PartOf/*HasA
ReceivesAction RelatedTo/SimilarTo/Synonym UsedFor"""
MERGE = {
    f"/r/{name.lstrip('*')}": (group.split("/")[0].lower(), name.startswith("*"))
    for group in GROUPS.split()
    for name in group.split("/")
}


def load(dump: str) -> nx.Graph:
    """Each edge's `facts` maps (head, relation, tail) to its highest weight."""
    graph = nx.Graph()
    with gzip.open(dump, "rt", encoding="utf-8") as lines:
        for line in lines:
            _, relation, start, end, info = line.split("\t")
            if relation not in MERGE or not (
                start.startswith("/c/en/") and end.startswith("/c/en/")
            ):
                continue
            merged, swapped = MERGE[relation]
            head, tail = start.split("/")[3], end.split("/")[3]
            if swapped:
                head, tail = tail, head
            if head != tail:
                graph.add_edge(head, tail)
                facts = graph[head][tail].setdefault("facts", {})
                fact = head, merged, tail
                facts[fact] = max(facts.get(fact, 0.0), json.loads(info)["weight"])
    return graph


def walks(graph: nx.Graph, question: list[str], image: list[str]) -> Iterator[list[str]]:
    """Every sequence of two or three distinct concepts from a question concept to an image one."""
    for source in question:
        for target in image:
            if source != target and source in graph and target in graph:
                yield from nx.all_simple_paths(graph, source, target, cutoff=2)


def main(dump: str, queries: str) -> None:
    start = time.perf_counter()
    graph = load(dump)
    loaded = time.perf_counter()
    with open(queries, encoding="utf-8") as lines:
        counts = [sum(1 for _ in walks(graph, **json.loads(line))) for line in lines]
    figures = {
        "concepts": len(graph),
        "load_seconds": loaded - start,
        "questions_per_second": len(counts) / (time.perf_counter() - loaded),
        "walks": sum(counts),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
