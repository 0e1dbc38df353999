"""Everything that a training run can be told.

A default is what runs were trained with before that setting existed, so it never changes. The
presets have the values that are used.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from supervqa.errors import SuperVqaError

MAX_PROCESSES = 64
ALL_PATHS = 64
"""As many as retrieval offers the evidence head."""


def _check(config: Any, may_be_zero: tuple[str, ...]) -> None:
    for entry in fields(config):
        value = getattr(config, entry.name)
        if get_origin(entry.type) is Literal:
            valid = value in get_args(entry.type)
            expected = f"one of {', '.join(get_args(entry.type))}"
        elif entry.type is str:
            valid, expected = isinstance(value, str), "text"
        elif entry.type is bool:
            valid, expected = isinstance(value, bool), "true or false"
        else:
            valid = type(value) in (int, entry.type) and 0 <= value < math.inf
            valid = valid and (value > 0 or entry.name in may_be_zero)
            least = "zero or more" if entry.name in may_be_zero else "above zero"
            expected = f"a {'whole ' if entry.type is int else ''}number, {least}"
        if valid and entry.name in ("dropout", "averaging"):
            valid, expected = value < 1, "below 1"
        if not valid:
            raise SuperVqaError(f"{entry.name} must be {expected}, but is {value!r}.")


@dataclass(frozen=True, kw_only=True, slots=True)
class SuperConfig:
    """SUPER's. The defaults are the paper's sizes. docs/model.md explains the other choices."""

    KIND: ClassVar[str] = "super"
    READS_VISUAL_FEATURES: ClassVar[bool] = True
    CALIBRATES_BY_SECOND_MODEL: ClassVar[bool] = True

    width: int = 512
    iterations: int = 8
    regions: int = 36
    words: int = 15
    paths: int = 10
    module_paths: int = 10
    answers: int = 3129
    heads: int = 8
    dropout: float = 0.0
    answer_head: Literal["classifier", "evidence"] = "classifier"
    text_model: Literal["small", "large"] = "small"
    merge_spellings: bool = False
    reader_share: float = 0.6
    picture: bool = True
    attributes: Literal["captions", "labels"] = "captions"
    generated: int = 0

    focal_context: bool = True
    identity: bool = True
    global_reduction: bool = True
    local_semantic: bool = True
    knowledge: bool = True
    router: Literal["learned", "none", "random"] = "learned"
    gating: bool = True
    memory: bool = True
    path_encoder: Literal["text", "graph"] = "text"

    scaled_attention: bool = True
    scaled_agreement: bool = False
    normalised_gates: bool = False
    agreement_over: Literal["regions", "modules"] = "regions"
    question_pooling: Literal["mean", "sum"] = "sum"
    question_residual: bool = False
    words_in_context: bool = False
    answer_bias: bool = False
    start: Literal["random", "text", "matching"] = "random"

    def __post_init__(self) -> None:
        _check(self, may_be_zero=("iterations", "paths", "dropout", "reader_share", "generated"))
        if self.iterations and not self.modules:
            raise SuperVqaError("Every module is off. Keep one, or set iterations=0.")
        if self.width % self.heads:
            raise SuperVqaError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")

    @property
    def encodes_paths_by_graph(self) -> bool:
        return self.paths > 0 and self.path_encoder == "graph"

    @property
    def attended_paths(self) -> int:
        """How many the knowledge module gets. Only the evidence head reads the rest."""
        is_shared = self.answer_head == "evidence"
        return min(self.paths, self.module_paths) if is_shared else self.paths

    @property
    def modules(self) -> tuple[str, ...]:
        names = "focal_context", "identity", "global_reduction", "local_semantic", "knowledge"
        return tuple(n for n in names if getattr(self, n) and (self.paths or n != "knowledge"))


@dataclass(frozen=True, kw_only=True, slots=True)
class NsmConfig:
    """The Neural State Machine's. The defaults are its supplement's. See docs/nsm.md."""

    KIND: ClassVar[str] = "nsm"
    READS_VISUAL_FEATURES: ClassVar[bool] = False
    CALIBRATES_BY_SECOND_MODEL: ClassVar[bool] = False
    paths: ClassVar[int] = 0
    attended_paths: ClassVar[int] = 0

    design: Literal["paper", "grounded"] = "paper"
    width: int = 300
    steps: int = 8
    words: int = 30
    answers: int = 2000
    dropout: float = 0.15
    concept_length: float = 4.0
    frozen_concepts: bool = False
    start: Literal["random", "text"] = "random"
    concepts: bool = True
    relations: bool = True
    generated: int = 0
    text_model: Literal["small", "large"] = "small"
    merge_spellings: bool = False
    picture: bool = True

    def __post_init__(self) -> None:
        _check(self, may_be_zero=("steps", "dropout", "generated"))


ModelConfig = SuperConfig | NsmConfig


@dataclass(frozen=True, kw_only=True, slots=True)
class Shapes:
    """The sizes that the data decide."""

    text_width: int
    region_width: int
    path_width: int
    answers: int
    choices: int = 0
    """How many each question offers, in place of the answers."""
    labelled_regions: bool = True
    frequent_answers: int = 0
    candidate_features: int = 0
    path_features: int = 0
    neighbours: int = 0
    answers_each: int = 0
    concepts: int = 0
    properties: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainingConfig:
    """The defaults are the paper's, which does not give the number of epochs."""

    epochs: int = 20
    batch_size: int = 64
    learning_rate: float = 1e-4
    weight_decay: float = 0.0
    schedule: Literal["paper", "cosine", "constant"] = "paper"
    loss: Literal["binary", "softmax"] = "binary"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    calibrate: bool = False
    clipping: float = 0.0
    averaging: float = 0.0
    patience: int = 0
    unseen_concepts: str = ""
    unseen_forms: str = ""
    seed: int = 0

    def __post_init__(self) -> None:
        _check(self, may_be_zero=("weight_decay", "seed", "clipping", "averaging", "patience"))


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """In format 1, `paths` was for the knowledge module alone, and the evidence head read all."""
    if "module_paths" in stored or not (stored["paths"] and stored["answer_head"] == "evidence"):
        return stored
    return stored | {"paths": ALL_PATHS, "module_paths": stored["paths"]}


