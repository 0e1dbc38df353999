"""Fit which thing of a photo is its main one, and write kgvqa/vision/salience.json.

It uses the tuning part of coco_subjects.txt and some of grocery's examples, whose things the
detector mostly does not know. The tags are from the workspace's graph.
"""

import csv
import json
import sys
from pathlib import Path

from benchmarks import conditional_logit
from benchmarks.coco_subjects import is_right, labelled
from kgvqa import Engine
from kgvqa.vision.salience import FITTED, SalienceFeatures, salience_features

PENALTY = 0.01


def groceries(data):
    """One photo of every other product, which may go by its last word or by its class."""
    for folder in sorted((data / "grocery" / "examples").iterdir())[::2]:
        word = folder.name.split()[-1].lower()
        with (data / "grocery" / "classes.csv").open() as file:
            kind = next(row[2] for row in csv.reader(file) if row[0] == folder.name)
        yield min(folder.iterdir()), [word, word.removesuffix("s"), kind.lower(), "carton"]


def cases_of(data):
    photos, names = zip(*labelled(data, "tuning"), *groceries(data), strict=True)
    images = Engine().images
    return [
        (
            salience_features(picture, images.tagger()),
            [is_right(each.label, own) for each in picture.detections.objects],
        )
        for picture, own in zip(
            map(images.tagger().tagged, images.extractor.extract(photos)), names, strict=True
        )
    ]


if __name__ == "__main__":
    cases = [each for each in cases_of(Path(sys.argv[1])) if any(each[1])]
    weights = conditional_logit.fit(cases, PENALTY).astype(float).round(2).tolist()
    named = dict(zip(SalienceFeatures._fields, weights, strict=True))
    FITTED.write_text(json.dumps(named, indent=1) + "\n")
