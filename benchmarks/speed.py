"""The frozen models beside plain PyTorch, and commands from a cold start. It needs a quiet machine.

PyTorch runs in float32, or in bf16 with --bf16. `commands` and `first_run` start from empty caches.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from unittest.mock import patch

import torch
import transformers
from sentence_transformers import SentenceTransformer

from benchmarks.common import KGVQA, empty_store, ingest, okvqa_requests, timed
from benchmarks.photos import plain_model
from ingest.photos import open_photo
from kgvqa.pretrained import loading, model_names
from kgvqa.pretrained.model_files import folder_of
from kgvqa.vision.detector import Detector
from kgvqa.vision.embedder import ImageEmbedder
from kgvqa.vlm.interface import Prompt
from kgvqa.vlm.local import LocalModel

ROUNDS, PHOTOS = 3, 3


def compare(name, ours, *plain):
    """Each is given the round's number, and they take turns. The fastest plain one counts."""
    rows = []
    for number in range(1 + ROUNDS):
        rows.append(row := [])
        for call in (ours, *plain):
            start = time.perf_counter()
            call(number)
            row.append(time.perf_counter() - start)
    ours, *plain = map(median, zip(*rows[1:], strict=True))
    print(
        f"{name}: {ours:.2f} s against {min(plain):.2f} s, {min(plain) / ours:.2f} times",
        flush=True,
    )


def text_models(data, dtype):
    questions = list(dict.fromkeys(each["question"] for each in okvqa_requests(data / "okvqa")))

    def measure(name, count):
        ours = loading.text_encoder(name, cache_texts=False)
        plain = SentenceTransformer(str(folder_of(name)), model_kwargs={"dtype": dtype})
        texts = [questions[n * count :][:count] for n in range(1 + ROUNDS)]
        compare(
            f"{model_names.shown(name)}, {count} questions",
            lambda n: ours.encode(texts[n]),
            *(lambda n, size=size: plain.encode(texts[n], batch_size=size) for size in (32, 128)),
        )

    measure(model_names.text_model(), 1000)
    measure(model_names.large_text_model(), 250)


def picture_models(data, dtype):
    """The plain models get pictures of the sizes that ours do."""

    def plain(kind, name, **options):
        model = kind.from_pretrained(folder_of(name), dtype=dtype)
        processor = transformers.AutoImageProcessor.from_pretrained(folder_of(name), **options)
        return lambda image: model(**processor(image, return_tensors="pt").to(dtype))

    def extract_plainly(_):
        with torch.inference_mode():
            for each in photos:
                detect(each.image), embed(each.image)

    files = sorted((data / "okvqa" / "val2014").iterdir())
    photos = list(map(open_photo, files[:PHOTOS]))
    size = {"shortest_edge": 640, "longest_edge": 640}
    detect = plain(transformers.AutoModelForObjectDetection, model_names.detector(), size=size)
    embed = plain(transformers.SiglipVisionModel, model_names.tagger())
    detector, embedder = Detector(model_names.detector()), ImageEmbedder(model_names.tagger())
    compare(
        f"the detector and the tagger, {PHOTOS} photos",
        lambda _: embedder.embed([each.image for each in photos], detector.detect(photos)),
        extract_plainly,
    )

    ours, ask_plainly, question = LocalModel(model_names.vlm()), plain_model(dtype), "What is it?"
    compare(
        "the vision-language model, a new photo",
        lambda n: ours.propose(Prompt(files[n].read_bytes() + os.urandom(8), question)),
        lambda n: ask_plainly(question, files[n]),
    )


def run(*arguments, **environment):
    with patch.dict(os.environ, environment):
        seconds, _, output = timed(*KGVQA, *map(str, arguments), "--json")
    return seconds, json.loads(output)


@contextmanager
def new_machine(data):
    """It has the graph and the downloaded models. Yield questions and photos that are new to it."""
    with empty_store("embedded"), tempfile.TemporaryDirectory() as os.environ["KGVQA_CACHE"]:
        ingest(data / "conceptnet" / "assertions-subset.csv.gz")
        questions = (each["question"] for each in okvqa_requests(data / "okvqa"))
        yield questions, iter(sorted((data / "okvqa" / "val2014").iterdir()))


def about_photos(name, questions, photos, *options):
    first, *later = (
        run("ask", "-q", next(questions), "--image", next(photos), *options)[0] for _ in range(4)
    )
    print(f"{name}: {first:.1f} s, and later ones {median(later):.1f} s", flush=True)


def commands(data, _):
    with new_machine(data) as (questions, photos):
        about_photos("the first photo on a machine", questions, photos)
        shutil.rmtree(Path(os.environ["KGVQA_CACHE"], "words"))
        about_photos("the first photo on a graph", questions, photos)
        for name in ("ask", "paths"):
            asked = name, "--labels", "umbrella,person", "-q"
            compare(
                f"{name} with a new question, beside the same on PyTorch",
                lambda _, asked=asked: run(*asked, next(questions)),
                lambda _, asked=asked: run(*asked, next(questions), KGVQA_PRECISION="float"),
            )


def first_run(data, _):
    for name, precision in product(("fvqa", "okvqa"), ("int8", "float")):
        with new_machine(data) as (questions, photos):
            os.environ["KGVQA_PRECISION"] = precision
            seen = "--from", data / name, "--detections", data / name / "detections.jsonl.gz"
            run("ingest", "dataset", name, *seen)
            seconds, report = run("train", "--dataset", name, "--set", "calibrate=false")
            print(f"{name} in {precision}: {seconds:.0f} s, for {report['accuracy']}", flush=True)
            if precision == "int8":
                about_photos("the first photo on a machine", questions, photos)
                about_photos("the first with the run", questions, photos, "--run", report["run"])


if __name__ == "__main__":
    parts = {each.__name__: each for each in (text_models, picture_models, commands, first_run)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of samples")
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--bf16", action="store_true")
    chosen = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for part in chosen.parts:
        parts[part](chosen.data, torch.bfloat16 if chosen.bf16 else torch.float32)
