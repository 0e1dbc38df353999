"""Any detector of the transformers library."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from ingest.detections import MIN_DETECTED
from kgvqa.pretrained.pytorch.placement import frozen
from supervqa.hardware import best_dtype


class TorchDetector:
    def __init__(self, folder: Path) -> None:
        self._processor = AutoImageProcessor.from_pretrained(folder)
        model = frozen(AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True))
        self._model, self._dtype = model, best_dtype(model.device)
        for module in list(model.modules()):
            _fold_norms(module)
        for module in model.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                module.to(self._dtype).to(memory_format=torch.channels_last)

    def __call__(self, images: Sequence[Image]) -> list[Sequence[np.ndarray]]:
        """Only pictures of one shape go through together, since padding changes the result."""
        by_shape, found = defaultdict(list), dict[int, Sequence[np.ndarray]]()
        for number, image in enumerate(images):
            # On a CPU, a batch's activations fall out of the cache, which makes it the slower way.
            by_shape[image.size, number if self._model.device.type == "cpu" else 0].append(number)
        for numbers in by_shape.values():
            found.update(zip(numbers, self._batch([images[n] for n in numbers]), strict=True))
        return [found[number] for number in range(len(images))]

    @torch.inference_mode()
    def _batch(self, images: list[Image]) -> list[Sequence[np.ndarray]]:
        device = self._model.device
        inputs = self._processor(images, do_resize=False, return_tensors="pt").to(device)
        with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
            outputs = self._model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        results = self._processor.post_process_object_detection(
            outputs, threshold=MIN_DETECTED, target_sizes=[(1, 1)] * len(images)
        )
        return [[x[key].cpu().numpy() for key in ("scores", "labels", "boxes")] for x in results]


def _fold_norms(parent: nn.Module) -> None:
    """A frozen norm is two more passes over memory. Its convolution can do the same for free."""
    norm: Any
    for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
        if isinstance(conv, nn.Conv2d) and type(norm).__name__.endswith("FrozenBatchNorm2d"):
            statistics = norm.running_mean, norm.running_var, 1e-5, norm.weight, norm.bias
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *statistics)
            setattr(parent, name, nn.Identity())
