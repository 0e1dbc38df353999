"""The pictures that a run was trained on, kept so that it is never scored on one of them.

A picture is known by several 64-bit keys: of its file, of its pixels, of its features, and where a
file was not at hand, of its name. A run has the keys of each stage of its training.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from ingest.datasets.records import Question
from ingest.files import endings
from kg.errors import KgvqaError
from kgvqa.console import say
from kgvqa.datasets import storage
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.splits import Scored, is_held_out_image
from kgvqa.datasets.tasks import TASKS
from kgvqa.workspace.layout import Workspace
from supervqa.errors import SuperVqaError

Stages = list[set[int] | None]
"""The keys for each entry of a run's `trained_on`, or None where they are not known."""
Origin = dict[str, Any]


class PictureKeys:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._is_own = dataset, dataset.name not in TASKS

    def recorded(self, images: Iterable[str]) -> set[int]:
        keys = set()
        for image in images:
            keys |= _keys("own" if self._is_own else "benchmark", self._contents(image))
            keys |= _keys("known" if self._is_known(image) else "named", self._names(image))
        return keys

    def sought(self, image: str) -> set[int]:
        """A name is no evidence between two photos whose content is known.

        Nor is content between benchmarks: they share pictures, with questions of their own.
        """
        contents, names = self._contents(image), self._names(image)
        return (
            _keys("own", contents)
            | _keys("benchmark", contents if self._is_own else ())
            | _keys("named", names)
            | _keys("known", () if self._is_known(image) else names)
        )

    def _is_known(self, image: str) -> bool:
        return self._is_own and bool(self._dataset.digests.get(image))

    def _contents(self, image: str) -> list[object]:
        pictures, contents = self._dataset.pictures, list[object]()
        if pictures.store and pictures.source == "pixels":
            with suppress(SuperVqaError):  # with a shared catalogue, the store may be elsewhere
                row = np.array([pictures.entries[image].first_row])
                contents.append(hashlib.sha256(pictures.store.gather(row).tobytes()).hexdigest())
        return [*contents, *self._dataset.digests.get(image, ())]

    def _names(self, image: str) -> list[object]:
        name = self._dataset.name
        if not self._is_own:
            return [(name, image)]
        own = endings(PurePosixPath(image))
        shortest = next((e for e in reversed(own) if self._ending_counts[e] == 1), image)
        seen = self._dataset.pictures.entries[image].detections
        return [(name, image), (name, shortest), (shortest, seen)]

    @cached_property
    def _ending_counts(self) -> Counter[str]:
        return Counter(e for image in self._dataset.pictures for e in endings(PurePosixPath(image)))


def _keys(kind: str, parts: Iterable[object]) -> set[int]:
    digests = (hashlib.blake2b(ascii((kind, part)).encode(), digest_size=8) for part in parts)
    return {int.from_bytes(each.digest(), signed=True) for each in digests}


def keys_of(dataset: Dataset, questions: Sequence[Question]) -> set[int]:
    return PictureKeys(dataset).recorded({question.image for question in questions})


def packed(stages: Stages) -> bytes:
    return save({str(n): np.array(sorted(keys), np.int64) for n, keys in enumerate(stages) if keys})


def stages_of(workspace: Workspace, origin: Origin, stored: bytes | None) -> Stages:
    """A run of format 1 has stored none. They are then worked out from the catalogue."""
    known = load(stored) if stored else {}
    return [
        set(known[str(n)].tolist()) if str(n) in known else _catalogued_stage(workspace, origin, n)
        for n in range(len(origin["trained_on"]))
    ]


def require_unseen(
    run: str, trained_on: Sequence[Origin], stages: Stages, dataset: Dataset, scored: Scored
) -> None:
    """`run` is what to call the run in a message."""
    own = [(s, k) for s, k in zip(trained_on, stages, strict=True) if s["dataset"] == dataset.name]
    images = {question.image for question in scored.questions}
    if dataset.name in TASKS:
        # VQA-CP, by design, asks about one picture in both splits.
        images -= _images_of(dataset, {split for stage, _ in own for split in stage["splits"]})
    elif own and own[-1][1] is None:
        raise KgvqaError(
            f"{run} does not record its pictures, and {dataset.name} has changed since it was "
            f"trained, so it may have seen those of {scored.split}. Ingest {dataset.name} as it "
            "was then, or train a new run."
        )
    elif any(keys is None for _, keys in own):
        say(f"{run} began on an earlier {dataset.name}, whose pictures can no longer be checked.")
    if leaks := _among(dataset, images, set[int]().union(*filter(None, stages))):
        raise KgvqaError(
            f"{run} was trained on {len(leaks):,} of the {len(images):,} pictures of "
            f"{dataset.name} {scored.split} that it would be scored on, such as {leaks[0]}. "
            "Ingest the data set with those in its training split, or train a new run."
        )


def require_no_copies(dataset: Dataset, training: Sequence[Question], scored: Scored) -> None:
    """An ingest refuses them too, but that of 0.1.0 did not."""
    images = () if dataset.name in TASKS else {question.image for question in scored.questions}
    if images and (copies := _among(dataset, images, keys_of(dataset, training))):
        raise KgvqaError(
            f"{copies[0]}, in {dataset.name} {scored.split}, is a copy of a training photo. "
            f"Run `kgvqa ingest dataset {dataset.name}` again, with the copies in one split."
        )


def _among(dataset: Dataset, images: Iterable[str], seen: set[int]) -> list[str]:
    keys = PictureKeys(dataset)
    return sorted(image for image in images if not seen.isdisjoint(keys.sought(image)))


def _images_of(dataset: Dataset, splits: Collection[str]) -> set[str]:
    return {q.image for q in dataset.questions if any(split in splits for split in q.splits)}


def keep_before_replacing(workspace: Workspace, name: str) -> None:
    """Runs of format 1 know their pictures only through the data set that is about to go."""
    dataset = None if name in TASKS else storage.load_dataset(workspace, name)
    if dataset and not dataset.digests:
        storage.save_earlier_pictures(workspace, dataset, list(_listing(dataset)))


def _listing(dataset: Dataset) -> Iterator[tuple[str, str, list[int]]]:
    keys = PictureKeys(dataset)
    for image, split in sorted({(q.image, q.splits[0]) for q in dataset.questions}):
        if image in dataset.pictures:
            yield image, split, sorted(keys.recorded([image]))


def _catalogued_stage(workspace: Workspace, origin: Origin, number: int) -> set[int] | None:
    stage = origin["trained_on"][number]
    if stage["dataset"] in TASKS or not (version := _version_of(workspace, origin, number)):
        return None
    dataset = storage.load_dataset(workspace, stage["dataset"])
    if dataset and dataset.version == version:
        listing = list(_listing(dataset))
    else:
        listing = storage.load_earlier_pictures(workspace, stage["dataset"], version)
    return {
        key
        for image, split, keys in listing
        if split in stage["splits"] and not (stage["holdout"] and is_held_out_image(image))
        for key in keys
    } or None


def _version_of(workspace: Workspace, origin: Origin, number: int) -> str | None:
    """A run names the version of its last stage's data set, and the run that it started from."""
    stages = origin["trained_on"]
    with suppress(OSError, ValueError, KeyError, TypeError):
        for _ in stages[number + 1 :]:
            origin = json.loads((workspace.runs / origin["init"] / "run.json").read_bytes())[
                "origin"
            ]
        if origin["trained_on"] == stages[: number + 1]:
            return str(origin["dataset_version"])
    return None
