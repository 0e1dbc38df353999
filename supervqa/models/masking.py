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


def real_products(items_BIE: Tensor, real_BI: Tensor, others_AE: Tensor) -> Tensor:
    """[B, I, A], with zeros for padding. A CPU skips that, and cuts I to the last real item."""
    if items_BIE.device.type != "cpu":
        return zero_padding(items_BIE, real_BI) @ others_AE.T
    rows_X, places_X = real_BI.nonzero().T
    products_XA = items_BIE[rows_X, places_X] @ others_AE.T
    shape = len(real_BI), 1 + max(places_X.tolist(), default=0), len(others_AE)
    return products_XA.new_zeros(shape).index_put_((rows_X, places_X), products_XA)
