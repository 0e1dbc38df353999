"""What is in a request's picture: its labels, or a photo's objects and its tags from the graph."""

import json
import threading
from collections.abc import Sequence
from contextlib import closing

from ingest.detections import DetectedObject, Detections, Picture
from ingest.photos import Photo, PhotoError
from kg.errors import GraphReplacedError
from kg.paths import spoken
from kg.store import GraphInfo, GraphStore
from kgvqa import caches, model_names, pretrained, vision
from kgvqa.console import say
from kgvqa.dataset import Dataset
from kgvqa.queries import Request
from kgvqa.tagging import Tagger
from retrieval import things
from retrieval.cache import digest

MAX_OWN_THINGS = 5000


class Sight:
    """Threads may share one."""

    def __init__(self, store: GraphStore) -> None:
        self._store = store
        self._newest: tuple[GraphInfo | None, Tagger] | None = None
        self._turn = threading.Lock()

    def seen(self, photos: Sequence[Photo], tagged: bool = True) -> list[Picture]:
        pictures = []
        for picture in vision.look_at(photos):
            if isinstance(picture, PhotoError):
                raise picture
            pictures.append(picture)
        return list(map(self.tagger().tagged, pictures)) if tagged else pictures

    def pictures(self, requests: Sequence[Request], tagged: bool = True) -> list[Picture]:
        photos = [request.image for request in requests if request.image is not None]
        seen = iter(self.seen(photos, tagged) if photos else ())
        return [next(seen) if each.labels is None else _listed(each.labels) for each in requests]

    def labelled(self, requests: Sequence[Request]) -> list[Request]:
        """The same requests, with each image replaced by its confident labels."""
        return [
            each.model_copy(update={"image": None, "labels": picture.detections.confident_labels()})
            for each, picture in zip(requests, self.pictures(requests), strict=True)
        ]

    def tagger(self) -> Tagger:
        """For the newest graph."""
        with self._turn:
            while True:
                info = self._store.info()
                if self._newest and self._newest[0] == info:
                    return self._newest[1]
                try:
                    self._newest = info, self._tagger(info)
                except GraphReplacedError:
                    continue

    def tagger_for(self, dataset: Dataset) -> Tagger | None:
        """None unless it is from pixels."""
        if dataset.pictures.source != "pixels":
            return None
        vision.require_extractor(dataset.name, dataset.pictures.extractor)
        return self.tagger()

    def _tagger(self, info: GraphInfo | None) -> Tagger:
        # The detector's classes are always there, so that even a few own things have rivals.
        common = [*map(str.lower, vision.detector_classes()), *(self._common(info) if info else ())]
        own = things.own_things(self._store.own_facts()) if info and info.files else []
        if len(own) > MAX_OWN_THINGS:
            say(
                f"Your facts are about {len(own):,} things. Photos are searched for the "
                f"{MAX_OWN_THINGS:,} that have the most facts."
            )
        return Tagger(set(map(spoken, common)), set(map(spoken, own[:MAX_OWN_THINGS])))

    def _common(self, info: GraphInfo) -> list[str]:
        text = pretrained.text_encoder(model_names.text_model())

        def choose(_: object) -> list[bytes]:
            with closing(self._store.open()) as graph:
                if graph.info != info:
                    raise GraphReplacedError
                return [json.dumps(things.common_things(graph, text)).encode()]

        [stored] = caches.shared("words", text.identity).fill(
            [info.version],
            lambda version: digest(things.VERSION, version, text.identity),
            choose,
            chunk=1,
            description="",
        )
        return list(json.loads(stored))


def _listed(labels: Sequence[str]) -> Picture:
    objects = [DetectedObject(label=label) for label in labels if label.strip()]
    return Picture(detections=Detections(objects=objects))
