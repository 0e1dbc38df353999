"""Objects and their features, from a DETR-style detector of the transformers library."""

from typing import Any

import torch
from PIL import Image
from transformers.image_transforms import center_to_corners_format

from ingest.detections import (
    LONGEST_SIDE,
    MAX_OBJECTS,
    MIN_SCORE,
    DetectedObject,
    Detections,
    Picture,
)

_SHORTEST_SIDE = 32


class Detector:
    def __init__(self, processor: Any, model: Any, dtype: torch.dtype) -> None:
        self._processor = processor
        self._model = model.eval().to(memory_format=torch.channels_last)
        self._dtype = dtype

    @torch.inference_mode()
    def detect(self, photo: Image.Image) -> Picture:
        """Pictures go through one at a time: padding them to a batch would change the result."""
        scale = LONGEST_SIDE / max(photo.size)
        width, height = (max(_SHORTEST_SIDE, round(side * scale)) for side in photo.size)
        scaled = photo.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=3)
        device = self._model.device
        inputs = self._processor(scaled, do_resize=False, return_tensors="pt").to(device)
        with torch.autocast(device.type, self._dtype, enabled=self._dtype != torch.float32):
            outputs = self._model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        [found] = self._processor.post_process_object_detection(
            outputs, threshold=-1, target_sizes=[(photo.height, photo.width)]
        )
        best = found["scores"].argsort(descending=True, stable=True)[:MAX_OBJECTS]
        best = best[found["scores"][best] >= MIN_SCORE]
        boxes_N4 = found["boxes"][best]
        # Some detectors reorder their queries above, so each box is traced to the one that made it.
        size_4 = torch.tensor(photo.size * 2, device=device)
        offered_Q4 = center_to_corners_format(outputs.pred_boxes[0]) * size_4
        queries_N = (boxes_N4[:, None] - offered_Q4).abs().sum(-1).argmin(1)
        names = self._model.config.id2label
        objects = [
            DetectedObject(label=names[label], score=round(score, 3), box=box)
            for label, score, box in zip(
                found["labels"][best].tolist(),
                found["scores"][best].tolist(),
                boxes_N4.round().tolist(),
                strict=True,
            )
        ]
        features_NF = outputs.last_hidden_state[0, queries_N]
        return Picture(
            detections=Detections(objects=objects, width=photo.width, height=photo.height),
            features=features_NF.half().cpu().numpy().tobytes(),
        )
