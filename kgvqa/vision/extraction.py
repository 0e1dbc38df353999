"""The detector and the embedders, behind caches that are keyed by content."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ingest.detections import EXTRACTOR_SETTINGS, Detections, Picture
from ingest.photos import Photo, PhotoError, Pixels, content_digest, open_photo, pixel_digest
from kgvqa.console import progress
from kgvqa.pretrained import model_names
from kgvqa.workspace import caches
from retrieval.cache import digest
from retrieval.encoders.text import Floats

if TYPE_CHECKING:
    from PIL.Image import Image

    from kgvqa.vision.detector import Detector
    from kgvqa.vision.embedder import Embedded, ImageEmbedder, TextEmbedder


MAX_CACHED_PHOTOS = 20_000
RECENT_PHOTOS = 64

_PHOTOS_PER_BATCH = 8
_WORDS_PER_BATCH = 32
# A large photo takes hundreds of megabytes while it is decoded.
_DECODERS = 2
_one_batch_at_a_time = threading.Lock()
_just_embedded = deque[tuple[object, "Embedded"]](maxlen=RECENT_PHOTOS)


def extractor() -> str:
    detector = model_names.identity(model_names.detector())
    return f"{detector} and {embedder_identity()} ({EXTRACTOR_SETTINGS})"


def embedder_identity() -> str:
    return model_names.identity(model_names.tagger())


@lru_cache(maxsize=1)
def _detector(identity: str) -> Detector:
    from kgvqa.vision.detector import load_detector

    return load_detector(model_names.detector())


@lru_cache(maxsize=1)
def _image_embedder(identity: str) -> ImageEmbedder:
    from kgvqa.vision.embedder import load_image_embedder

    return load_image_embedder(model_names.tagger())


@lru_cache(maxsize=1)
def _text_embedder(identity: str) -> TextEmbedder:
    from kgvqa.vision.embedder import load_text_embedder

    return load_text_embedder(model_names.tagger())


def _or_fault[T](read: Callable[[Photo], T], photo: Photo) -> T | PhotoError:
    try:
        return read(photo)
    except PhotoError as fault:
        return fault


def extract(photos: Sequence[Photo], job_size: int = 0) -> list[Picture | PhotoError]:
    """Each photo's objects and features, or why it cannot be read.

    The cache makes room for a larger job that they are part of, so that it can be resumed.
    """
    name, room = extractor(), max(MAX_CACHED_PHOTOS, len(photos), job_size)
    contents = {photo: _or_fault(content_digest, photo) for photo in dict.fromkeys(photos)}
    readable = [photo for photo, content in contents.items() if isinstance(content, str)]
    stored = caches.shared("pictures", name, progress, room).fill(
        readable,
        lambda photo: digest(name, contents[photo]),
        lambda missing: _extracted(missing, contents),
        chunk=_PHOTOS_PER_BATCH,
        description="Looking at photos",
    )
    found: dict[Photo, Picture | PhotoError] = {
        photo: content for photo, content in contents.items() if isinstance(content, PhotoError)
    }
    for photo, each in zip(readable, stored, strict=True):
        # A fault is not cached, and is met again for its message, which names this very file.
        found[photo] = Picture.model_validate_json(each) if each else _fault_of(photo)
    return [found[photo] for photo in photos]


def _fault_of(photo: Photo) -> PhotoError:
    fault = _or_fault(open_photo, photo)
    changed = PhotoError(f"{photo!s:.300} changed while it was read. Try again.")
    return fault if isinstance(fault, PhotoError) else changed


def opened(photos: Sequence[Photo]) -> list[Pixels | PhotoError]:
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(_DECODERS) as pool:
        return list(pool.map(partial(_or_fault, open_photo), photos))


def _extracted(photos: list[Photo], contents: Mapping[Photo, object]) -> list[bytes]:
    pictures, identity = {}, embedder_identity()
    with _one_batch_at_a_time:
        pairs = zip(photos, opened(photos), strict=True)
        if whole := {photo: each for photo, each in pairs if isinstance(each, Pixels)}:
            seen = _detector(model_names.identity(model_names.detector())).detect([*whole.values()])
            embedded = _image_embedder(identity).embed([x.image for x in whole.values()], seen)
            for photo, detections, each in zip(whole, seen, embedded, strict=True):
                picture = Picture(detections=detections, features=each.pooled_RV.tobytes())
                pictures[photo] = picture.model_dump_json().encode()
                _just_embedded.append(((identity, contents[photo]), each))
    return [pictures.get(photo, b"") for photo in photos]


def embed(images: Sequence[Image]) -> list[Embedded]:
    """Without the detector or a cache."""
    with _one_batch_at_a_time:
        nothing = [Detections(objects=[])] * len(images)
        return _image_embedder(embedder_identity()).embed(images, nothing) if images else []


def embedded_photo(photo: Photo) -> Embedded:
    """It costs nothing for one that has just been extracted."""
    found = dict(_just_embedded.copy()).get((embedder_identity(), content_digest(photo)))
    return found or embed([open_photo(photo).image])[0]


def digests(photos: Mapping[str, Path]) -> dict[str, list[str]]:
    """Of each readable photo's file, and of its pixels."""

    def of_pixels(names: list[str]) -> list[bytes]:
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(_DECODERS) as pool:
            found = pool.map(partial(_or_fault, pixel_digest), map(photos.__getitem__, names))
            return [each.encode() if isinstance(each, str) else b"" for each in found]

    read = ((name, _or_fault(content_digest, path)) for name, path in photos.items())
    files = {name: content for name, content in read if isinstance(content, str)}
    room = max(MAX_CACHED_PHOTOS, len(files))
    pixels = caches.shared("pictures", "pixel digests", progress, room).fill(
        list(files), files.__getitem__, of_pixels, chunk=256, description="Comparing photos"
    )
    return {name: [files[name], x.decode()] for name, x in zip(files, pixels, strict=True) if x}


def word_vectors(texts: Sequence[str]) -> Floats:
    """A unit vector in the pictures' space for each of `texts` (not empty)."""
    identity = embedder_identity()
    rows = caches.shared("words", identity, progress).fill(
        texts,
        lambda text: digest(identity, text),
        lambda missing: _text_embedder(identity).encode(missing),
        chunk=_WORDS_PER_BATCH,
        description="Learning what words look like (once)",
    )
    _text_embedder.cache_clear()  # half a gigabyte that is seldom needed again
    return np.frombuffer(b"".join(rows), np.float16).reshape(len(rows), -1).astype(np.float32)


def detector_classes() -> list[str]:
    def read(_: object) -> list[bytes]:
        from kgvqa.vision.detector import load_detector_classes

        return ["\n".join(load_detector_classes(model_names.detector())).encode()]

    cache = caches.shared("words", model_names.identity(model_names.detector()))
    [listed] = cache.fill(["classes"], digest, read, chunk=1, description="")
    return listed.decode().split("\n")
