"""SUPER's training speed at the paper's sizes beside the literal equations, as JSON.

It is the product's own loop under Lightning, and loads its batches from a feature store. It needs
only the model's libraries: python -m benchmarks.train_step cuda
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lightning
import torch

from supervqa.config import Execution
from supervqa.data.examples import Examples, Targets
from supervqa.data.feature_store import writing_store
from supervqa.hardware import best_device
from supervqa.models.factory import untrained
from supervqa.presets import PRESETS
from supervqa.train.loop import fit, precision_of

REGION_WIDTH, TEXT_WIDTH, TEXTS, QUESTIONS_EACH = 2048, 384, 10_000, 5
BASELINE = Path(__file__).parent / "baselines" / "super_literal.py"


class Stopwatch(lightning.Callback):
    """Waits for the device only after the warm-up and at the end, as training does."""

    def __init__(self, warm_up):
        self.warm_up, self.times = warm_up, []

    def on_train_batch_end(self, trainer, module, outputs, batch, number):
        if number + 1 in (self.warm_up, trainer.num_training_batches):
            outputs["loss"].item()
            self.times.append(time.perf_counter())


def random_data(sizes, count, folder):
    def texts(*shape):
        return torch.randint(1, TEXTS, (count, *shape))

    def vectors(rows):
        return torch.nn.functional.normalize(torch.randn(rows, TEXT_WIDTH), dim=-1)

    with writing_store(folder) as writer:
        rows = [
            writer.append(torch.rand(sizes.regions, REGION_WIDTH).half().numpy())
            for _ in range(count // QUESTIONS_EACH)
        ]
    examples = Examples(
        texts=[],
        path_vectors_VW=vectors(TEXTS).half(),
        vectors_TE=vectors(TEXTS).half(),
        features=writer.store,
        feature_rows_RN=torch.tensor(rows),
        picture_Q=torch.arange(count) % len(rows),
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


def step_seconds(settings, device, steps, execution):
    stopwatch = Stopwatch(warm_up=10 if device.type == "cuda" else 2)
    count = settings.training.batch_size * (stopwatch.warm_up + steps)
    with tempfile.TemporaryDirectory() as folder:
        data = random_data(settings.model, count, Path(folder))
        options = {"device": device, "execution": execution, "callbacks": [stopwatch]}
        fit(untrained(settings, *data), settings.training, *data, Path(folder), **options)
    return (stopwatch.times[1] - stopwatch.times[0]) / steps


def step_figures(device, steps, ways, precision="auto"):
    torch.manual_seed(0)
    # The baseline has no dropout.
    settings = PRESETS["paper"].changed(["epochs=1", "dropout=0", f"precision={precision}"])
    command = [sys.executable, BASELINE, str(device), str(steps)]
    literal = json.loads(subprocess.check_output(command))["step_seconds"]
    figures = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "precision": precision_of(settings.training, device),
        "baseline_step_seconds": literal,
    }
    for name in ways:
        seconds = step_seconds(settings, device, steps, Execution(compile=name == "compiled"))
        figures[name] = {"step_seconds": seconds, "speedup": literal / seconds}
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default=best_device().type, choices=["cpu", "cuda"])
    parser.add_argument("steps", nargs="?", type=int, help="200 on a GPU, else 10")
    parser.add_argument("--precision", default="auto", choices=["auto", "bf16", "fp32"])
    parser.add_argument("--compile", action="store_true", help="also compiled, as on a GPU")
    options = parser.parse_args()
    is_gpu = options.device == "cuda"
    device = best_device() if is_gpu else torch.device("cpu")
    if device.type != options.device:
        sys.exit("There is no GPU here. Give cpu instead.")
    steps = options.steps or (200 if is_gpu else 10)
    ways = ["plain", "compiled"] if is_gpu or options.compile else ["plain"]
    print(json.dumps(step_figures(device, steps, ways, options.precision)))


if __name__ == "__main__":
    main()
