"""Words for a picture beyond the detector's classes, and how similar any word is to it."""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from scipy.special import expit

from ingest.detections import DetectedObject, Picture
from kgvqa.vision.extraction import Extractor
from retrieval.cache import digest
from retrieval.encoders.text import Floats

VERSION = 1
"""Part of every cache key. Raise it with any change to the choice of tags."""
MAX_TAGS = 10

# Similarity is in hundredths of a cosine above that of the usual thing, which is about one logit.
SIMILARITY_SCALE = 100
_EVEN_ODDS, _FAINTEST = 7.0, 0.2
# How far behind the best thing a tag may be. A user's thing is not pushed out by its own synonyms.
_BEHIND_BEST, _OWN_BEHIND_BEST = 1.25, 3.0


class Tagger:
    def __init__(self, extractor: Extractor, common: Collection[str], own: Collection[str]) -> None:
        things = sorted({*common, *own})
        self.extractor = extractor
        self.identity = digest(VERSION, extractor.embedder_identity, things, sorted(own))
        self._is_own_T = np.isin(things, list(own))
        self._things = things
        self._rows = {thing: row for row, thing in enumerate(things)}
        vectors_TV = extractor.word_vectors(things)
        self._usual_V = vectors_TV.mean(0)
        self._vectors_TV = SIMILARITY_SCALE * (vectors_TV - self._usual_V)
        self.vectors = lru_cache(maxsize=2)(self._centred)

    def tagged(self, picture: Picture) -> Picture:
        """With its surer objects, and its tags as objects that have no box."""
        picture = picture.surer()
        similarity_T = similarity(self._vectors_TV, picture)
        top, own_top = similarity_T.max(), similarity_T.max(where=self._is_own_T, initial=0)
        own_bar = max(top - _OWN_BEHIND_BEST, own_top - _BEHIND_BEST)
        bars_T = np.where(self._is_own_T, own_bar, top - _BEHIND_BEST).clip(min=_EVEN_ODDS)
        best = np.argsort(bars_T - similarity_T, kind="stable")[:MAX_TAGS]
        scores = expit(similarity_T[best] - bars_T[best])
        boxed = set(picture.detections.confident_labels())
        tags = [
            DetectedObject(label=self._things[row], score=round(score, 3))
            for row, score in zip(best.tolist(), scores.tolist(), strict=True)
            if score >= _FAINTEST and self._things[row] not in boxed
        ]
        objects = [*picture.detections.objects, *tags]
        detections = picture.detections.model_copy(update={"objects": objects})
        return picture.model_copy(update={"detections": detections})

    def knows(self, word: str) -> bool:
        return word in self._rows

    def is_own(self, word: str) -> bool:
        return self.knows(word) and bool(self._is_own_T[self._rows[word]])

    def likeness(self, picture: Picture, word: str) -> float:
        vectors_1V = self.known_vectors([word]) if self.knows(word) else self.vectors((word,))
        return float(similarity(vectors_1V, picture)[0])

    def known_vectors(self, texts: Sequence[str]) -> Floats:
        """For `similarity`. They are zero for all but the things.

        The text embedder is too slow to be run for each question.
        """
        rows = np.array([self._rows.get(text, -1) for text in texts], np.intp)
        vectors_TV: Floats = self._vectors_TV[rows] * (rows >= 0)[:, None]
        return vectors_TV

    def _centred(self, texts: tuple[str, ...]) -> Floats:
        vectors_TV: Floats = SIMILARITY_SCALE * (self.extractor.word_vectors(texts) - self._usual_V)
        return vectors_TV


def similarity(vectors_TV: Floats, picture: Picture) -> Floats:
    # A matrix product would wake BLAS's threads, which go on spinning and stall the text model's.
    similarity_T: Floats = np.vecdot(vectors_TV, picture.feature_rows[0].astype(np.float32))
    return similarity_T
