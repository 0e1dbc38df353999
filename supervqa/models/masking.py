"""Reductions that ignore padding. A set with no real item reduces to zeros."""

import torch
from torch import Tensor


def masked_softmax(logits: Tensor, real: Tensor) -> Tensor:
    """Softmax over the last axis; `real` broadcasts against `logits`."""
    # A finite floor, because -inf would turn an empty row into NaNs.
    return logits.masked_fill(~real, torch.finfo(logits.dtype).min).softmax(-1) * real


def mean_weights(real_BN: Tensor, dtype: torch.dtype) -> Tensor:
    """[B, 1, N], to be multiplied with [B, N, D] for the mean of the real items."""
    return (real_BN.to(dtype) / real_BN.sum(-1, keepdim=True).clamp(min=1))[:, None]


def zero_padding(items_BND: Tensor, real_BN: Tensor) -> Tensor:
    return torch.where(real_BN[..., None], items_BND, 0)
