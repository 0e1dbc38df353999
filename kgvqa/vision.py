"""The detector, behind a cache that is keyed by each picture's content."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from ingest.detections import DETECTOR_SETTINGS, Picture
from ingest.photos import content_digest, open_photo
from kgvqa import pretrained
from kgvqa.console import progress
from kgvqa.workspace import user_cache
from retrieval.cache import Cache, digest


def extractor() -> str:
    return f"{pretrained.identity(pretrained.detector_name())} ({DETECTOR_SETTINGS})"


def detect(photos: Sequence[Path]) -> list[Picture]:
    name = extractor()
    detector = cache(lambda: pretrained.load_detector(pretrained.detector_name()))

    def compute(missing: list[Path]) -> Iterator[bytes]:
        for photo in map(open_photo, missing):
            yield detector().detect(photo).model_dump_json().encode()

    stored = Cache(user_cache() / "pictures.sqlite", progress).fill(
        photos,
        lambda photo: digest(name, content_digest(photo)),
        compute,
        chunk=4,
        description="Finding objects",
    )
    return [Picture.model_validate_json(each) for each in stored]
