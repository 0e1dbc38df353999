"""Scene graphs as sparse tables, and a batch of them as one graph, in PyTorch Geometric's manner.

A term is a text with its property: "orange" is one as an object, and another as a colour.
M terms, R pictures, S nodes with up to P terms, E edges with up to K, Y properties.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class SceneBatch(NamedTuple):
    """The batch's U terms, W distinct words, and J kinds of edge. V is the text vector's width.

    Terms are sorted by property. Padding has a share of 0.
    """

    terms_UV: Tensor
    property_U: Tensor
    terms_by_property: list[int]
    concept_U: Tensor
    """The term's number among the concepts of the training graphs, from 1, or else 0."""
    answer_U: Tensor
    """Its place among the answers, or else -1."""
    words_WV: Tensor
    word_BL: Tensor
    graph_S: Tensor
    boxes_S4: Tensor
    terms_SP: Tensor
    shares_SP: Tensor
    ends_2E: Tensor
    kind_E: Tensor
    """The edges of a graph that have the same relation are of one kind, and are scored once."""
    graph_J: Tensor
    terms_JK: Tensor
    shares_JK: Tensor
    most_nodes: int


@dataclass(frozen=True, kw_only=True)
class SceneGraphTables:
    """Property 0 is an object's name, and the last is the relation. Every graph has a node."""

    property_texts_Y: Tensor
    term_texts_M: Tensor
    term_properties_M: Tensor
    node_starts_R1: Tensor
    boxes_S4: Tensor
    """In shares of the picture's sides, or zeros."""
    node_terms_SP: Tensor
    node_shares_SP: Tensor
    edge_starts_R1: Tensor
    ends_E2: Tensor
    """Numbered within the graph."""
    edge_terms_EK: Tensor
    edge_shares_EK: Tensor
    term_concepts_M: Tensor | None = None
    term_answers_M: Tensor | None = None
    """These two are set by `Vocabulary.placed`."""

    def terms_in(self, pictures: Tensor) -> Tensor:
        nodes, edges = (_spans(s, pictures)[0] for s in (self.node_starts_R1, self.edge_starts_R1))
        of_nodes = self.node_terms_SP[nodes][self.node_shares_SP[nodes] > 0]
        of_edges = self.edge_terms_EK[edges][self.edge_shares_EK[edges] > 0]
        terms: Tensor = torch.cat([of_nodes, of_edges]).unique()
        return terms

    def scenes(self, pictures_B: Tensor, words_BL: Tensor, vectors_TV: Tensor) -> SceneBatch:
        assert self.term_concepts_M is not None and self.term_answers_M is not None
        nodes_S, graph_S, sizes_B = _spans(self.node_starts_R1, pictures_B)
        edges_E, graph_E, _ = _spans(self.edge_starts_R1, pictures_B)
        shares_SP = self.node_shares_SP[nodes_S].float()
        shares_SP = shares_SP[:, : max(1, int(shares_SP.count_nonzero(1).max()))]
        terms_SP = self.node_terms_SP[nodes_S, : shares_SP.shape[1]].long()
        terms_EK, shares_EK = self.edge_terms_EK[edges_E].long(), self.edge_shares_EK[edges_E]

        numbers_E, M = torch.arange(len(edges_E)), len(self.term_texts_M)
        keys_E = torch.where(shares_EK[:, 0] == 1, graph_E * M + terms_EK[:, 0], -1 - numbers_E)
        keys_J, kind_E = keys_E.unique(return_inverse=True)
        first_J = torch.zeros_like(keys_J).scatter_(0, kind_E, numbers_E)
        terms_JK = terms_EK[first_J]

        used_I = torch.cat([terms_SP.flatten(), terms_JK.flatten()])
        ranked_U, place_I = (self.term_properties_M[used_I] * M + used_I).unique(
            return_inverse=True
        )
        terms_U, property_U = ranked_U % M, ranked_U // M
        words_W, word_BL = words_BL.unique(return_inverse=True)
        return SceneBatch(
            terms_UV=vectors_TV[self.term_texts_M[terms_U]].float(),
            property_U=property_U,
            terms_by_property=property_U.bincount(minlength=len(self.property_texts_Y)).tolist(),
            concept_U=self.term_concepts_M[terms_U],
            answer_U=self.term_answers_M[terms_U],
            words_WV=vectors_TV[words_W].float(),
            word_BL=word_BL,
            graph_S=graph_S,
            boxes_S4=self.boxes_S4[nodes_S].float(),
            terms_SP=place_I[: terms_SP.numel()].view_as(terms_SP),
            shares_SP=shares_SP,
            ends_2E=self.ends_E2[edges_E].T + (sizes_B.cumsum(0) - sizes_B)[graph_E],
            kind_E=kind_E,
            graph_J=graph_E[first_J],
            terms_JK=place_I[terms_SP.numel() :].view_as(terms_JK),
            shares_JK=shares_EK[first_J].float(),
            most_nodes=int(sizes_B.max()),
        )


def _spans(starts_R1: Tensor, pictures_B: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The rows of those pictures, whose each row is, and how many each picture has."""
    sizes_B = starts_R1[pictures_B + 1] - starts_R1[pictures_B]
    owners = torch.repeat_interleave(sizes_B)
    shifts_B = starts_R1[pictures_B] - (sizes_B.cumsum(0) - sizes_B)
    return torch.arange(len(owners)) + shifts_B[owners], owners, sizes_B
