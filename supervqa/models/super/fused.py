"""Two reductions over the modules' outputs, with gradients written by hand.

They do little arithmetic on much memory. Autograd would keep a product for each module and
iteration; these keep only their inputs, and reuse their buffers.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class _ProductEnergy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, memory_BND: Tensor, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(memory_BND, *inputs)
        scratch_BND = torch.empty_like(inputs[0])
        norms = [torch.mul(x, memory_BND, out=scratch_BND).norm(dim=-1) for x in inputs]
        return torch.stack(norms, 1).to(torch.promote_types(memory_BND.dtype, torch.float)).square()

    @staticmethod
    def backward(ctx: Any, grad_BMN: Tensor) -> tuple[Tensor, ...]:
        memory_BND, *inputs = ctx.saved_tensors
        squared_BND = memory_BND * memory_BND
        total_BND = torch.zeros_like(inputs[0])
        grads = []
        for x, grad_BN in zip(inputs, (2 * grad_BMN).to(memory_BND.dtype).unbind(1), strict=True):
            weighted_BND = x * grad_BN[..., None]
            total_BND.addcmul_(weighted_BND, x)
            grads.append(weighted_BND.mul_(squared_BND))
        return total_BND.mul_(memory_BND), *grads


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights_BMN: Tensor, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(weights_BMN, *inputs)
        total_BND = torch.zeros_like(inputs[0])
        for x, weight_BN in zip(inputs, weights_BMN.unbind(1), strict=True):
            total_BND.addcmul_(x, weight_BN[..., None])
        return total_BND

    @staticmethod
    def backward(ctx: Any, grad_BND: Tensor) -> tuple[Tensor, ...]:
        weights_BMN, *inputs = ctx.saved_tensors
        scratch_BND = torch.empty_like(inputs[0])
        dots = [torch.mul(x, grad_BND, out=scratch_BND).sum(-1) for x in inputs]
        return torch.stack(dots, 1), *(grad_BND * w[..., None] for w in weights_BMN.unbind(1))


def product_energy(memory_BND: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """[B, M, N]: the squared length of each region of `inputs[m] * memory`."""
    energy_BMN: Tensor = _ProductEnergy.apply(memory_BND, *inputs)
    return energy_BMN


def weighted_sum(weights_BMN: Tensor, inputs: Sequence[Tensor]) -> Tensor:
    """[B, N, D]: the sum over m of `weights[:, m, :, None] * inputs[m]`."""
    total_BND: Tensor = _WeightedSum.apply(weights_BMN.to(inputs[0].dtype), *inputs)
    return total_BND
