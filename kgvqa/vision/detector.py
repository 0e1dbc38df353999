"""Objects and their boxes, from a detector of the transformers library."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ingest.detections import LONGEST_SIDE, MAX_DETECTIONS, MIN_DETECTED, DetectedObject, Detections
from ingest.photos import Pixels
from kgvqa.pretrained.loading import load_model

_STRIDE = 32


class Detector:
    def __init__(self, processor: Any, model: Any, dtype: torch.dtype) -> None:
        self._processor = processor
        self._model = model.eval()
        self._dtype = dtype
        for module in list(model.modules()):
            _fold_norms(module)
        for module in model.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(dtype).to(memory_format=torch.channels_last)

    def detect(self, photos: Sequence[Pixels]) -> list[Detections]:
        """Only photos of one shape go through together, since padding changes the result."""
        by_shape = defaultdict(list)
        for number, photo in enumerate(photos):
            strides = LONGEST_SIDE / _STRIDE / max(photo.size)
            width, height = (_STRIDE * max(1, round(side * strides)) for side in photo.size)
            # On a CPU, a batch's activations fall out of the cache, which makes it the slower way.
            by_shape[(width, height), number if self._model.device.type == "cpu" else 0].append(
                number
            )
        found: dict[int, Detections] = {}
        for (shape, _), numbers in by_shape.items():
            found.update(
                zip(numbers, self._batch([photos[n] for n in numbers], shape), strict=True)
            )
        return [found[number] for number in range(len(photos))]

    @torch.inference_mode()
    def _batch(self, photos: Sequence[Pixels], shape: tuple[int, int]) -> list[Detections]:
        scaled = [photo.image.resize(shape, Image.Resampling.BILINEAR) for photo in photos]
        device = self._model.device
        inputs = self._processor(scaled, do_resize=False, return_tensors="pt").to(device)
        with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
            outputs = self._model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        results = self._processor.post_process_object_detection(
            outputs, threshold=MIN_DETECTED, target_sizes=[photo.size[::-1] for photo in photos]
        )
        return [self._named(each, photo.size) for each, photo in zip(results, photos, strict=True)]

    def _named(self, found: dict[str, Tensor], size: tuple[int, int]) -> Detections:
        best = found["scores"].argsort(descending=True, stable=True)[:MAX_DETECTIONS]
        boxes_N4 = found["boxes"][best].cpu().round().clamp(min=0).minimum(torch.tensor(size * 2))
        names = self._model.config.id2label
        objects = [
            DetectedObject(label=names[label], score=round(score, 3), box=box)
            for label, score, box in zip(
                found["labels"][best].tolist(),
                found["scores"][best].tolist(),
                boxes_N4.tolist(),
                strict=True,
            )
            if names[label] != "N/A"  # the numbers that COCO skips
        ]
        return Detections(objects=objects, width=size[0], height=size[1])


def _fold_norms(parent: nn.Module) -> None:
    """A frozen norm is two more passes over memory. Its convolution can do the same for free."""
    norm: Any
    for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
        if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
            statistics = norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            setattr(parent, name, nn.Identity())


def load_detector(name: str) -> Detector:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    def load(folder: str, device: torch.device, dtype: torch.dtype) -> Detector:
        model = AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True)
        return Detector(AutoImageProcessor.from_pretrained(folder), model.to(device), dtype)

    return load_model(load, name, "KGVQA_DETECTOR")


def load_detector_classes(name: str) -> list[str]:
    from transformers import AutoConfig

    config = load_model(
        lambda folder, *_: AutoConfig.from_pretrained(folder), name, "KGVQA_DETECTOR"
    )
    return sorted(set(config.id2label.values()) - {"N/A"})
