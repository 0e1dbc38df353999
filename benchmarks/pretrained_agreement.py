"""How far each pretrained model's outputs, as computed on this host, are from a CPU's in fp32."""

import os
import tempfile
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from skimage import data

from ingest.detections import DetectedObject, Detections
from ingest.photos import Pixels
from kgvqa.pretrained import loading, model_names
from kgvqa.vision.detector import Detector
from kgvqa.vision.embedder import ImageEmbedder, TextEmbedder

LIMIT = 0.05
TEXTS = ["a cup", "What could I drink tea from?", "spoon is used for stirring coffee"]


def _photos():
    images = [Image.fromarray(each) for each in (data.coffee(), data.coffee()[:, ::-1], data.cat())]
    return [Pixels(image, image.size) for image in images]


def _halves(rows):
    return np.frombuffer(b"".join(rows), np.float16)


def _sentences():
    return loading.text_encoder(model_names.text_model(), cache_texts=False).encode(TEXTS)


def _objects():
    """Each photo's largest score and the corners of all that it surely shows."""
    found = Detector(model_names.detector()).detect(_photos())
    sure = [[o for o in each.objects if o.score > 0.9] or each.objects[:1] for each in found]
    boxes = [np.array([o.box for o in objects]) for objects in sure]
    return [
        [objects[0].score, *(np.r_[box[:, :2].min(0), box[:, 2:].max(0)] / max(each.width, 1))]
        for objects, box, each in zip(sure, boxes, found, strict=True)
    ]


def _pictures():
    photos, box = _photos(), DetectedObject(label="cup", box=(20, 20, 200, 200))
    seen = [Detections(objects=[box], width=p.size[0], height=p.size[1]) for p in photos]
    pictures = ImageEmbedder(model_names.tagger()).embed([x.image for x in photos], seen)
    return _halves(each.pooled_RV.tobytes() for each in pictures)


def _words():
    return TextEmbedder(model_names.tagger()).encode(TEXTS)


OUTPUTS = {
    "text model": _sentences,
    "detector": _objects,
    "tagger's pictures": _pictures,
    "tagger's words": _words,
}


def difference(name):
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, KGVQA_CACHE=cache):
        found = np.array(OUTPUTS[name](), np.float32)
        os.environ.update(KGVQA_DEVICE="cpu", KGVQA_PRECISION="float")
        with patch.object(torch.cpu, "get_capabilities", dict):  # which hides bf16
            expected = np.array(OUTPUTS[name](), np.float32)
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
