"""The detector, behind a cache that is keyed by each picture's content."""

import threading
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from ingest.detections import DETECTOR_SETTINGS, DetectedObject, Detections, Picture
from ingest.photos import Photo, content_digest, open_photo
from kgvqa import pretrained
from kgvqa.console import progress
from kgvqa.queries import Request
from kgvqa.workspace import user_cache
from retrieval.cache import Cache, digest

if TYPE_CHECKING:
    from ingest.detector import Detector

# A large photo takes hundreds of megabytes once it is decoded.
_one_at_a_time = threading.Lock()


def extractor() -> str:
    return f"{pretrained.identity(pretrained.detector_name())} ({DETECTOR_SETTINGS})"


@lru_cache(maxsize=1)
def _detector(extractor: str) -> "Detector":
    return pretrained.load_detector(pretrained.detector_name())


def detect(photos: Sequence[Photo]) -> list[Picture]:
    name = extractor()

    def compute(missing: list[Photo]) -> Iterator[bytes]:
        for photo in missing:
            with _one_at_a_time:
                pixels = open_photo(photo)
                picture = _detector(name).detect(pixels)
            yield picture.model_dump_json().encode()

    stored = Cache(user_cache() / "pictures.sqlite", progress).fill(
        photos,
        lambda photo: digest(name, content_digest(photo)),
        compute,
        chunk=4,
        description="Finding objects",
    )
    return [Picture.model_validate_json(each) for each in stored]


def pictures(requests: Sequence[Request]) -> list[Picture]:
    """What the detector finds in each request's image, or else its labels as objects."""
    photos = [request.image for request in requests if request.image is not None]
    detected = iter(detect(photos) if photos else ())
    return [next(detected) if each.labels is None else _listed(each.labels) for each in requests]


def _listed(labels: Sequence[str]) -> Picture:
    objects = [DetectedObject(label=label) for label in labels if label.strip()]
    return Picture(detections=Detections(objects=objects))


def labelled(requests: Sequence[Request]) -> list[Request]:
    """The same requests, with each image replaced by the labels of its objects."""
    return [
        each.model_copy(update={"image": None, "labels": picture.detections.confident_labels()})
        for each, picture in zip(requests, pictures(requests), strict=True)
    ]
