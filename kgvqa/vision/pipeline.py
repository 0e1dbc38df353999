"""What is in a request's picture: its labels, or a photo's objects and its tags from the graph."""

import json
import threading
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from ingest.detections import Box, DetectedObject, Detections, Picture
from ingest.photos import Photo, PhotoError, crops_of, open_photo
from kg.errors import GraphReplacedError
from kg.info import GraphInfo
from kg.paths import concept_name, spoken
from kg.store import GraphStore
from kgvqa.console import say
from kgvqa.pretrained import loading, model_names
from kgvqa.requests import Request
from kgvqa.vision.boxes import overlap
from kgvqa.vision.extraction import Extractor
from kgvqa.vision.recognition import Recogniser
from kgvqa.vision.shipped_words import shipped_words
from kgvqa.vision.tagger import Tagger
from kgvqa.vision.things import SeenThing, as_detections, things_in
from kgvqa.workspace import caches
from retrieval import tag_vocabulary
from retrieval.cache import digest
from retrieval.offensive import is_offensive

MAX_OWN_THINGS = 5000

_SAME_BOX = 0.4


class ImagePipeline:
    """Threads may share one. It has the precision of `like`, a run's or a data set's extractor."""

    def __init__(self, store: GraphStore, like: str | None = None) -> None:
        self._store, self.extractor = store, Extractor.chosen(like)
        self._newest: tuple[GraphInfo | None, Tagger] | None = None
        self._classes: dict[str, str] = {}
        self._recogniser: Recogniser | None = None
        self._lock = threading.Lock()

    def requested(self, requests: Sequence[Request]) -> list[Picture]:
        """Without tags."""
        photos = [x.image for x in requests if x.image is not None and x.labels is None]
        seen = iter(self._extracted(photos))
        return [next(seen) if each.is_detected else _listed(each.labels or ()) for each in requests]

    def filled(self, photo: Photo) -> Picture | None:
        """If one of the user's things fills the photo: its picture, made without the detector."""
        match self.recogniser().recognise(photo):
            case [own] if own.fills_the_photo:
                width, height = open_photo(photo).size
                nothing = Detections(objects=[], width=width, height=height)
                return Picture(detections=nothing, features=own.features)
        return None

    def seen(self, photos: Sequence[Photo]) -> list[Detections]:
        """The user's own things, the objects and the tags of each."""
        pairs = zip(photos, self._extracted(photos), strict=True)
        return [as_detections(self.things(photo, x), x.detections) for photo, x in pairs]

    def things(self, photo: Photo, picture: Picture, finds_all: bool = False) -> list[SeenThing]:
        """`picture` is without tags."""
        tagger, recogniser = self.tagger(), self.recogniser()
        own = recogniser.recognise(photo, None, finds_all)
        things = things_in(tagger.tagged(picture), tagger, own, self._classes)
        # Where there are examples, they know a thing better than its name does.
        names = recogniser.concepts
        kinds = {self._classes.get(name) for name in names}
        return [
            each._replace(is_unconfirmed=not each.recognised and (is_named or each.name in kinds))
            for each in things
            if not (is_named := concept_name(each.name) in names) or each.box
        ]

    def thing_at(self, photo: Photo, box: Box, things: Sequence[SeenThing]) -> SeenThing:
        """An own thing, or else the object with that box, or else the best tag for that part."""
        own, tagger = self.recogniser().recognise(photo, box), self.tagger()
        boxed = [
            x for x in things if not x.recognised and x.box and overlap(x.box, box) > _SAME_BOX
        ]
        if boxed and not own:
            return max(boxed, key=lambda x: x.score * overlap(x.box or box, box))._replace(box=box)
        [part] = self.extractor.embed(crops_of(photo, [box]))
        picture = Picture(detections=Detections(objects=[]), features=part.pooled_RV.tobytes())
        inside = things_in(tagger.tagged(picture), tagger, own, self._classes)
        if not inside:
            return SeenThing("", 0, box, 0, partial(tagger.likeness, picture), "")
        return (inside[0] if own else max(inside, key=lambda x: x.salience))._replace(box=box)

    def recogniser(self) -> Recogniser:
        """For the newest examples and facts."""
        with self._lock:
            if not (self._recogniser and self._recogniser.is_current):
                self._recogniser = Recogniser(self._store, self.extractor)
            return self._recogniser

    def tagger(self) -> Tagger:
        """For the newest graph."""
        with self._lock:
            while True:
                info = self._store.info()
                if self._newest and self._newest[0] == info:
                    return self._newest[1]
                try:
                    self._newest = info, self._tagger(info)
                except GraphReplacedError:
                    continue

    def _extracted(self, photos: Sequence[Photo]) -> list[Picture]:
        pictures = []
        for picture in self.extractor.extract(photos) if photos else ():
            if isinstance(picture, PhotoError):
                raise picture
            pictures.append(picture)
        return pictures

    def _tagger(self, info: GraphInfo | None) -> Tagger:
        # The detector's classes are always there, so that even a few own things have rivals.
        common = [
            *map(str.lower, self.extractor.detector_classes()),
            *(self._common(info) if info else ()),
        ]
        own, self._classes = list[str](), {}
        if info and info.files:
            facts = self._store.own_facts()
            own, self._classes = tag_vocabulary.own_things(facts), tag_vocabulary.own_classes(facts)
        if len(own) > MAX_OWN_THINGS:
            say(
                f"Your facts are about {len(own):,} things. Photos are searched for the "
                f"{MAX_OWN_THINGS:,} that have the most facts."
            )
        return Tagger(
            self.extractor, set(map(spoken, common)), set(map(spoken, own[:MAX_OWN_THINGS]))
        )

    def _common(self, info: GraphInfo) -> list[str]:
        # In the embedder's precision, so that a run has the same tags on every machine.
        name = model_names.like(model_names.text_model(), self.extractor.embedder)
        text = loading.text_encoder(name)
        known = shipped_words(self.extractor.embedder_identity).visibility

        def choose(_: object) -> list[bytes]:
            with closing(self._store.open()) as graph:
                if graph.info != info:
                    raise GraphReplacedError
                return [json.dumps(tag_vocabulary.common_things(graph, text, known)).encode()]

        [stored] = caches.shared("words", text.identity).fill(
            [info.version],
            lambda version: digest(tag_vocabulary.VERSION, version, text.identity),
            choose,
            chunk=1,
            description="",
        )
        return [name for name in json.loads(stored) if not is_offensive(name)]


def _listed(labels: Sequence[str]) -> Picture:
    objects = [DetectedObject(label=label) for label in labels if label.strip()]
    return Picture(detections=Detections(objects=objects))
