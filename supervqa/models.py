"""The model that some settings describe."""

import torch

from supervqa.examples import Examples, Targets
from supervqa.network import Network
from supervqa.own import Own, OwnModule
from supervqa.settings import ModelSettings, Settings, Shapes
from supervqa.super.network import Super
from supervqa.super.precedents import MAX_PRECEDENTS


def built(settings: Settings, shapes: Shapes, own: OwnModule | None = None) -> Network:
    if own:
        return Own(own, shapes)
    if isinstance(settings.model, ModelSettings):
        return Super(settings.model, shapes)
    # PyTorch Geometric takes seconds to import.
    from supervqa.nsm.grounded import GroundedMachine
    from supervqa.nsm.paper import PaperMachine

    design = PaperMachine if settings.model.design == "paper" else GroundedMachine
    return design(settings.model, shapes)


def untrained(
    settings: Settings, examples: Examples, targets: Targets, own: OwnModule | None = None
) -> Network:
    torch.manual_seed(hash((settings.training.seed,)))
    model = built(settings, shapes_of(examples, targets), own)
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
        candidate_clues=evidence.candidate_clues_BCX.shape[-1] if evidence else 0,
        path_clues=evidence.path_clues_BPY.shape[-1] if evidence else 0,
        precedents=min(len(examples), MAX_PRECEDENTS) if evidence else 0,
        answers_each=targets.slot_QS.shape[1] if evidence else 0,
        concepts=targets.concepts,
        properties=len(examples.graphs.property_texts_Y) if examples.graphs else 0,
    )
