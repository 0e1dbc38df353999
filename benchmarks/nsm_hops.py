"""Both designs of the state machine on generated graphs, with questions of zero to three hops."""

import argparse
import json
import tempfile
from pathlib import Path

import torch

from supervqa.models.factory import untrained
from supervqa.presets import NSM_PRESETS
from supervqa.run import Run
from supervqa.train.loop import fit
from tests.toy_graphs import toy_data

SMALL = "width=64 steps=5 dropout=0 epochs=1 schedule=cosine learning_rate=0.0015 precision=fp32"


def hop_scores(preset, updates, changes=(), device=None):
    """By number of hops: the percentage of right answers, and of right last nodes."""
    settings = NSM_PRESETS[preset].changed([*SMALL.split(), *changes])
    vocabulary, *data, _, _ = toy_data(updates * settings.training.batch_size, seed=0)
    model = untrained(settings, *data)
    with tempfile.TemporaryDirectory() as folder:
        fit(model, settings.training, *data, Path(folder), device=device)
    _, examples, targets, hops, ends = toy_data(2000, seed=1)
    predictions = Run(model=model, config=settings, vocabulary=vocabulary, origin={}).predict(
        examples
    )
    given = torch.tensor([vocabulary.answers.index(each.answers[0]) for each in predictions])
    last = torch.tensor([int(each.visits_NS[-1].argmax()) for each in predictions])
    results = {"answer": given == targets.slot_QS[:, 0], "last_node": last == ends}
    return {
        name: [round(100 * float(right[hops == n].float().mean()), 1) for n in range(4)]
        for name, right in results.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(NSM_PRESETS))
    parser.add_argument("--updates", type=int, default=1500)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    print(
        json.dumps(
            {name: hop_scores(name, options.updates, options.set) for name in options.presets}
        )
    )


if __name__ == "__main__":
    main()
