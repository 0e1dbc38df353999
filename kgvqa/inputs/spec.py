"""What a run is given of a question and a picture, the same in training, scoring and answering."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from ingest.detections import DetectedObject, Detections, Picture
from kg.errors import KgvqaError, UnavailableError
from kgvqa.datasets.dataset import Dataset
from kgvqa.pretrained import loading, model_names
from retrieval.encoders.text import Encoder, TextEncoder
from supervqa.config import ModelConfig
from supervqa.run import Run


@dataclass(frozen=True, kw_only=True, slots=True)
class InputSpec:
    """A run keeps this in its `origin`."""

    text_model: str
    """Retrieval's, which also serves the features and the paths."""
    reading_model: str
    """For the question, the labels and the answers."""
    extractor: str | None
    """What made the features that the run reads, if it reads any."""
    labels_only: bool
    """Its training pictures had no score and no box, so it would misread them."""
    glove: str | None = None
    """A file that takes the place of `reading_model`."""
    local: dict[str, str]
    """For each of those fields that names a file or a folder, the identity of its content."""

    @classmethod
    def chosen(
        cls,
        dataset: Dataset,
        config: ModelConfig,
        glove: Path | None = None,
        earlier: str | None = None,
    ) -> Self:
        """`earlier` is the `text_model` of a run that this one should be comparable with."""
        small, large = (
            model_names.pinned(model_names.continuing(each, earlier))
            for each in (model_names.text_model(), model_names.large_text_model())
        )
        pictures = dataset.pictures
        extractor = pictures.extractor if config.READS_VISUAL_FEATURES else None
        is_detailed = extractor or pictures.source == "pixels" or _has_detail(pictures.values())
        reading = large if config.text_model == "large" else small
        if glove and not glove.is_file():
            raise KgvqaError(f"There is no GloVe file {glove}. Check the path.")
        words = str(glove.resolve()) if glove else None
        models = {"text_model": small, "reading_model": reading, "glove": words}
        return cls(
            text_model=small,
            reading_model=reading,
            extractor=extractor,
            labels_only=not is_detailed,
            glove=words,
            local={
                field: model_names.identity(name)
                for field, name in models.items()
                if name and model_names.is_local(name)
            },
        )

    @classmethod
    def of(cls, run: Run) -> Self:
        """A local model is looked for where it was, and then in the run's folder."""
        stored: dict[str, Any] = {**run.origin["inputs"]}
        for field, identity in stored["local"].items():
            was, folder = stored[field], (run.folder or Path()).resolve()
            places = was, str(folder / PureWindowsPath(was).name)
            stored[field] = next((p for p in places if model_names.identity(p) == identity), None)
            if stored[field] is None:
                raise UnavailableError(
                    f"This run was trained with {was}, which is not there or has changed. "
                    f"Put a copy of it, as it was, in {folder}."
                )
        return cls.pinned(stored)

    @classmethod
    def pinned(cls, stored: dict[str, Any]) -> Self:
        """From a run's `origin`. Those of format 1 name the models without their revisions."""
        stored = stored | {
            f: model_names.pinned(stored[f]) for f in ("text_model", "reading_model")
        }
        stored["extractor"] = stored["extractor"] and model_names.with_pins(stored["extractor"])
        return cls(**stored)

    def reading_encoder(self, text: TextEncoder) -> Encoder:
        """`text` is that of `text_model`, and serves for both where they are one model."""
        if self.glove:
            return loading.glove_encoder(Path(self.glove))
        if self.reading_model == self.text_model:
            return text
        return loading.text_encoder(self.reading_model, text.caches_texts)

    def require(self, extractor: str | None) -> None:
        if self.extractor and extractor != self.extractor:
            raise KgvqaError(
                f"This run needs features from {self.extractor}, but is given "
                f"{extractor or 'only labels'}. Give it the same kind (photos, with the same "
                "KGVQA_DETECTOR, KGVQA_TAGGER and KGVQA_PRECISION, or --features), or train "
                "another."
            )

    def adapted(self, picture: Picture, config: ModelConfig) -> Picture:
        """A picture of the kind that the run was trained on."""
        if not config.picture:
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
