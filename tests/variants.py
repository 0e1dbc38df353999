"""Every model, head and ablation, on tiny data. They need only the model's libraries."""

from dataclasses import replace
from itertools import product

import torch

from supervqa.models.factory import untrained
from supervqa.presets import ABLATIONS, NSM_ABLATIONS, NSM_PRESETS, PRESETS
from tests.tiny_data import SMALL, tiny_data, with_features
from tests.toy_graphs import toy_data


class Pooled(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.answer = torch.nn.Linear(shapes.region_width, shapes.answers)

    def forward(self, batch):
        return self.answer(batch.regions_BNF.mean(1))


OTHER_READINGS = (
    *("scaled_attention=false", "scaled_agreement=true", "normalised_gates=true"),
    *("agreement_over=modules", "question_pooling=mean", "reader_share=0"),
)
MODELS = [
    *product(PRESETS, ["labels", "features", "pixels", "choices"]),
    *product(NSM_PRESETS, ["graphs"]),
    ("paper", "own"),
]
VARIANTS = [
    *((preset, kind, "seed=0") for preset, kind in MODELS),
    *product(PRESETS, ["labels"], [*ABLATIONS.values(), *OTHER_READINGS]),
    *product(NSM_PRESETS, ["graphs"], NSM_ABLATIONS.values()),
]


def variant_of(preset, kind, change, folder, small=True):
    """A model with its training settings and its data. `change` has settings, with commas."""
    if kind == "graphs":
        settings = NSM_PRESETS[preset].changed(["width=16", "steps=2"] * small + change.split(","))
        _, examples, targets, *_ = toy_data(40, seed=0)
    else:
        settings = PRESETS[preset].changed(SMALL * small + change.split(","))
        examples, targets = tiny_data()
        if not settings.model.paths:
            examples = replace(examples, paths_QK=examples.paths_QK[:, :0])
    if kind == "features":
        examples = with_features(examples, folder)
    elif kind == "pixels":
        looks = {
            "picture_vectors_RV": torch.rand(2, 6).half(),
            "answer_vectors_AV": torch.rand(4, 6),
        }
        examples = replace(examples, **looks, candidate_similarity_QC=torch.rand(81, 2).half())
    elif kind == "choices":
        choices = {"choices_QH": torch.arange(1, 5).expand(81, 4), "candidates_QC": None}
        examples = replace(examples, **choices, choice_similarity_QH=torch.rand(81, 4).half())
    model = untrained(settings, examples, targets, Pooled if kind == "own" else None)
    return model, settings.training, (examples, targets)
