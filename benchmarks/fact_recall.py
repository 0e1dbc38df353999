"""How often a known fact is an edge of a top-10 path in the workspace's graph, as JSON.

python -m benchmarks.fact_recall QUERIES.jsonl
Its lines are {"question", "labels", "fact": [concept, concept]}
"""

import json
import sys
from pathlib import Path
from statistics import fmean

from kgvqa import Engine
from kgvqa.queries import read_requests


def main(queries):
    path = Path(queries)
    facts = [set(json.loads(line)["fact"]) for line in path.read_text().splitlines()]
    found = Engine().paths_batch(read_requests(path))
    hits = [
        any({edge.head, edge.tail} == fact for path in each.paths for edge in path.edges)
        for fact, each in zip(facts, found, strict=True)
    ]
    shares = {"all": hits, "tuning_half": hits[::2], "other_half": hits[1::2]}
    print(json.dumps({name: round(100 * fmean(each), 1) for name, each in shares.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
