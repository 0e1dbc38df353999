"""The concept vocabulary, which the graph and the question share. C concepts, Y properties."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervqa.config import NsmConfig, Shapes
from supervqa.data.examples import Examples
from supervqa.data.scene_graphs import SceneBatch


def expected(terms_IK: Tensor, shares_IK: Tensor, table_UD: Tensor) -> Tensor:
    """[I, D]: each item's terms, weighted by their shares."""
    return F.embedding_bag(
        terms_IK, table_UD.float(), per_sample_weights=shares_IK.float(), mode="sum"
    )


class Concepts(nn.Module):
    """An embedding is a text vector at the model's width, and what training has added to it.

    So a concept that no training graph had keeps its text vector.
    """

    def __init__(self, config: NsmConfig, shapes: Shapes) -> None:
        super().__init__()
        width, text_width = config.width, shapes.text_width
        self.length, self.enabled = config.concept_length, config.concepts
        self.narrowed = nn.Linear(text_width, width, bias=False)
        (nn.init.eye_ if width == text_width else nn.init.orthogonal_)(self.narrowed.weight)
        self.length *= max(1, text_width / width) ** 0.5
        self.texts_CV = nn.Buffer(torch.zeros(shapes.concepts, text_width))
        self.property_texts_YV = nn.Buffer(torch.zeros(shapes.properties, text_width))
        self.changes_CD = nn.Parameter(torch.zeros(1 + shapes.concepts, width))
        self.property_changes_YD = nn.Parameter(torch.zeros(shapes.properties, width))
        self.no_concept_D = nn.Parameter(torch.randn(width) / width**0.5)
        self.tagging_DD = nn.Parameter(torch.eye(width))
        if not self.enabled:
            self.dense = nn.Linear(text_width, width, bias=False)
        for each in (self.narrowed.weight, self.changes_CD, self.property_changes_YD):
            each.requires_grad_(not config.frozen_concepts)

    @torch.no_grad()
    def remember(self, examples: Examples) -> None:
        graphs = examples.graphs
        assert graphs and graphs.term_concepts_M is not None
        known_M = graphs.term_concepts_M > 0
        texts_IV = examples.vectors_TE[graphs.term_texts_M[known_M]].float()
        self.texts_CV[graphs.term_concepts_M[known_M] - 1] = texts_IV
        self.property_texts_YV.copy_(examples.vectors_TE[graphs.property_texts_Y])
        # Names and relations have no word for their kind that means as much as their mean.
        for kind in (0, len(self.property_texts_YV) - 1):
            members_IV = texts_IV[graphs.term_properties_M[known_M] == kind]
            self.property_texts_YV[kind] = F.normalize(members_IV.sum(0), dim=0)

    def _embedded(self, texts_IV: Tensor) -> Tensor:
        embedded_ID: Tensor = self.length * self.narrowed(texts_IV)
        return embedded_ID

    def terms(self, scenes: SceneBatch) -> Tensor:
        if not self.enabled:
            dense_UD: Tensor = self.length * self.dense(scenes.terms_UV)
            return dense_UD
        changes_UD = self.changes_CD[scenes.concept_U] * (scenes.concept_U > 0)[:, None]
        return self._embedded(scenes.terms_UV) + changes_UD

    def properties(self) -> Tensor:
        return self._embedded(self.property_texts_YV) + self.property_changes_YD

    def words(self, scenes: SceneBatch) -> Tensor:
        """[B, L, D]: each word as the concepts that it means, or as itself if it means none."""
        words_WD = self._embedded(scenes.words_WV)
        if self.enabled:
            concepts_CD = self._embedded(self.texts_CV) + self.changes_CD[1:]
            matches_WC = (
                words_WD @ self.tagging_DD @ torch.cat([concepts_CD, self.no_concept_D[None]]).T
            )
            shares_WC = matches_WC.softmax(1)
            words_WD = shares_WC[:, -1:] * words_WD + shares_WC[:, :-1] @ concepts_CD
        return F.embedding(scenes.word_BL, words_WD)
