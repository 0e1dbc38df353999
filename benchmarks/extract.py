"""Extraction beside the same two models with the library's defaults.

python -m benchmarks.extract FOLDER [COUNT]
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoModelForObjectDetection

from ingest.photos import photos_in
from kgvqa.pretrained import model_names
from kgvqa.pretrained.model_files import folder_of
from kgvqa.vision.extraction import Extractor

SURE = 0.9


def library_extractor():
    names = [folder_of(model_names.detector()), folder_of(model_names.tagger())]
    detector_inputs, tagger_inputs = map(AutoImageProcessor.from_pretrained, names)
    detector = AutoModelForObjectDetection.from_pretrained(names[0]).eval()
    tagger = AutoModel.from_pretrained(names[1]).eval()

    @torch.inference_mode()
    def extract(path):
        photo = Image.open(path).convert("RGB")
        outputs = detector(**detector_inputs(photo, return_tensors="pt"))
        [found] = detector_inputs.post_process_object_detection(outputs, threshold=SURE)
        whole = tagger.vision_model(**tagger_inputs(photo, return_tensors="pt")).pooler_output[0]
        return {detector.config.id2label[n] for n in found["labels"].tolist()}, whole

    return extract


def main(folder, count="96"):
    first, *photos = random.Random(0).sample(photos_in(Path(folder)), int(count) + 1)
    extract = library_extractor()
    extract(first)
    start = time.perf_counter()
    labels, vectors = zip(*map(extract, photos), strict=True)
    theirs = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as os.environ["KGVQA_CACHE"]:
        Extractor.chosen().extract([first])
        start = time.perf_counter()
        pictures = Extractor.chosen().extract(photos)
        ours = time.perf_counter() - start
    kept = sum(
        len(sure & set(picture.detections.confident_labels()))
        for sure, picture in zip(labels, pictures, strict=True)
    )
    wholes = torch.tensor([picture.feature_rows[0].tolist() for picture in pictures])
    report = {
        "photos": len(photos),
        "photos_per_second": round(len(photos) / ours, 2),
        "library_photos_per_second": round(len(photos) / theirs, 2),
        "ratio": round(theirs / ours, 1),
        "sure_labels": sum(map(len, labels)),
        "kept": kept,
        "least_cosine": round(
            torch.cosine_similarity(wholes, torch.stack(vectors)).min().item(), 3
        ),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
