"""What ranking rewards, and the parts of a score that no question changes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kg.relations import RELATION_TYPES
from retrieval.encoders.text import Floats

Integers = NDArray[np.integer]


@dataclass(frozen=True, kw_only=True, slots=True)
class Weights:
    """Chosen on half of the fact queries of FVQA's fold 0 and 750 of OK-VQA's, all for training."""

    entity_similarity: float = 0.25
    entity_hub: float = 0.06
    entity_named: float = 0.06
    entity_doubtful: float = 0.15
    neighbour_named: float = 0.2
    log_weight: float = 0.01
    entity_is_head: float = 0.06
    relation_asked: float = 0.3
    own_fact: float = 0.2
    negation: float = 0.06
    link: float = 0.08
    link_similarity: float = 0.25
    link_hub: float = 0.005
    middle_hub: float = 0.01
    link_from_framing: float = 0.2
    repeated_fact: float = 0.4
    repeated_entity: float = 0.01


WEIGHTS = Weights()
_NEGATIVE = np.isin(RELATION_TYPES, ["antonym", "notcapableof", "notdesires", "hascontext"])
_DIRECTED = ~np.isin(RELATION_TYPES, ["antonym", "relatedto"])


def fact_priors(
    relations: Integers,
    weights: NDArray[np.float64],
    forward: NDArray[np.bool_],
    own_degrees: Integers,
    is_users: NDArray[np.bool_] | np.bool_,
) -> Floats:
    """For edges seen from an image entity."""
    priors: NDArray[np.float64] = (
        _edge_priors(relations, weights)
        + WEIGHTS.own_fact * is_users
        + WEIGHTS.entity_is_head * (forward & _DIRECTED[relations])
        - WEIGHTS.entity_hub * np.log(own_degrees)
    )
    return priors.astype(np.float32)


def link_priors(
    relations: Integers, weights: NDArray[np.float64], degrees: Integers, own_degrees: Integers
) -> Floats:
    """For edges from a question entity to a middle concept of one of `degrees`."""
    priors: NDArray[np.float64] = (
        _edge_priors(relations, weights)
        + WEIGHTS.link
        - WEIGHTS.link_hub * np.log(own_degrees)
        - WEIGHTS.middle_hub * np.log(degrees)
    )
    return priors.astype(np.float32)


def _edge_priors(relations: Integers, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    priors: NDArray[np.float64] = WEIGHTS.log_weight * np.log(weights.clip(0.1))
    priors -= WEIGHTS.negation * _NEGATIVE[relations]
    return priors
