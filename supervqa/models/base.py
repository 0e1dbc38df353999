"""What training and prediction ask of any model."""

from typing import ClassVar, NamedTuple

from torch import Tensor, nn

from supervqa.config import Shapes
from supervqa.data.batch import Batch
from supervqa.data.examples import Examples, Targets
from supervqa.errors import SuperVqaError

NEVER = -1e4
"""The logit of a place that no answer has."""


class Scores(NamedTuple):
    logits_BL: Tensor
    experts: tuple[Tensor, ...]
    """The logits that training holds to the targets, each by itself."""
    support_BP2: Tensor | None = None
    """What each path adds to its middle concept and to its image entity."""
    gates_BTMM: Tensor | None = None
    words_BNL: Tensor | None = None
    visits_BNS: Tensor | None = None
    """For each step of a state machine: the words that it read, and where it then was."""


class Model(nn.Module):
    KIND: ClassVar[str]
    HAS_STATIC_STEP: ClassVar[bool] = False
    """Whether every training step launches the same kernels, so that a GPU can replay them."""
    HAS_STATIC_GRAPH: ClassVar[bool] = True
    """Whether every step uses the same weights, and leaves the buffers as they are."""

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self._shapes = shapes
        self.routed_modules: tuple[str, ...] = ()
        """The modules that its gates are between."""
        self.has_router = False

    @property
    def shapes(self) -> Shapes:
        return self._shapes

    def remember(self, examples: Examples, targets: Targets) -> None:
        """Take what the model keeps of its training data, besides weights."""

    def answer_vectors(self) -> Tensor | None:
        """The text vectors of the training answers, if it keeps them."""
        return None

    def transferable(self) -> dict[str, Tensor]:
        """The tensors that fine-tuning takes over from a trained model."""
        return dict(self.named_parameters())

    def inherit(self, parent: "Model", slots_A: Tensor) -> None:
        """Add what `parent` keeps of its training data. Its answers are now at `slots_A`."""

    def parameter_groups(self) -> dict[float, list[nn.Parameter]]:
        """By the factor on their learning rate."""
        return {1: list(self.parameters())}

    def compile_core(self) -> None:
        """Compile the part that launches most of a step's kernels."""
        raise SuperVqaError(f"{self.KIND}'s batches all differ in shape. Leave out --compile.")

    def scores(self, batch: Batch) -> Scores:
        raise NotImplementedError

    def forward(self, batch: Batch) -> Tensor:
        """A logit for each of the A answers and any candidates, or for each choice."""
        return self.scores(batch).logits_BL
