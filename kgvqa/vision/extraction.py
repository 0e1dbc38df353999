"""The detector and the embedders, behind caches that are keyed by content."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product, starmap
from pathlib import Path
from typing import Self

from PIL.Image import Image

from ingest.detections import EXTRACTOR_SETTINGS, Detections, Picture
from ingest.photos import Photo, PhotoError, Pixels, content_digest, open_photo, pixel_digest
from kgvqa.console import progress
from kgvqa.pretrained import model_names
from kgvqa.vision.detector import Detector, detector_classes
from kgvqa.vision.embedder import Embedded, ImageEmbedder, TextEmbedder
from kgvqa.vision.shipped_words import shipped_words
from kgvqa.workspace import caches
from retrieval.cache import chunks, digest
from retrieval.encoders.text import Floats, vectors_of

MAX_CACHED_PHOTOS = 20_000
RECENT_PHOTOS = 64

_PROMPT = "this is a photo of {}."
_PHOTOS_PER_BATCH = 8
_WORDS_PER_BATCH = 32
# A large photo takes hundreds of megabytes while it is decoded.
_DECODERS = 2
_one_batch_at_a_time = threading.Lock()
_just_embedded = deque[tuple[object, Embedded]](maxlen=RECENT_PHOTOS)


@lru_cache(maxsize=1)
def _detector(name: str, identity: str) -> Detector:
    return Detector(name)


@lru_cache(maxsize=1)
def _image_embedder(name: str, identity: str) -> ImageEmbedder:
    return ImageEmbedder(name)


@lru_cache(maxsize=1)
def _text_embedder(name: str, identity: str) -> TextEmbedder:
    return TextEmbedder(name)


@dataclass(frozen=True)
class Extractor:
    """A detector and an embedder, by name. They are loaded for what is not in a cache."""

    detector: str
    embedder: str

    @classmethod
    def chosen(cls, like: str | None = None) -> Self:
        """Those that the environment names, in the precision of `like` if that is one's identity.

        So a data set or a run is given the vectors that it has always had, on any machine.
        """
        usual = cls(model_names.detector(), model_names.tagger())
        if like is None:
            return usual
        plain = map(model_names.in_float, (usual.detector, usual.embedder))
        variants = starmap(cls, product(*((each, model_names.in_int8(each)) for each in plain)))
        return next((x for x in variants if x.identity == model_names.with_pins(like)), usual)

    @property
    def identity(self) -> str:
        detector = model_names.identity(self.detector)
        return f"{detector} and {self.embedder_identity} ({EXTRACTOR_SETTINGS})"

    @property
    def embedder_identity(self) -> str:
        return model_names.identity(self.embedder)

    def extract(self, photos: Sequence[Photo], job_size: int = 0) -> list[Picture | PhotoError]:
        """Each photo's objects and features, or why it cannot be read.

        The cache makes room for a larger job that they are part of, so that it can be resumed.
        """
        name, room = self.identity, max(MAX_CACHED_PHOTOS, len(photos), job_size)
        contents = {photo: _or_fault(content_digest, photo) for photo in dict.fromkeys(photos)}
        readable = [photo for photo, content in contents.items() if isinstance(content, str)]
        stored = caches.shared("pictures", name, progress, room).fill(
            readable,
            lambda photo: digest(name, contents[photo]),
            lambda missing: self._extracted(missing, contents),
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

    def embed(self, images: Sequence[Image]) -> list[Embedded]:
        """Without the detector or a cache."""
        if not images:
            return []
        with _one_batch_at_a_time:
            embedder = _image_embedder(self.embedder, self.embedder_identity)
            return embedder.embed(images, [Detections(objects=[])] * len(images))

    def embedded_photo(self, photo: Photo) -> Embedded:
        """It costs nothing for one that has just been extracted."""
        found = dict(_just_embedded.copy()).get((self.embedder_identity, content_digest(photo)))
        return found or self.embed([open_photo(photo).image])[0]

    def word_vectors(self, things: Sequence[str]) -> Floats:
        """A unit vector in the pictures' space for a photo of each of `things` (not empty)."""
        identity, things = self.embedder_identity, [thing.lower() for thing in things]
        shipped = shipped_words(identity).vectors
        known = {x: shipped[x].tobytes() for x in things if x in shipped}
        if others := [thing for thing in things if thing not in known]:
            rows = caches.shared("words", identity, progress).fill(
                [_PROMPT.format(thing) for thing in others],
                lambda text: digest(identity, text),
                lambda missing: map(bytes, _text_embedder(self.embedder, identity).encode(missing)),
                chunk=_WORDS_PER_BATCH,
                description="Learning what words look like (once)",
            )
            known.update(zip(others, rows, strict=True))
            _text_embedder.cache_clear()  # it is large, and seldom needed again
        return vectors_of([known[thing] for thing in things])

    def detector_classes(self) -> list[str]:
        [listed] = caches.shared("words", model_names.identity(self.detector)).fill(
            ["classes"],
            digest,
            lambda _: ["\n".join(detector_classes(self.detector)).encode()],
            chunk=1,
            description="",
        )
        return listed.decode().split("\n")

    def _extracted(self, photos: list[Photo], contents: Mapping[Photo, object]) -> list[bytes]:
        pictures, identity = {}, self.embedder_identity
        with _one_batch_at_a_time:
            pairs = zip(photos, opened(photos), strict=True)
            if whole := {photo: each for photo, each in pairs if isinstance(each, Pixels)}:
                detector = _detector(self.detector, model_names.identity(self.detector))
                embedder = _image_embedder(self.embedder, identity)
                seen = detector.detect([*whole.values()])
                embedded = embedder.embed([each.image for each in whole.values()], seen)
                for photo, detections, each in zip(whole, seen, embedded, strict=True):
                    picture = Picture(detections=detections, features=each.pooled_RV.tobytes())
                    pictures[photo] = picture.model_dump_json().encode()
                    _just_embedded.append(((identity, contents[photo]), each))
        return [pictures.get(photo, b"") for photo in photos]


def _or_fault[T](read: Callable[[Photo], T], photo: Photo) -> T | PhotoError:
    try:
        return read(photo)
    except PhotoError as fault:
        return fault


def _fault_of(photo: Photo) -> PhotoError:
    fault = _or_fault(open_photo, photo)
    changed = PhotoError(f"{photo!s:.300} changed while it was read. Try again.")
    return fault if isinstance(fault, PhotoError) else changed


def opened(photos: Sequence[Photo]) -> list[Pixels | PhotoError]:
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(_DECODERS) as pool:
        return list(pool.map(partial(_or_fault, open_photo), photos))


def faults_of(photos: Sequence[Photo]) -> dict[Photo, PhotoError]:
    """For those that cannot be read."""
    faults = {}
    for few in chunks(photos, _PHOTOS_PER_BATCH):
        pairs = zip(few, opened(few), strict=True)
        faults.update({photo: each for photo, each in pairs if isinstance(each, PhotoError)})
    return faults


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