@dataclass(frozen=True, kw_only=True, slots=True)
class Config:
    model: ModelConfig = field(default_factory=SuperConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        model = stored["model"]
        is_nsm = stored["kind"] == NsmConfig.KIND
        return cls(
            model=NsmConfig(**model) if is_nsm else SuperConfig(**_upgraded(model)),
            training=TrainingConfig(**stored["training"]),
        )

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.model.KIND, **asdict(self)}

    def flat(self) -> dict[str, Any]:
        return asdict(self.model) | asdict(self.training)

    def overrides(self) -> dict[str, Any]:
        """The settings that are not at their defaults. A new setting leaves these as they were."""
        defaults = type(self)(model=type(self.model)()).flat()
        return {name: value for name, value in self.flat().items() if value != defaults[name]}

    def changed(self, assignments: Iterable[str]) -> Self:
        """Apply texts such as "width=128"."""
        owners = {
            f.name: part.name for part in fields(self) for f in fields(getattr(self, part.name))
        }
        changes: dict[str, dict[str, Any]] = {part.name: {} for part in fields(self)}
        for assignment in assignments:
            name, equals, text = (part.strip() for part in assignment.lower().partition("="))
            if name not in owners or not equals:
                raise SuperVqaError(
                    f"{assignment!r} is not NAME=VALUE. The names are: {', '.join(owners)}."
                )
            try:
                changes[owners[name]][name] = json.loads(text)
            except ValueError:
                changes[owners[name]][name] = text
        return replace(self, **{p: replace(getattr(self, p), **new) for p, new in changes.items()})


@dataclass(frozen=True, kw_only=True, slots=True)
class Execution:
    """How the work is done. None of it changes which run is trained."""

    devices: int = 1
    workers: int | None = None
    compile: bool = False

    def __post_init__(self) -> None:
        if not (1 <= self.devices <= MAX_PROCESSES and 0 <= (self.workers or 0) <= MAX_PROCESSES):
            raise SuperVqaError(
                f"devices must be from 1 to {MAX_PROCESSES}, and workers from 0 to {MAX_PROCESSES}."
            )


FIXED_BY_PREPARATION = (
    *("regions", "words", "paths", "module_paths", "picture", "text_model", "path_encoder"),
    *("answers", "answer_head", "merge_spellings", "calibrate", "patience"),
    *("attributes", "generated", "unseen_concepts", "unseen_forms"),
)
