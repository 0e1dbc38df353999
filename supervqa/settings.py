"""Everything that a training run can be told, and the presets."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args, get_origin

from supervqa.errors import SuperVqaError

MAX_PROCESSES = 64


def _check(settings: Any, may_be_zero: tuple[str, ...]) -> None:
    for entry in fields(settings):
        value = getattr(settings, entry.name)
        if get_origin(entry.type) is Literal:
            valid = value in get_args(entry.type)
            expected = f"one of {', '.join(get_args(entry.type))}"
        elif entry.type is bool:
            valid, expected = isinstance(value, bool), "true or false"
        else:
            valid = type(value) in (int, entry.type) and 0 <= value < math.inf
            valid = valid and (value > 0 or entry.name in may_be_zero)
            least = "zero or more" if entry.name in may_be_zero else "above zero"
            expected = f"a {'whole ' if entry.type is int else ''}number, {least}"
        if not valid:
            raise SuperVqaError(f"{entry.name} must be {expected}, but is {value!r}.")


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelSettings:
    """The defaults are the paper's sizes. docs/model.md explains the choices below them."""

    width: int = 512
    iterations: int = 8
    regions: int = 36
    words: int = 15
    paths: int = 10
    answers: int = 3129
    heads: int = 8
    dropout: float = 0.0
    answer_head: Literal["classifier", "evidence"] = "classifier"
    text_model: Literal["small", "large"] = "small"
    merge_spellings: bool = False
    reader_share: float = 0.6
    picture: bool = True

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

    def __post_init__(self) -> None:
        _check(self, may_be_zero=("iterations", "paths", "dropout", "reader_share"))
        if self.iterations and not self.modules:
            raise SuperVqaError("Every module is off. Keep one, or set iterations=0.")
        if self.width % self.heads:
            raise SuperVqaError(f"width ({self.width}) must be a multiple of heads ({self.heads}).")
        if self.dropout >= 1:
            raise SuperVqaError(f"dropout must be below 1, but is {self.dropout}.")

    @property
    def encodes_paths_by_graph(self) -> bool:
        return self.paths > 0 and self.path_encoder == "graph"

    @property
    def modules(self) -> tuple[str, ...]:
        names = "focal_context", "identity", "global_reduction", "local_semantic", "knowledge"
        return tuple(n for n in names if getattr(self, n) and (self.paths or n != "knowledge"))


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
    candidate_clues: int = 0
    path_clues: int = 0
    precedents: int = 0
    answers_each: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class TrainingSettings:
    """The defaults are the paper's, which does not give the number of epochs."""

    epochs: int = 20
    batch_size: int = 64
    learning_rate: float = 1e-4
    weight_decay: float = 0.0
    schedule: Literal["paper", "cosine"] = "paper"
    loss: Literal["binary", "softmax"] = "binary"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    calibrate: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        _check(self, may_be_zero=("weight_decay", "seed"))


@dataclass(frozen=True, kw_only=True, slots=True)
class Settings:
    model: ModelSettings = field(default_factory=ModelSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(
            model=ModelSettings(**stored["model"]), training=TrainingSettings(**stored["training"])
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def flat(self) -> dict[str, Any]:
        return asdict(self.model) | asdict(self.training)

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
    *("regions", "words", "paths", "picture", "text_model", "path_encoder"),
    *("answers", "answer_head", "merge_spellings", "calibrate"),
)

ABLATIONS = {
    "no-focal-context": "focal_context=false",
    "no-identity": "identity=false",
    "no-global-reduction": "global_reduction=false",
    "no-local-semantic": "local_semantic=false",
    "no-knowledge-module": "knowledge=false",
    "no-router": "router=none",
    "random-router": "router=random",
    "no-gating": "gating=false",
    "no-memory": "memory=false",
    "one-iteration": "iterations=1",
    "no-super": "iterations=0",
    "no-graph": "paths=0",
    "no-picture": "picture=false",
}

PRESETS = {
    "paper": Settings(),
    "default": Settings(
        model=ModelSettings(
            width=128,
            iterations=2,
            regions=28,
            heads=4,
            dropout=0.2,
            answer_head="evidence",
            text_model="large",
            merge_spellings=True,
        ),
        training=TrainingSettings(
            epochs=8,
            learning_rate=1.5e-3,
            weight_decay=0.05,
            schedule="cosine",
            loss="softmax",
            calibrate=True,
        ),
    ),
}
