"""A training step as CUDA graphs: its many small kernels take longer to launch than to run."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from supervqa.train.loader import TrainingBatch

Loss = Callable[[TrainingBatch], Tensor]


class _LossOfTensors(nn.Module):
    """What can be captured: a module that owns the weights, and takes nothing but tensors."""

    def __init__(self, model: nn.Module, loss: Loss, layout: TrainingBatch, in_bf16: bool) -> None:
        super().__init__()
        self.model, self._loss, self._layout, self._in_bf16 = model, loss, layout, in_bf16

    def forward(self, *tensors: Tensor) -> Tensor:
        given = iter(tensors)
        with torch.autocast("cuda", torch.bfloat16, enabled=self._in_bf16):
            return self._loss(tree_map_only(Tensor, lambda _: next(given), self._layout))


def captured(model: nn.Module, loss: Loss, sample: TrainingBatch, in_bf16: bool) -> Loss:
    """`loss` and its gradient, for steps of the sample's shape. The weights must stay in place."""
    sample = tree_map_only(Tensor, torch.clone, sample)
    with torch.cuda.device(sample.weights_B.device):
        replay = torch.cuda.make_graphed_callables(
            _LossOfTensors(model, loss, sample, in_bf16), _tensors(sample), allow_unused_input=True
        )
    assert isinstance(replay, nn.Module)
    return lambda step: replay(*_tensors(step))


def _tensors(step: TrainingBatch) -> tuple[Tensor, ...]:
    return tuple(each for each in tree_leaves(step) if isinstance(each, Tensor))
