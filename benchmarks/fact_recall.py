"""How often a known fact is an edge of a top-10 path, and where the others are lost, as JSON.

python -m benchmarks.fact_recall QUERIES.jsonl
Its lines are {"question", "labels", "fact": [concept, concept]}
"""

import json
import sys
from collections import Counter
from pathlib import Path

from kgvqa import Engine
from kgvqa.requests import MAX_PATHS, read_requests


def has(paths, fact):
    return any({edge.head, edge.tail} == fact for path in paths for edge in path.edges)


def outcome(engine, request, found, fact):
    if has(found.paths, fact):
        return "in_top_10"
    if not fact.isdisjoint(found.image_entities):
        return "lost_in_ranking"
    # It can still be the first hop of a path from the question, to another thing that is seen.
    if has(engine.paths(request.question, labels=request.labels, k=MAX_PATHS).paths, fact):
        return "unseen_and_lost_in_ranking"
    return "unseen_and_on_no_path"


def main(queries):
    path, engine = Path(queries), Engine()
    facts = [set(json.loads(line)["fact"]) for line in path.read_text().splitlines()]
    requests = read_requests(path)
    cases = zip(requests, list(engine.paths_batch(requests)), facts, strict=True)
    outcomes = [outcome(engine, *each) for each in cases]
    halves = {"tuning_half": outcomes[::2], "other_half": outcomes[1::2]}
    shares = {
        name: {kind: round(100 * n / len(half), 1) for kind, n in Counter(half).most_common()}
        for name, half in halves.items()
    }
    print(json.dumps(shares))


if __name__ == "__main__":
    main(*sys.argv[1:])
