"""Time and peak memory of ingest, preparation and an epoch's loading, on generated VQA v2 files.

A share of 1 is 123,000 pictures of 36 boxes and 658,000 questions, a third of them distinct. It
needs 20 GB of disk. The features reach the command through a pipe, since their TSV has 48 GB.
"""

import argparse
import base64
import json
import os
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.common import KGVQA, report, timed

IMAGES, QUESTIONS, BOXES, WIDTH, ANSWERS = 123_000, 658_000, 36, 2048, 30_000
WORDS = "man woman dog cat bus train plate sign shirt table tree road kite ball horse boat".split()
KINDS = "red blue green old small large wooden wet open left right near far top dark bright".split()


def write_questions(folder, count, images):
    chance = random.Random(0)
    texts = [
        "What is the {} {} by the {} {} in the {}?".format(
            *(chance.choice(words) for words in (KINDS, WORDS, KINDS, WORDS, WORDS))
        )
        for _ in range(count // 3)
    ]
    for split, is_train in (("train", True), ("val", False)):
        questions, annotations = [], []
        for number in (n for n in range(count) if (n % images < 0.675 * images) == is_train):
            key = {"question_id": number, "image_id": number % images}
            questions.append(key | {"question": texts[number % len(texts)]})
            likely = [f"thing {int(ANSWERS ** chance.random())}" for _ in range(3)]
            answers = [
                {"answer": text, "answer_confidence": "yes", "answer_id": n}
                for n, text in enumerate(chance.choices(likely, [7, 2, 1], k=10), 1)
            ]
            kinds = {"question_type": "what is the", "answer_type": "other"}
            annotations.append(key | kinds | {"answers": answers})
        path = folder / f"v2_OpenEnded_mscoco_{split}2014_questions.json"
        path.write_text(json.dumps({"questions": questions}))
        path = folder / f"v2_mscoco_{split}2014_annotations.json"
        path.write_text(json.dumps({"annotations": annotations}))


def write_features(pipe, images):
    def packed(*shape):
        return base64.b64encode(np.random.default_rng(0).random(shape, np.float32))

    rest = b"\t640\t480\t%d\t%b\t%b\n" % (BOXES, packed(BOXES, 4), packed(BOXES, WIDTH))
    with pipe.open("wb") as stream:
        for image in range(images):
            stream.write(b"%d%b" % (image, rest))


def load_an_epoch(folder, workers):
    import torch

    from supervqa.data.prepared import PreparedData
    from supervqa.train.loader import Loader

    _, examples, targets, *_ = PreparedData.load(folder).training_set
    start = time.perf_counter()
    for _ in Loader(examples, targets, 64, torch.device("cpu"), workers=workers):
        pass
    print(len(examples) / (time.perf_counter() - start))


def measured(share, preset):
    images, figures = round(share * IMAGES), {}

    def step(name, *command):
        seconds, memory, output = timed(*map(str, command))
        figures[name] = {"seconds": seconds, "peak_gb": memory}
        return json.loads(output)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ |= {"KGVQA_HOME": f"{folder}/home", "KGVQA_CACHE": f"{folder}/cache"}
        # In a process of its own, because a child's peak memory starts from its parent's.
        timed(sys.executable, "-m", __spec__.name, str(share), "--write", folder)
        os.mkfifo(pipe := folder / "features.tsv")
        threading.Thread(target=write_features, args=(pipe, images), daemon=True).start()
        source = "--from", folder, "--features", pipe, "--json"
        summary = step("ingest", *KGVQA, "ingest", "dataset", "vqa2", *source)
        options = "--dataset", "vqa2", "--train-on", "train,val", "--preset", preset, "--json"
        prepared = step("prepare", *KGVQA, "prepare", *options, "--set=text_model=small")
        for name, workers in (("first_epoch", 4), ("warm_0_workers", 0), ("warm_4_workers", 4)):
            loading = "--load", prepared["folder"], workers
            rate = step(name, sys.executable, "-m", __spec__.name, *loading)
            figures[name]["samples_per_second"] = rate
    sizes = {"questions": summary["questions"], "store_gb": images * BOXES * WIDTH * 2 / 1e9}
    return sizes | figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shares", nargs="*", type=float, default=[1 / 16, 1 / 4, 1])
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--load", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.load:
        load_an_epoch(Path(options.load[0]), int(options.load[1]))
    elif options.write:
        [share] = options.shares
        write_questions(options.write, round(share * QUESTIONS), round(share * IMAGES))
    else:
        report([measured(share, options.preset) for share in options.shares])


if __name__ == "__main__":
    main()
