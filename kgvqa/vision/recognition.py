"""The user's own things in a photo, known from their examples.

A photo is described by SigLIP's pooled vector and the mean of its patches in a middle layer, and
is compared with each thing's mean. If no thing fills it, the patches that are most like a thing
give regions, which are cut out and described in turn.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL.Image import Image
from pydantic import TypeAdapter

from ingest.detections import Box
from ingest.photos import Photo, content_digest, crops_of, open_photo
from kg.examples import ExamplePhoto
from kg.paths import concept_name
from kg.store import GraphStore
from kgvqa.console import progress
from kgvqa.pretrained.model_names import identity, in_float
from kgvqa.vision.boxes import WHOLE, area, elongation, halves, intersection, scaled
from kgvqa.vision.example_index import EXAMPLE_ROWS, PATCHES, POOLED, ExampleIndex, fitted, unit
from kgvqa.vision.extraction import MAX_CACHED_PHOTOS, Extractor
from kgvqa.vision.localisation import likely_regions
from kgvqa.workspace import caches
from retrieval.cache import digest
from retrieval.encoders.text import Floats

VERSION = 7
"""Part of every cache key. Raise it with any change to what is recognised."""
UPLOAD_SOURCE = ""
"""The source of the examples that came through the service. No table or folder has that name."""

_FAINTEST = 0.005
# A photo of several things, or of a small one, scores far less than this as a whole.
_FILLS_THE_PHOTO = 0.1
_SETTLED = 0.5
_MOST_HALVINGS, _LEAST_HALVED, _TWO_WIDE = 2, 0.28, 1.6
_FAINTEST_REGION, _LARGEST_REGION = 0.02, 0.8
_LOOK_ALIKES = 5
_CENTRE = 0.18, 0.18, 0.82, 0.82


class Recognised(NamedTuple):
    box: Box
    """In shares of the photo's sides."""
    names: list[tuple[str, float]]
    """With their probabilities, the likeliest first."""
    example: str
    """The file of the likeliest one's nearest example."""
    features: bytes
    """The pooled vector of that part of the photo."""

    @property
    def name(self) -> str:
        return self.names[0][0]

    @property
    def probability(self) -> float:
        return self.names[0][1]

    @property
    def is_own(self) -> float:
        """The chance that it is one of the things."""
        return sum(probability for _, probability in self.names)

    @property
    def fills_the_photo(self) -> bool:
        return self.box == WHOLE and self.is_own >= _FILLS_THE_PHOTO


_RESULTS = TypeAdapter(
    list[Recognised], config={"ser_json_bytes": "base64", "val_json_bytes": "base64"}
)


def example_content(photo: Photo, box: Box | None) -> str:
    content = content_digest(photo)
    return content if box in (None, WHOLE) else digest(content, box)


def example_vectors(
    extractor: Extractor, images: Sequence[Image], names: Sequence[str]
) -> list[bytes]:
    """As they are stored."""
    centres = [each.crop(scaled(_CENTRE, *each.size)) for each in images]
    wholes, parts = (extractor.embed(each) for each in (images, centres))
    rows = zip(wholes, parts, extractor.word_vectors(names), strict=True)
    return [
        np.vstack(
            [whole.appearance_3V, part.appearance_3V[:PATCHES], name], dtype=np.float16
        ).tobytes()
        for whole, part, name in rows
    ]


