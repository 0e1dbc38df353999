"""The model that some settings describe."""

import torch

from supervqa.config import Config, Shapes, SuperConfig
from supervqa.data.examples import Examples, Targets
from supervqa.models.base import Model
from supervqa.models.own import OwnModel, OwnModule
from supervqa.models.super.neighbours import MAX_NEIGHBOURS
from supervqa.models.super.network import Super


def built(config: Config, shapes: Shapes, own: OwnModule | None = None) -> Model:
    if own:
        return OwnModel(own, shapes)
    if isinstance(config.model, SuperConfig):
        return Super(config.model, shapes)
    # PyTorch Geometric takes seconds to import.
    from supervqa.models.nsm.grounded import GroundedNsm
    from supervqa.models.nsm.paper import PaperNsm

    design = PaperNsm if config.model.design == "paper" else GroundedNsm
    return design(config.model, shapes)


def untrained(
    config: Config, examples: Examples, targets: Targets, own: OwnModule | None = None
) -> Model:
    torch.manual_seed(hash((config.training.seed,)))
    model = built(config, shapes_of(examples, targets), own)
    model.remember(examples, targets)
    return model


def shapes_of(examples: Examples, targets: Targets) -> Shapes:
    batch = examples.batch(torch.zeros(1, dtype=torch.long))
    evidence, text_width = batch.evidence, batch.question_BE.shape[-1]
    return Shapes(
        text_width=text_width,
        region_width=batch.regions_BNF.shape[-1],
        labelled_regions=examples.labels_RN is not None,
        path_width=batch.paths_BKE.shape[-1],
        answers=len(targets.answers_AE),
        choices=0 if batch.choices_BHE is None else batch.choices_BHE.shape[1],
        frequent_answers=targets.frequent_answers,
        candidate_features=evidence.candidate_features_BCX.shape[-1] if evidence else 0,
        path_features=evidence.path_features_BPY.shape[-1] if evidence else 0,
        neighbours=min(len(examples), MAX_NEIGHBOURS) if evidence else 0,
        answers_each=targets.slot_QS.shape[1] if evidence else 0,
        concepts=targets.concepts,
        properties=len(examples.graphs.property_texts_Y) if examples.graphs else 0,
    )
