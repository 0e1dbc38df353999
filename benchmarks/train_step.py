#!/usr/bin/env python3
"""The median seconds of one SUPER training step at the paper's sizes, as JSON.

The step is the product's own, under Lightning, and includes gathering the batch.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import lightning
import torch

from supervqa.examples import Examples, Targets
from supervqa.settings import PRESETS
from supervqa.training import fit, precision_of

REGION_WIDTH, TEXT_WIDTH, TEXTS = 2048, 384, 10_000
BASELINE = Path(__file__).parent / "baselines" / "super_literal.py"


class Stopwatch(lightning.Callback):
    def __init__(self):
        self.ends = []

    def on_train_batch_end(self, trainer, module, outputs, *rest):
        outputs["loss"].item()  # waits for the device
        self.ends.append(time.perf_counter())


def random_data(sizes, count):
    def texts(*shape):
        return torch.randint(1, TEXTS, (count, *shape))

    def vectors(rows):
        return torch.nn.functional.normalize(torch.randn(rows, TEXT_WIDTH), dim=-1)

    examples = Examples(
        texts=[],
        path_vectors_VW=vectors(TEXTS).half(),
        vectors_TE=vectors(TEXTS).half(),
        labels_RN=texts(sizes.regions),
        descriptors_RNG=torch.rand(count, sizes.regions, REGION_WIDTH - TEXT_WIDTH).half(),
        picture_Q=torch.arange(count),
        question_Q=texts(),
        words_QL=texts(sizes.words),
        paths_QK=texts(sizes.paths),
    )
    targets = Targets(
        answers_AE=vectors(sizes.answers),
        frequent_answers=sizes.answers,
        slot_QS=torch.randint(sizes.answers, (count, 1)),
        score_QS=torch.ones(count, 1),
    )
    return examples, targets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("steps", nargs="?", default=5, type=int)
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16", "fp32"])
    parser.add_argument("--baseline", action="store_true", help="also time super_literal.py")
    options = parser.parse_args()

    torch.manual_seed(0)
    settings = PRESETS["paper"].changed(["epochs=1", f"precision={options.precision}"])
    batch_size, device = settings.training.batch_size, torch.device(options.device)
    data = random_data(settings.model, batch_size * (options.steps + 1))
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        fit(settings, *data, Path(folder), device=device, callbacks=[stopwatch])
    step = statistics.median(end - start for start, end in pairwise(stopwatch.ends))
    figures = {
        "device": options.device,
        "step_seconds": step,
        "samples_per_second": batch_size / step,
        "precision": precision_of(settings.training, device),
    }
    if options.baseline:
        command = [sys.executable, BASELINE, options.device, str(options.steps)]
        literal = json.loads(subprocess.check_output(command))["step_seconds"]
        figures |= {"baseline_step_seconds": literal, "speedup": literal / step}
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
