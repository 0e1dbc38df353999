"""`start=text`: first weights under which words, labels and paths speak for like answers.

The paper gives no initialisation. From a random one, a few thousand questions are too few to learn
that a picture with a dog speaks for "dog". D is the model's width, E that of a text vector, and I
the answers, or where questions offer choices, all texts.

No equation weights a region by its dot product with the question, so `start=matching` adds weights
under which the layer does. Modules 3 and 4 scale a region by sigmoid(-q), which lowers its mean by
that product. The update gate of [8] then opens where the mean is negative.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from supervqa.data.examples import Targets

MEMORY_GAIN, QUESTION_GAIN = 0.2, 0.6
GATE_BRAKE = 2
"""Modules 3 and 4 raise the regions' mean at each iteration. Gates that close as it rises keep the
activations from growing geometrically."""

_LEAST_SPREAD = 0.3


class _MatchingGains(NamedTuple):
    """For `start=matching`. Chosen on held-out training images of GQA, at width 128."""

    question: float = 3
    word: float = 10
    affinity: float = 3
    threshold: float = -2.6
    update: float = 80
    noise: float = 0.3
    absorb: float = 6
    from_memory: float = 2


MATCHING = _MatchingGains()


class TextSpace(NamedTuple):
    words_DE: Tensor
    """Keeps the angles between texts, as far as D allows."""
    things_DE: Tensor
    """The same, without the direction that all texts share."""
    answers_ID: Tensor


def text_space(texts_IE: Tensor, width: int) -> TextSpace:
    mean_E = texts_IE.mean(0)
    centred_IE, kept = texts_IE - mean_E, min(width - 1, len(mean_E))
    variances_E, axes_EE = torch.linalg.eigh(centred_IE.T @ centred_IE)
    # Away from the vector of ones, which the shifts of modules 3 and 4 lie along.
    random_DX = torch.cat([torch.ones(width, 1), torch.randn(width, kept)], 1)
    words_DE = torch.linalg.qr(random_DX).Q[:, 1:] @ axes_EE[:, len(mean_E) - kept :].T
    shared_E = F.normalize(mean_E, dim=0)
    things_DE = words_DE - torch.outer(words_DE @ shared_E, shared_E)
    # Half whitened, which sets similar answers apart.
    spreads_E = variances_E.clamp(min=1e-12).sqrt()
    gains_E = (spreads_E / spreads_E.mean()).clamp(min=_LEAST_SPREAD).rsqrt()
    whitened_IE = (centred_IE @ axes_EE * gains_E) @ axes_EE.T
    return TextSpace(words_DE, things_DE, F.normalize(whitened_IE @ words_DE.T, dim=1))


def prior_logits(targets: Targets) -> Tensor:
    """[A]: how much each answer earns in training, so that no update is spent on learning that."""
    slots_I, scores_I = targets.slot_QS.flatten(), targets.score_QS.flatten()
    totals_A = slots_I.bincount(scores_I, len(targets.answers_AE))[: len(targets.answers_AE)]
    return ((totals_A + 0.5) / len(targets.slot_QS)).clamp(max=0.5).logit()
