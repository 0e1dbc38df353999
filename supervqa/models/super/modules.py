"""The specialised modules [11 to 15]. The identity module needs no code.

The question and the paths do not change between iterations. So each module's `bind` does once
all the work that depends only on them, and returns the function of the regions that is left.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import SuperConfig
from supervqa.models.linear import Projection, linear
from supervqa.models.masking import masked_softmax
from supervqa.models.super.question import EncodedQuestion

BoundModule = Callable[[Tensor], Tensor]


def _square(config: SuperConfig) -> Projection:
    return Projection(config.width, config.width)


class Affinity(nn.Module):
    """The two projections of an attention score, (X W_query)(Y W_key)^T."""

    def __init__(self, config: SuperConfig) -> None:
        super().__init__()
        self.query, self.key = _square(config), _square(config)
        self.scale = config.width**-0.5 if config.scaled_attention else 1.0

    def folded(self) -> Tensor:
        """W such that the score is linear(X, W) Y^T."""
        return self.key.weight.T @ self.query.weight * self.scale

    def attention_to(self, items_BKD: Tensor, real_BK: Tensor) -> BoundModule:
        keys_BDK = (self.key(items_BKD) @ self.query.weight * self.scale).mT
        return lambda x_BND: masked_softmax(x_BND @ keys_BDK, real_BK[:, None])


class FocalContext(nn.Module):
    def __init__(self, config: SuperConfig) -> None:
        super().__init__()
        self.affinity = Affinity(config)
        self.importance = nn.Linear(config.regions, config.regions, bias=False)

    def bind(self, real_BN: Tensor) -> BoundModule:
        folded_DD = self.affinity.folded()
        count = real_BN.shape[1]
        importance_NN = self.importance.weight[:count, :count]
        real_BNN = real_BN[:, None] & real_BN[..., None]

        def module(x_BND: Tensor) -> Tensor:
            affinity_BNN = linear(x_BND, folded_DD) @ x_BND.mT
            gate_BN = F.linear((affinity_BNN * real_BNN).sum(1), importance_NN).sigmoid()
            return (masked_softmax(affinity_BNN, real_BN[:, None]) * gate_BN[:, None]) @ x_BND

        return module


class Modulation(nn.Module):
    """The scale and shift that modules 3 and 4 apply to normalised regions."""

    def __init__(self, config: SuperConfig) -> None:
        super().__init__()
        self.scale = nn.Linear(config.width, config.width)
        self.shift = nn.Linear(config.width, config.width)


def _modulated(x_BND: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return torch.addcmul(shift, scale, F.layer_norm(x_BND, x_BND.shape[-1:]).to(scale.dtype))


class GlobalReduction(Modulation):
    def bind(self, question: EncodedQuestion) -> BoundModule:
        scale_B1D = self.scale(question.pooled_B1D).sigmoid()
        shift_B1D = self.shift(question.pooled_B1D).sigmoid()
        return lambda x_BND: _modulated(x_BND, scale_B1D, shift_B1D)


class LocalSemantic(Modulation):
    def __init__(self, config: SuperConfig) -> None:
        super().__init__(config)
        self.affinity = Affinity(config)

    def bind(self, question: EncodedQuestion) -> BoundModule:
        attend = self.affinity.attention_to(question.words_BLD, question.real_BL)
        # Attention weights sum to one, so the projections and their biases can come first.
        scales_BLD, shifts_BLD = self.scale(question.words_BLD), self.shift(question.words_BLD)

        def module(x_BND: Tensor) -> Tensor:
            weights_BNL = attend(x_BND)
            scale_BND = (weights_BNL @ scales_BLD).sigmoid_()
            return _modulated(x_BND, scale_BND, (weights_BNL @ shifts_BLD).sigmoid_())

        return module


class KnowledgeModule(nn.Module):
    def __init__(self, config: SuperConfig) -> None:
        super().__init__()
        self.affinity = Affinity(config)
        self.gate_region, self.gate_path = _square(config), _square(config)

    def bind(self, paths_BKD: Tensor, real_BK: Tensor) -> BoundModule:
        attend = self.affinity.attention_to(paths_BKD, real_BK)
        gates_BKD = -self.gate_path(paths_BKD)

        def module(x_BND: Tensor) -> Tensor:
            weights_BNK = attend(x_BND)
            gate_BND = (weights_BNK @ gates_BKD).add_(self.gate_region(x_BND)).sigmoid_()
            return torch.lerp(x_BND, weights_BNK @ paths_BKD, gate_BND)

        return module
