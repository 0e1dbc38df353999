"""A training step of the state machine beside its dense form, at the supplement's sizes, as JSON.

FOLDER is from `kgvqa prepare --dataset gqa --model nsm --preset paper`. Both get the same batches,
in fp32 and without dropout, and the time includes gathering them.
"""

import argparse
import json
import statistics
import time
from itertools import islice, pairwise
from pathlib import Path

import torch
from torch.nn import functional as F

from supervqa.data.prepared import PreparedData
from supervqa.models.factory import untrained
from supervqa.train.loader import Loader
from tests.dense_nsm import dense_logits


def step_seconds(data, forward, steps):
    settings, training_set = data.config.changed(["dropout=0"]), data.training_set
    model = untrained(settings, training_set.examples, training_set.targets)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    loader = Loader(training_set.examples, training_set.targets, 64, torch.device("cpu"))
    ends = []
    for step in islice(loader, steps + 1):
        optimizer.zero_grad()
        F.cross_entropy(forward(model, step.batch), step.slots_BS[:, 0]).backward()
        optimizer.step()
        ends.append(time.perf_counter())
    return statistics.median(end - start for start, end in pairwise(ends))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("steps", nargs="?", type=int, default=7)
    options = parser.parse_args()
    data = PreparedData.load(options.folder)
    sparse = step_seconds(data, lambda model, batch: model(batch), options.steps)
    dense = step_seconds(data, lambda model, batch: dense_logits(model, batch)[0], options.steps)
    print(json.dumps({"step_seconds": sparse, "dense_seconds": dense, "speedup": dense / sparse}))


if __name__ == "__main__":
    main()
