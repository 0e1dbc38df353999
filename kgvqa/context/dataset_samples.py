"""A data set's questions as samples."""

from collections.abc import Iterable
from functools import cache

from ingest.datasets.records import Question
from kg.errors import KgvqaError
from kgvqa.context.samples import Sample
from kgvqa.datasets.dataset import Dataset
from kgvqa.vision.extraction import Extractor


def samples_of(dataset: Dataset, questions: Iterable[Question]) -> list[Sample]:
    require_same_extractor(dataset)
    picture = cache(dataset.pictures.__getitem__)
    return [Sample(q.text, picture(q.image), q.image, choices=q.choices) for q in questions]


def require_same_extractor(dataset: Dataset) -> None:
    """Tags and scene graphs compare its stored features with the vectors of today's tagger."""
    if dataset.pictures.source != "pixels":
        return
    now = Extractor.chosen(dataset.pictures.extractor).identity
    if dataset.pictures.extractor != now:
        raise KgvqaError(
            f"{dataset.name} was seen through {dataset.pictures.extractor}, not {now}. "
            "Set KGVQA_DETECTOR and KGVQA_TAGGER as they were, or ingest it again."
        )
