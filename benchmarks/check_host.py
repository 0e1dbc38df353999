"""Check that kgvqa works on this host's GPU, or less thoroughly on its CPU, and print a table.

It needs only the model's libraries. If kgvqa is installed, it checks the pretrained models too.

An error is the length of the difference from a CPU's result in fp32, as a share of that result.
For every ablation too: python -m pytest --noconftest tests/supervqa/test_devices.py
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.agreement import LIMITS, differences
from benchmarks.train_step import step_figures
from supervqa.data.prepared import EvaluationSet, PreparedData, TrainingSet
from supervqa.errors import SuperVqaError
from supervqa.hardware import best_device, usable_gpus
from supervqa.presets import NSM_PRESETS, PRESETS
from tests.tiny_data import SMALL, VOCABULARY, tiny_data
from tests.toy_graphs import toy_data
from tests.variants import MODELS, variant_of

LEAST_ACCURACY = 95


class Row(NamedTuple):
    status: str
    measure: str


def row_for(passes, measure):
    return Row("ok" if passes else "FAILED", measure)


def model_step(preset, kind, compile, device, folder):
    variant = variant_of(preset, kind, "dropout=0", folder, small=device.type == "cpu")
    found = differences(*variant, device, compile)
    measure = ", ".join(f"{way} {error:.0e}" for way, error in found.items())
    return row_for(all(error < LIMITS[way] for way, error in found.items()), measure)


def training(model, processes, device, folder):
    """Through the command, from a prepared folder to a score."""
    if device.type == "cuda" and len(usable_gpus()) < processes:
        return Row("skipped", "there is one GPU")
    if model == "nsm":
        settings = NSM_PRESETS["default"].changed(["width=64", "learning_rate=0.002"])
        vocabulary, examples, targets, *_ = toy_data(2000, seed=0, most_hops=0)
    else:
        settings = PRESETS["default"].changed([*SMALL, "epochs=20"])
        vocabulary, (examples, targets) = VOCABULARY, tiny_data()
    credits = [{vocabulary.answers[slot].text: 1.0} for slot in targets.slot_QS[:, 0].tolist()]
    PreparedData(
        config=settings,
        training_set=TrainingSet(vocabulary, examples, targets),
        evaluation_set=EvaluationSet(examples, list(range(len(credits))), credits),
        about={"name": "check", "key": "", "layout": "vqa", "facts": {}, "own_model": False},
    ).save(folder)
    command = sys.executable, "-m", "supervqa", folder, f"--devices={processes}"
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        return Row("FAILED", done.stderr.strip().rpartition("\n")[2])
    accuracy = json.loads(done.stdout)["accuracy"]
    return row_for(accuracy >= LEAST_ACCURACY, f"learns {accuracy:.0f}% of its questions")


def pretrained(name, device, folder):
    if not find_spec("pi_heif"):
        return Row("skipped", "kgvqa is not installed")
    from benchmarks.pretrained_agreement import LIMIT, difference

    error = difference(name)
    return row_for(error < LIMIT, f"{error:.0e}")


def speed(way, device, folder):
    """A slow host is no fault, so this fails only by an error."""
    figures = step_figures(device, 200 if device.type == "cuda" else 2, [way])
    seconds, speedup = figures[way].values()
    return Row("ok", f"{1000 * seconds:.1f} ms, {speedup:.1f} times the literal equations' speed")


def checks(device):
    for preset, kind in MODELS:
        model = {"graphs": f"nsm {preset}", "own": "an own model"}.get(kind)
        name = f"step: {model or f'super {preset}, {kind}'}"
        compile = device.type == "cuda" and (preset, kind) in (
            ("default", "labels"),
            ("paper", "own"),
        )
        yield name, partial(model_step, preset, kind, compile)
    for model, processes in (("super", 1), ("nsm", 1), ("super", 2)):
        where = ", two devices" * (processes > 1)
        yield f"training: {model}{where}", partial(training, model, processes)
    for name in ("text model", "detector", "tagger's pictures", "tagger's words"):
        yield f"pretrained: {name}", partial(pretrained, name)
    yield "speed: super paper", partial(speed, "plain")
    if device.type == "cuda":
        yield "speed: the same, --compile", partial(speed, "compiled")


def outcome(check, device):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return check(device, Path(folder))
        except Exception as error:  # a driver's fault can be of any class, and the rest must run
            cause = str(error).strip().partition("\n")[0]
            return Row("FAILED", f"{type(error).__name__}: {cause}")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.check_host", description=__doc__)
    groups = "step", "training", "pretrained", "speed"
    parser.add_argument("groups", nargs="*", help=f"by default all of: {', '.join(groups)}")
    chosen = parser.parse_args().groups or groups
    if unknown := set(chosen) - set(groups):
        parser.error(f"{min(unknown)} is not one of {', '.join(groups)}")
    try:
        device = best_device()
    except SuperVqaError as error:
        sys.exit(f"Error: {error}")
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} on {where}. Errors are relative to a CPU in fp32.")
    start, failures = time.perf_counter(), 0
    for name, check in checks(device):
        if name.partition(":")[0] in chosen:
            row = outcome(check, device)
            failures += row.status == "FAILED"
            print(f"{name:32}{row.status:9}{row.measure}", flush=True)
    print(f"{failures or 'None'} failed, in {time.perf_counter() - start:.0f} s.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
