"""Ranked retrieval for OK-VQA's val questions, through the Python API, beside the baselines.

Linking, search, the text model's pass over the questions, and top-10 ranking are timed, on an
engine that has loaded its models and has answered one other question. No neighbourhood or path is
cached. Each rate is the median of the rounds, in which we and the Cypher baseline take turns.
"""

import time
from statistics import median

from benchmarks import common
from kgvqa import Engine


def questions_per_second(requests, cache_texts):
    with Engine(cache_texts=cache_texts) as engine:
        engine.paths("Is it warm?", labels=["stove"])
        start = time.perf_counter()
        for _ in engine.paths_batch(requests):
            pass
        return len(requests) / (time.perf_counter() - start)


def main():
    parser = common.options(__doc__)
    parser.add_argument("--networkx", action="store_true", help="add that baseline, which is slow")
    parser.add_argument("--rounds", type=int, default=3)
    chosen = parser.parse_args()
    requests = common.okvqa_requests(chosen.okvqa)
    figures = {"questions": len(requests)}
    for store in common.stores(chosen):
        with common.empty_store(store):
            common.ingest(chosen.dump)
            questions_per_second(requests, cache_texts=True)
            rounds = [
                (
                    questions_per_second(requests, cache_texts=False),
                    questions_per_second(requests, cache_texts=True),
                    common.baseline("cypher", chosen.dump)["questions_per_second"],
                )
                for _ in range(chosen.rounds)
            ]
        whole, without_model, cypher = map(median, zip(*rounds, strict=True))
        figures[store] = {
            "questions_per_second": whole,
            "without_text_model": without_model,
            "cypher": cypher,
            "speedup": whole / cypher,
            "speedup_without_text_model": without_model / cypher,
        }
    if chosen.networkx:
        figures["networkx"] = common.baseline("networkx", chosen.dump)["questions_per_second"]
    common.report(figures)


if __name__ == "__main__":
    main()
