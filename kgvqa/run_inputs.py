"""What a run is given of a question and a picture, the same in training, scoring and answering."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from ingest.detections import DetectedObject, Detections, Picture
from kg.errors import KgvqaError
from kgvqa import pretrained
from kgvqa.dataset import Dataset
from kgvqa.tagging import Tagger
from retrieval.text import Encoder, Floats, TextEncoder
from supervqa.answers import Vocabulary
from supervqa.examples import Examples
from supervqa.metrics import bare
from supervqa.run import Run
from supervqa.settings import AnyModelSettings, ModelSettings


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
    glove: str | None = None
    """A file that takes the place of `reading_model`."""

    @classmethod
    def chosen(cls, dataset: Dataset, sizes: AnyModelSettings, glove: Path | None = None) -> Self:
        small, pictures = pretrained.text_model_name(), dataset.pictures
        # A state machine is given concepts, which may come from anywhere.
        extractor = pictures.extractor if isinstance(sizes, ModelSettings) else None
        is_detailed = extractor or pictures.source == "pixels" or _has_detail(pictures.values())
        is_large = sizes.text_model == "large"
        return cls(
            text_model=small,
            reading_model=pretrained.large_text_model_name() if is_large else small,
            extractor=extractor,
            labels_only=not is_detailed,
            glove=str(glove.resolve()) if glove else None,
        )

    @classmethod
    def of(cls, run: Run) -> Self:
        stored: dict[str, Any] = run.origin["inputs"]
        return cls(**stored)

    def reading_encoder(self, text: TextEncoder) -> Encoder:
        """`text` is that of `text_model`, and serves for both where they are one model."""
        if self.glove:
            return pretrained.glove_encoder(Path(self.glove))
        if self.reading_model == self.text_model:
            return text
        return pretrained.text_encoder(self.reading_model, text.caches_texts)

    def require(self, extractor: str | None) -> None:
        if self.extractor and extractor != self.extractor:
            raise KgvqaError(
                f"This run needs features from {self.extractor}, but is given "
                f"{extractor or 'only labels'}. Give it the same kind (photos, with the same "
                "KGVQA_DETECTOR and KGVQA_TAGGER, or --features), or train another."
            )

    def fitted(self, picture: Picture, sizes: AnyModelSettings) -> Picture:
        """A picture of the kind that the run was trained on."""
        if not sizes.picture:
            return Picture(detections=Detections(objects=[]))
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
    """Add how like its picture each choice is, or each answer and each candidate."""
    if examples.looks_RV is None:
        return examples
    looks_RV, pictures_Q = examples.looks_RV, examples.picture_Q

    def likeness(vectors_TV: Floats, rows_QC: Tensor) -> Tensor:
        texts_TV = torch.from_numpy(vectors_TV)
        questions = zip(rows_QC, pictures_Q, strict=True)
        return torch.stack([texts_TV[c] @ looks_RV[r].float() for c, r in questions]).half()

    if examples.choices_QH is not None:
        rows_T, places_QH = examples.choices_QH.unique(return_inverse=True)
        choices_TV = tagger.vectors(tuple(bare(examples.texts[row]) for row in rows_T.tolist()))
        return replace(examples, choice_likeness_QH=likeness(choices_TV, places_QH))
    if examples.candidates_QC is None:
        return examples
    answers_AV = tagger.vectors(tuple(answer.display for answer in vocabulary.answers))
    return replace(
        examples,
        answer_looks_AV=torch.from_numpy(answers_AV).clone(),
        candidate_likeness_QC=likeness(
            tagger.known_vectors(examples.texts), examples.candidates_QC
        ),
    )
