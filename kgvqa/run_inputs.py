"""What a run is given of a question and a picture, the same in training, scoring and answering."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from ingest.detections import DetectedObject, Detections, Picture
from kg.errors import KgvqaError
from kgvqa import pretrained
from kgvqa.dataset import Dataset
from kgvqa.tagging import Tagger
from retrieval.text import TextEncoder
from supervqa.answers import Vocabulary
from supervqa.examples import Examples
from supervqa.run import Run
from supervqa.settings import ModelSettings


@dataclass(frozen=True, kw_only=True, slots=True)
class Inputs:
    """A run keeps this in its `origin`."""

    text_model: str
    """Retrieval's, which also serves the clues and the paths."""
    reading_model: str
    """For the question, the labels and the answers."""
    extractor: str | None
    """What made the features that the run reads, if it reads any."""
    labels_only: bool
    """Its training pictures had no score and no box, so it would misread them."""

    @classmethod
    def chosen(cls, dataset: Dataset, sizes: ModelSettings) -> Self:
        small = pretrained.text_model_name()
        return cls(
            text_model=small,
            reading_model=pretrained.large_text_model_name()
            if sizes.text_model == "large"
            else small,
            extractor=dataset.extractor,
            labels_only=not dataset.extractor and not _has_detail(dataset.pictures.values()),
        )

    @classmethod
    def of(cls, run: Run) -> Self:
        stored: dict[str, Any] = run.origin["inputs"]
        return cls(**stored)

    def reading_encoder(self, text: TextEncoder) -> TextEncoder:
        """`text` is that of `text_model`, and serves for both where they are one model."""
        if self.reading_model == self.text_model:
            return text
        return pretrained.text_encoder(self.reading_model, text.caches_texts)

    def require(self, extractor: str | None) -> None:
        if self.extractor and extractor != self.extractor:
            raise KgvqaError(
                f"This run needs features from {self.extractor}, but is given "
                f"{extractor or 'only labels'}. Give it photos, with those models "
                "(KGVQA_DETECTOR and KGVQA_TAGGER), or train another."
            )

    def fitted(self, picture: Picture) -> Picture:
        """A picture of the kind that the run was trained on."""
        seen = picture.detections
        if not (self.labels_only and _has_detail([picture])):
            return picture
        objects = [DetectedObject(label=label) for label in seen.confident_labels()]
        return Picture(
            detections=Detections(objects=objects, captions=seen.captions),
            features=picture.features and picture.feature_rows[0].tobytes(),
        )


def _has_detail(pictures: Iterable[Picture]) -> bool:
    objects = (each for picture in pictures for each in picture.detections.objects)
    return any(each.box or each.score is not None for each in objects)


def with_likeness(examples: Examples, vocabulary: Vocabulary, tagger: Tagger) -> Examples:
    """Add how like its picture each answer and each candidate is."""
    if examples.looks_RV is None or examples.candidates_QC is None:
        return examples
    looks_RV = examples.looks_RV.float()
    answers_AV = torch.from_numpy(tagger.vectors(tuple(a.display for a in vocabulary.answers)))
    texts_TV = torch.from_numpy(tagger.known_vectors(examples.texts))
    questions = zip(examples.candidates_QC, examples.picture_Q, strict=True)
    return replace(
        examples,
        answer_likeness_RA=(looks_RV @ answers_AV.T).half(),
        candidate_likeness_QC=torch.stack([texts_TV[c] @ looks_RV[r] for c, r in questions]).half(),
    )
