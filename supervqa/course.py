"""All that is needed to train and score one run, and the portable folder that holds it.

prepared.json         format, settings, origin, vocabularies, and the exams' ids and marks
tensors.safetensors   every table, once
features.f16          the feature store, if there is one
"""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from supervqa.answers import Vocabulary
from supervqa.errors import SuperVqaError
from supervqa.examples import Examples, Targets
from supervqa.features import FeatureStore
from supervqa.intervals import interval
from supervqa.run import load_aids, save_aids
from supervqa.settings import Settings

FORMAT = 2
DESCRIPTION = "prepared.json"
_TENSORS, _FEATURES = "tensors.safetensors", "features.f16"


class Exam(NamedTuple):
    """Questions to be answered. The model is given the examples alone."""

    examples: Examples
    ids: Sequence[int | str]
    marks: Sequence[dict[str, float] | None]
    """For each question, the answers that earn anything. None if it is not scored."""

    def scores(self, answers: Sequence[str]) -> list[float]:
        pairs = zip(self.marks, answers, strict=True)
        return [marks.get(answer, 0.0) for marks, answer in pairs if marks is not None]

    def interval(self, answers: Sequence[str]) -> list[float] | None:
        pairs = zip(self.examples.picture_Q.tolist(), self.marks, strict=True)
        pictures = (picture for picture, marks in pairs if marks is not None)
        return interval((p, x, 1) for p, x in zip(pictures, self.scores(answers), strict=True))


class Lesson(NamedTuple):
    vocabulary: Vocabulary
    examples: Examples
    targets: Targets
    held_out: Exam | None = None
    """Training questions about other pictures."""
    pretraining: "Lesson | None" = None
    """Learnt first, in one pass, with the same vocabulary."""


@dataclass(frozen=True, kw_only=True)
class Course:
    settings: Settings
    lesson: Lesson
    sibling: Lesson | None = None
    """A second model is trained on it, to calibrate a first that has held nothing out."""
    exam: Exam | None = None
    aids: Mapping[str, bytes] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)
    """Kept in the run."""
    about: dict[str, Any] = field(default_factory=dict)
    """`name` and `key` for the run's folder, `layout` for its results, and the score's `facts`."""

    def save(self, folder: Path) -> None:
        shelf = _Shelf(self.lesson.examples.texts, {})
        description: dict[str, Any] = {
            "format": FORMAT,
            "settings": self.settings.to_json(),
            "origin": self.origin,
            "about": self.about,
            "lesson": shelf.stored_lesson(self.lesson),
            "sibling": self.sibling and shelf.stored_lesson(self.sibling),
            "exam": self.exam and shelf.stored_exam(self.exam),
            "texts": shelf.texts,
            "features": None,
            "aids": save_aids(self.aids, folder),
        }
        if isinstance(store := self.lesson.examples.features, FeatureStore):
            description["features"] = store.rows, store.width
            try:
                os.link(store.path, folder / _FEATURES)
            except OSError:
                shutil.copyfile(store.path, folder / _FEATURES)
        try:
            save_file(
                {name: t.contiguous() for name, t in shelf.tensors.items()}, folder / _TENSORS
            )
        except SafetensorError as error:
            raise OSError(str(error)) from error
        (folder / DESCRIPTION).write_text(json.dumps(description))
        shutil.copymode(folder / DESCRIPTION, folder / _TENSORS)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (folder / DESCRIPTION).is_file():
            raise SuperVqaError(f"{folder} has no {DESCRIPTION}. Make one with `kgvqa prepare`.")
        try:
            stored = json.loads((folder / DESCRIPTION).read_bytes())
            if stored["format"] > FORMAT:
                raise SuperVqaError(f"{folder} was written by a newer kgvqa. Upgrade kgvqa.")
            store = stored["features"] and FeatureStore(folder / _FEATURES, *stored["features"])
            shelf = _Shelf(stored["texts"], load_file(folder / _TENSORS), store)
            settings = Settings.from_json(stored["settings"])
            return cls(
                settings=settings,
                lesson=shelf.lesson(stored["lesson"]),
                sibling=stored["sibling"] and shelf.lesson(stored["sibling"]),
                exam=stored["exam"] and shelf.exam(stored["exam"]),
                aids=load_aids(stored["aids"], folder),
                origin=stored["origin"],
                about=stored["about"],
            )
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise SuperVqaError(
                f"{folder} is damaged ({error}). Copy it again, or repeat `kgvqa prepare`."
            ) from error


@dataclass
class _Shelf:
    """Lessons and exams share their large tables, which are stored once and named by number."""

    texts: Sequence[str]
    tensors: dict[str, Tensor]
    features: FeatureStore | None = None

    def _stored(self, values: dict[str, Any]) -> dict[str, Any]:
        def name(tensor: Tensor) -> str:
            known = (name for name, each in self.tensors.items() if each is tensor)
            self.tensors[found := next(known, str(len(self.tensors)))] = tensor
            return found

        return {
            key: name(each) if isinstance(each, Tensor) else each for key, each in values.items()
        }

    def _values(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {
            k: self.tensors[each] if isinstance(each, str) else each for k, each in stored.items()
        }

    def _examples(self, stored: dict[str, Any]) -> Examples:
        return Examples.of(self.texts, self._values(stored), self.features)

    def stored_exam(self, exam: Exam) -> dict[str, Any]:
        return exam._asdict() | {"examples": self._stored(exam.examples.tensors())}

    def exam(self, stored: dict[str, Any]) -> Exam:
        return Exam(self._examples(stored["examples"]), stored["ids"], stored["marks"])

    def stored_lesson(self, lesson: Lesson) -> dict[str, Any]:
        return {
            "vocabulary": lesson.vocabulary.to_json(),
            "examples": self._stored(lesson.examples.tensors()),
            "targets": self._stored(vars(lesson.targets)),
            "held_out": lesson.held_out and self.stored_exam(lesson.held_out),
            "pretraining": lesson.pretraining and self.stored_lesson(lesson.pretraining),
        }

    def lesson(self, stored: dict[str, Any]) -> Lesson:
        return Lesson(
            Vocabulary.from_json(stored["vocabulary"]),
            self._examples(stored["examples"]),
            Targets(**self._values(stored["targets"])),
            stored["held_out"] and self.exam(stored["held_out"]),
            stored["pretraining"] and self.lesson(stored["pretraining"]),
        )
