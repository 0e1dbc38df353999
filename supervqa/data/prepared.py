"""All that is needed to train and score one run, and the portable folder that holds it.

prepared.json         format, settings, origin, vocabularies, and what each answer earns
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

from supervqa.config import Config
from supervqa.data.artifacts import load_artifacts, save_artifacts
from supervqa.data.examples import Examples, Targets
from supervqa.data.feature_store import FeatureStore
from supervqa.data.formats import FORMAT, require_readable, upgraded_prepared
from supervqa.data.vocabulary import Vocabulary
from supervqa.errors import SuperVqaError
from supervqa.intervals import interval

DESCRIPTION = "prepared.json"
_TENSORS, _FEATURES = "tensors.safetensors", "features.f16"


class EvaluationSet(NamedTuple):
    """Questions to be answered. The model is given the examples alone."""

    examples: Examples
    ids: Sequence[int | str]
    credits: Sequence[dict[str, float] | None]
    """For each question, the answers that earn anything. None if it is not scored."""

    def scores(self, answers: Sequence[str]) -> list[float]:
        pairs = zip(self.credits, answers, strict=True)
        return [credits.get(answer, 0.0) for credits, answer in pairs if credits is not None]

    def interval(self, answers: Sequence[str]) -> list[float] | None:
        pairs = zip(self.examples.picture_Q.tolist(), self.credits, strict=True)
        pictures = (picture for picture, credits in pairs if credits is not None)
        return interval((p, x, 1) for p, x in zip(pictures, self.scores(answers), strict=True))


class TrainingSet(NamedTuple):
    vocabulary: Vocabulary
    examples: Examples
    targets: Targets
    held_out: EvaluationSet | None = None
    """Training questions about other pictures."""
    pretraining: "TrainingSet | None" = None
    """Learnt first, in one pass, with the same vocabulary."""


@dataclass(frozen=True, kw_only=True)
class PreparedData:
    config: Config
    training_set: TrainingSet
    calibration_set: TrainingSet | None = None
    """A second model is trained on it, to calibrate a first that has held nothing out."""
    evaluation_set: EvaluationSet | None = None
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)
    """Kept in the run."""
    about: dict[str, Any] = field(default_factory=dict)
    """`name` and `key` for the run's folder, `layout` for its results, and the score's `facts`."""

    def save(self, folder: Path) -> None:
        pool = _TensorPool(self.training_set.examples.texts, {})
        description: dict[str, Any] = {
            "format": FORMAT,
            "settings": self.config.to_json(),
            "origin": self.origin,
            "about": self.about,
            "training_set": pool.stored_training_set(self.training_set),
            "calibration_set": self.calibration_set
            and pool.stored_training_set(self.calibration_set),
            "evaluation_set": self.evaluation_set
            and pool.stored_evaluation_set(self.evaluation_set),
            "texts": pool.texts,
            "features": None,
            "artifacts": save_artifacts(self.artifacts, folder),
        }
        if isinstance(store := self.training_set.examples.features, FeatureStore):
            description["features"] = store.rows, store.width
            try:
                os.link(store.path, folder / _FEATURES)
            except OSError:
                shutil.copyfile(store.path, folder / _FEATURES)
        try:
            save_file({name: t.contiguous() for name, t in pool.tensors.items()}, folder / _TENSORS)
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
            require_readable(stored, folder)
            stored = upgraded_prepared(stored) if stored["format"] < 3 else stored
            store = stored["features"] and FeatureStore(folder / _FEATURES, *stored["features"])
            pool = _TensorPool(stored["texts"], load_file(folder / _TENSORS), store)
            config = Config.from_json(stored["settings"])
            return cls(
                config=config,
                training_set=pool.training_set(stored["training_set"]),
                calibration_set=stored["calibration_set"]
                and pool.training_set(stored["calibration_set"]),
                evaluation_set=stored["evaluation_set"]
                and pool.evaluation_set(stored["evaluation_set"]),
                artifacts=load_artifacts(stored["artifacts"], folder),
                origin=stored["origin"],
                about=stored["about"],
            )
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise SuperVqaError(
                f"{folder} is damaged ({error}). Copy it again, or repeat `kgvqa prepare`."
            ) from error


@dataclass
class _TensorPool:
    """The sets share their large tables, which are stored once and named by number."""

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

    def _stored_examples(self, examples: Examples) -> dict[str, Any]:
        return self._stored({**examples.tensors(), "feature_names": examples.feature_names})

    def _examples(self, stored: dict[str, Any]) -> Examples:
        return Examples.of(self.texts, self._values(stored), self.features)

    def stored_evaluation_set(self, evaluation_set: EvaluationSet) -> dict[str, Any]:
        return evaluation_set._asdict() | {
            "examples": self._stored_examples(evaluation_set.examples)
        }

    def evaluation_set(self, stored: dict[str, Any]) -> EvaluationSet:
        return EvaluationSet(self._examples(stored["examples"]), stored["ids"], stored["credits"])

    def stored_training_set(self, training_set: TrainingSet) -> dict[str, Any]:
        return {
            "vocabulary": training_set.vocabulary.to_json(),
            "examples": self._stored_examples(training_set.examples),
            "targets": self._stored(vars(training_set.targets)),
            "held_out": training_set.held_out and self.stored_evaluation_set(training_set.held_out),
            "pretraining": training_set.pretraining
            and self.stored_training_set(training_set.pretraining),
        }

    def training_set(self, stored: dict[str, Any]) -> TrainingSet:
        return TrainingSet(
            Vocabulary.from_json(stored["vocabulary"]),
            self._examples(stored["examples"]),
            Targets(**self._values(stored["targets"])),
            stored["held_out"] and self.evaluation_set(stored["held_out"]),
            stored["pretraining"] and self.training_set(stored["pretraining"]),
        )