class Recogniser:
    """For one version of the examples and facts. They are read only when a photo needs them."""

    def __init__(self, store: GraphStore, extractor: Extractor) -> None:
        self._store, self._extractor = store, extractor
        self.version, self._graph = store.examples.version(), store.info()

    @property
    def is_current(self) -> bool:
        return (self.version, self._graph) == (self._store.examples.version(), self._store.info())

    def recognise(
        self, photo: Photo, box: Box | None = None, finds_all: bool = False
    ) -> list[Recognised]:
        """In `box` alone, if there is one. A thing that fills the photo usually ends the search."""
        if self.version is None:
            return []
        settings = VERSION, self._extractor.embedder_identity, self.version, self._names_digest
        [stored] = caches.shared("pictures", "recognised", most_entries=MAX_CACHED_PHOTOS).fill(
            [photo],
            lambda _: digest(*settings, content_digest(photo), box, finds_all),
            lambda _: [_RESULTS.dump_json(self._search(photo, box, finds_all))],
            chunk=1,
            description="",
        )
        return _RESULTS.validate_json(stored)

    @cached_property
    def index(self) -> ExampleIndex:
        examples = self.examples
        names = [self.name_of(each.thing) for each in examples]
        spellings = {concept_name(name): name for name in names}
        vectors = np.frombuffer(b"".join(self._current_vectors(examples)), np.float16)
        return ExampleIndex(
            [spellings[concept_name(name)] for name in names],
            vectors.reshape(len(examples), len(EXAMPLE_ROWS), -1),
        )

    @cached_property
    def concepts(self) -> set[str]:
        """The things' names."""
        return {concept_name(self.name_of(thing)) for thing in self._things}

    @cached_property
    def examples(self) -> list[ExamplePhoto]:
        return self._store.examples.all()

    def name_of(self, thing: str) -> str:
        """Examples that were given under a thing's code are known by its name in the tables."""
        return self._table_names.get(thing, thing)

    @cached_property
    def _things(self) -> list[str]:
        return self._store.examples.things() if self.version else []

    @cached_property
    def _table_names(self) -> Mapping[str, str]:
        if not (self._things and self._graph and self._graph.files):
            return {}
        from retrieval.queries.names import things_by_alias

        return things_by_alias(self._store.own_facts(), self._things)

    @cached_property
    def _names_digest(self) -> str:
        return digest(*self._table_names.items())

    def _current_vectors(self, examples: Sequence[ExamplePhoto]) -> list[bytes]:
        """Those of another model are made again from the thumbnails, and kept in the cache."""
        model = self._extractor.embedder_identity

        def compute(stale: list[ExamplePhoto]) -> list[bytes]:
            thumbnails = self._store.examples.thumbnails([each.key for each in stale])
            images = [open_photo(thumbnails[each.key]).image for each in stale]
            return example_vectors(self._extractor, images, [each.thing for each in stale])

        stale = [each for each in examples if each.model != model]
        if stale:
            # In one go, since the model is not kept.
            self._extractor.word_vectors([each.thing for each in stale])
        again = iter(
            caches.shared("pictures", f"examples by {model}", progress).fill(
                stale,
                lambda each: each.key,
                compute,
                chunk=8,
                description="Encoding your examples with the new model (once)",
            )
        )
        return [each.vectors if each.model == model else next(again) for each in examples]

    def _search(self, photo: Photo, box: Box | None, finds_all: bool) -> list[Recognised]:
        if not self.examples:
            return []
        if box:
            [inside] = self._in_regions(photo, [box])
            return [x for x in [self._as_labelled(photo, inside)] if x.is_own >= _FAINTEST]
        embedded = self._extractor.embedded_photo(photo)
        whole = self._as_labelled(photo, self._recognised(WHOLE, embedded.appearance_3V))
        if whole.fills_the_photo and not finds_all:
            return [whole]
        regions = likely_regions(embedded.patches_PV.astype(np.float32), self._directions_TV)
        parts = self._one_thing_each(photo, list(regions), finds_all)
        return _distinct(whole, [each for each in parts if each.is_own >= _FAINTEST_REGION])

    def _as_labelled(self, photo: Photo, found: Recognised) -> Recognised:
        """Where the user has said what that very part of that photo is, their word holds."""
        content = example_content(photo, found.box)
        for each in self.examples:
            if (each.content, each.source) == (content, UPLOAD_SOURCE):
                return found._replace(names=[(self.name_of(each.thing), 1.0)], example=each.file)
        return found

    def _one_thing_each(self, photo: Photo, boxes: list[Box], finds_all: bool) -> list[Recognised]:
        """Like things side by side make one region, so a large doubtful one is tried in halves."""
        (width, height), found = open_photo(photo).size, list[Recognised]()
        for _ in range(_MOST_HALVINGS + 1):
            found += (
                new := self._in_regions(photo, [x for x in boxes if area(x) < _LARGEST_REGION])
            )
            settled = {each.box for each in new if each.probability >= _SETTLED}
            boxes = [
                half
                for box in boxes
                if box not in settled and area(box) >= _LEAST_HALVED
                if finds_all or elongation(box, width, height) >= _TWO_WIDE
                for half in halves(box, width, height)
            ]
        return found

    def _in_regions(self, photo: Photo, boxes: Sequence[Box]) -> list[Recognised]:
        embedded = self._extractor.embed(crops_of(photo, boxes)) if boxes else []
        return list(map(self._recognised, boxes, (x.appearance_3V for x in embedded), strict=True))

    def _recognised(self, box: Box, appearance_3V: np.ndarray) -> Recognised:
        things, probabilities, nearest = self.index.ranked(appearance_3V.astype(np.float32))
        names = list(zip(things, probabilities, strict=True))[:_LOOK_ALIKES]
        return Recognised(box, names, self.examples[nearest].file, appearance_3V[POOLED].tobytes())

    @cached_property
    def _directions_TV(self) -> Floats:
        """From what all photos share, or with a model that was not fitted, all the things."""
        patches_TV = self.index.patches_TV
        is_fitted = fitted()["model"] == identity(in_float(self._extractor.embedder))
        return unit(
            patches_TV - (np.float32(fitted()["background"]) if is_fitted else patches_TV.mean(0))
        )


def _distinct(whole: Recognised, parts: Sequence[Recognised]) -> list[Recognised]:
    """Each thing once. The whole photo stands for one unless its parts are seen more surely."""
    best: dict[str, Recognised] = {}
    for part in sorted(parts, key=lambda each: -each.probability):
        boxes = ((part.box, each.box) for each in best.values())
        if all(2 * intersection(*pair) < min(map(area, pair)) for pair in boxes):
            best.setdefault(part.name, part)
    rivals = [x for x in best.values() if x.probability > whole.probability]
    if (
        whole.is_own >= _FAINTEST
        and not any(x.name == whole.name for x in rivals)
        and len(rivals) < 2
    ):
        sure = (x for x in best.values() if x.probability >= min(_SETTLED, whole.probability))
        best = {each.name: each for each in (*sure, whole)}
    return sorted(best.values(), key=lambda each: -each.probability)
