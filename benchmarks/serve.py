"""One question at a time: over HTTP, under load, and from a cold command, as JSON.

A new service is asked OK-VQA's val questions one after another, so each is new to it. Then 32
clients ask them for a minute, each made different by a number. The cold command is compared with
a process that only imports spaCy and loads the text model.
"""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

import numpy as np
import psutil

from benchmarks import common
from kgvqa.pretrained import model_names

SINGLES, CLIENTS, LOAD_SECONDS, COLD_ROUNDS = 2000, 32, 60, 5
LOAD_MODELS = f"""import spacy
from sentence_transformers import SentenceTransformer
SentenceTransformer({model_names.shown(model_names.text_model())!r}, local_files_only=True)"""


@contextmanager
def service():
    command = [*common.KGVQA, "serve", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            address = urlsplit(json.loads(process.stdout.readline())["url"]).netloc
            yield address, psutil.Process(process.pid)
        finally:
            process.terminate()


def ask(connection, request):
    """The milliseconds that the answer took, and whether it was a success."""
    start = time.perf_counter()
    connection.request("POST", "/paths", json.dumps(request), {"Content-Type": "application/json"})
    response = connection.getresponse()
    response.read()
    return 1000 * (time.perf_counter() - start), response.status == 200


def summary(answers):
    times, successes = zip(*answers, strict=True)
    middle, slow = np.percentile(times, [50, 99])
    return {"median_ms": middle, "p99_ms": slow, "errors": successes.count(False)}


def one_client(address, requests):
    with closing(HTTPConnection(address)) as connection:
        answers = [ask(connection, request) for request in requests[:SINGLES]]
        batch_ms, _ = ask(connection, requests[SINGLES:])
    with_person = [a for a, r in zip(answers, requests, strict=False) if "person" in r["labels"]]
    return summary(answers) | {
        "with_person": summary(with_person),
        "batch_questions_per_second": 1000 * len(requests[SINGLES:]) / batch_ms,
    }


def many_clients(address, process, requests):
    numbers, end = itertools.count(), time.monotonic() + LOAD_SECONDS

    def client():
        answers = []
        with closing(HTTPConnection(address)) as connection:
            while time.monotonic() < end:
                number = next(numbers)
                request = requests[number % len(requests)]
                answers.append(
                    ask(connection, request | {"question": f"{request['question']} {number}"})
                )
        return answers

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        memory = []
        for _ in range(6):
            time.sleep(LOAD_SECONDS / 6)
            memory.append(process.memory_info().rss / 1e9)
        answers = [answer for each in clients for answer in each.result()]
    return summary(answers) | {"per_second": len(answers) / LOAD_SECONDS, "memory_gb": memory}


def cold_start():
    def paths():
        question = f"What is this used for at {time.time()}?"
        return common.timed(*common.KGVQA, "paths", "-q", question, "--labels", "person,umbrella")

    rounds = [
        (paths()[0], common.timed(sys.executable, "-c", LOAD_MODELS)[0]) for _ in range(COLD_ROUNDS)
    ]
    ours, loading = map(median, zip(*rounds, strict=True))
    return {"seconds": ours, "loading_seconds": loading, "ratio": ours / loading}


def main():
    chosen = common.options(__doc__).parse_args()
    requests = common.okvqa_requests(chosen.okvqa)
    figures = {"cypher_ms": 1000 / common.baseline("cypher", chosen.dump)["questions_per_second"]}
    for store in common.stores(chosen):
        with common.empty_store(store):
            common.ingest(chosen.dump)
            with service() as (address, process):
                figures[store] = {
                    "one_client": one_client(address, requests),
                    "many_clients": many_clients(address, process, requests),
                }
            figures[store]["cold_start"] = cold_start()
    common.report(figures)


if __name__ == "__main__":
    main()
