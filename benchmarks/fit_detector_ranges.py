"""Measure the ranges of DETR's activations, and write kgvqa/pretrained/int8/detr_ranges.json.

It uses photos of OK-VQA's training split and grocery's examples.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from ingest.photos import open_photo
from kgvqa.pretrained import model_names
from kgvqa.pretrained.int8.detr import RANGES, detr_with, inputs_for
from kgvqa.pretrained.int8.runtime import OnnxNetwork
from kgvqa.pretrained.model_files import folder_of
from kgvqa.vision.detector import scaled_for_detection

COCO_PHOTOS, GROCERY_PHOTOS = 24, 8


def main(data):
    extremes = {}

    def ranges(graph):
        def noted(x, name):
            ends = (x.then(each).reshape(1) for each in ("ReduceMin", "ReduceMax"))
            extremes[name] = graph.op("Concat", *ends, axis=0)
            return x

        detr_with(graph, noted)
        return extremes

    coco, grocery = (sorted(data.glob(x)) for x in ("okvqa/train2014/*", "grocery/examples/*/*"))
    photos = coco[:COCO_PHOTOS] + grocery[:: len(grocery) // GROCERY_PHOTOS]
    with tempfile.TemporaryDirectory() as os.environ["KGVQA_CACHE"]:
        network = OnnxNetwork(folder_of(model_names.detector()), ranges)
        found = [network(**inputs_for(scaled_for_detection(open_photo(x)))) for x in photos]
    widest = np.column_stack([np.min(found, (0, 2)), np.max(found, (0, 2))]).astype(float)
    RANGES.write_text(json.dumps(dict(zip(extremes, widest.round(3).tolist(), strict=True))) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
