"""From a model's probabilities to the score that an answer can be expected to earn."""

from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

_EPSILON = 1e-6


class Calibration(NamedTuple):
    """Platt scaling. The defaults leave a probability as it is."""

    slope: float = 1.0
    offset: float = 0.0

    @classmethod
    def fitted(cls, probabilities_Q: Tensor, scores_Q: Tensor) -> Self:
        """On questions that the model was not trained on."""
        odds_Q = probabilities_Q.logit(_EPSILON)
        change_2 = torch.zeros(2, requires_grad=True)
        optimizer = torch.optim.LBFGS([change_2], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            logits_Q = change_2[0].exp() * odds_Q + change_2[1]
            misfit = F.binary_cross_entropy_with_logits(logits_Q, scores_Q, reduction="sum")
            # The prior keeps a handful of questions from deciding much.
            total = misfit + change_2.square().sum()
            total.backward()
            return total

        optimizer.step(loss)
        return cls(change_2[0].exp().item(), change_2[1].item())

    def __call__(self, probabilities: Tensor) -> Tensor:
        return (self.slope * probabilities.logit(_EPSILON) + self.offset).sigmoid()
