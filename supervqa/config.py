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
    """SUPER's. The defaults are the paper's sizes, and numbers in brackets are its equations."""

    KIND: ClassVar[str] = "super"
    READS_VISUAL_FEATURES: ClassVar[bool] = True
    CALIBRATES_BY_SECOND_MODEL: ClassVar[bool] = True

    width: int = 512
    iterations: int = 8
    regions: int = 36
    words: int = 15
    paths: int = 10
    """The most that the model sees. With 0 it needs no graph."""
    module_paths: int = 10
    """With the evidence head, how many of those the knowledge module attends to."""
    answers: int = 3129
    """The most to keep from the training split."""
    heads: int = 8
    dropout: float = 0.0
    answer_head: Literal["classifier", "evidence"] = "classifier"
    text_model: Literal["small", "large"] = "small"
    merge_spellings: bool = False
    """Learns "a dog" and "dog." as "dog", and answers in the spelling that earned most."""
    reader_share: float = 0.6
    """The weight of the evidence head's reader beside its scorer."""
    picture: bool = True
    """False blanks every picture."""
    attributes: Literal["captions", "labels"] = "captions"
    """Whether an object's attributes make a region of their own, or join its label."""
    generated: int = 0
    """With gold scene graphs, how many generated questions to pretrain on."""

    focal_context: bool = True
    identity: bool = True
    global_reduction: bool = True
    local_semantic: bool = True
    knowledge: bool = True
    router: Literal["learned", "none", "random"] = "learned"
    """With none, every gate is 1. Random gates are drawn again at each step."""
    gating: bool = True
    """False makes the couplings of [5] equal."""
    memory: bool = True
    """False leaves out [7] and [8]."""
    path_encoder: Literal["text", "graph"] = "text"

    # Where the paper is unclear, its text is followed unless another reading did clearly better on
    # held-out training questions.
    scaled_attention: bool = True
    """The paper's scores lack the root of the width. At its width, those learn more slowly."""
    scaled_agreement: bool = False
    """Divides by the width before the squashing of [6], which can saturate."""
    normalised_gates: bool = False
    """Multiplies the gates by 2 over the number of modules, so that activations cannot grow."""
    agreement_over: Literal["regions", "modules"] = "regions"
    """What the softmax of [5] runs over."""
    question_pooling: Literal["mean", "sum"] = "sum"
    """A mean after [1] divides the question by its length twice, and scores two points less."""
    question_residual: bool = False
    """A residual connection and a layer norm around the self-attention. Without them, the
    question's vector is far shorter than the picture's."""
    words_in_context: bool = False
    """Halves each word's vector and adds the whole question's. A GRU cannot learn from a few
    thousand questions what the text model knows."""
    answer_bias: bool = False
    """A bias in [16], which starts at each answer's frequency. Under the binary loss, the first
    epochs otherwise go on pushing all logits down."""
    start: Literal["random", "text", "matching"] = "random"
    """The first weights, which `initialisation` explains. `matching` needs regions with labels. It
    pays on GQA, and not on FVQA."""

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
    """The Neural State Machine's. The defaults are its supplement's."""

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
    """An embedding's length at the start. At 1, tags and instruction types are nearly flat."""
    frozen_concepts: bool = False
    start: Literal["random", "text"] = "random"
    """With `text`, the paper's classifier starts by preferring answers like the last nodes."""
    concepts: bool = True
    """False gives each node and edge one dense vector, in a space that words do not share."""
    relations: bool = True
    """False joins every node to every other, by one kind of edge."""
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
    """The paper's rises to its peak over four epochs, and drops to a quarter after 16."""
    loss: Literal["binary", "softmax"] = "binary"
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """Prediction is always in fp32."""
    calibrate: bool = False
    """Platt-scales the confidence on held-out images. SUPER trains a second model without a fifth
    of them, and the state machine holds out one in 15. From 100,000 questions on, both hold out one
    in 50, and train one model."""
    clipping: float = 0.0
    """The gradient's largest norm."""
    averaging: float = 0.0
    """The decay of the weights' running average, which is then what a run keeps."""
    patience: int = 0
    """Stops after so many epochs without a gain, and keeps the best."""
    unseen_concepts: str = ""
    """Separated by commas or bars. Questions or answers with one are left out of training, and only
    those are scored. A category of the scene ontology stands for its members."""
    unseen_forms: str = ""
    """The same for the wording of questions, in which * stands for any words."""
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
