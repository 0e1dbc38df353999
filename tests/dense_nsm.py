"""The Neural State Machine's equations with a vector for each property and each pair of nodes.

It is the tests' oracle and the speed baseline, and uses the weights of a `PaperNsm`.
"""

import torch
from torch.nn import functional as F


def dense_graphs(scenes, count, terms):
    """States [B, S, L + 1, d], edges [B, S, S, d] from row to column, and the real nodes."""
    sizes = scenes.graph_S.bincount(minlength=count)
    place = torch.arange(len(scenes.graph_S)) - (sizes.cumsum(0) - sizes)[scenes.graph_S]
    most, width = scenes.most_nodes, terms.shape[1]
    states = terms.new_zeros(count, most, len(scenes.terms_by_property) - 1, width).index_put(
        (scenes.graph_S[:, None], place[:, None], scenes.property_U[scenes.terms_SP]),
        scenes.shares_SP[..., None] * terms[scenes.terms_SP],
        accumulate=True,
    )
    kinds = (scenes.shares_JK[..., None] * terms[scenes.terms_JK]).sum(1)
    source, target = scenes.ends_2E
    edges = terms.new_zeros(count, most, most, width).index_put(
        (scenes.graph_S[source], place[source], place[target]),
        kinds[scenes.kind_E],
        accumulate=True,
    )
    return states, edges, torch.arange(most) < sizes[:, None]


def dense_logits(model, batch):
    """The logits, and the distribution after each step."""
    scenes, real_words, concepts = batch.scenes, batch.real_words_BL, model.concepts
    count, steps = len(real_words), model.config.steps

    def embedded(texts):
        return concepts.length * texts @ concepts.narrowed.weight.T

    vocabulary = embedded(concepts.texts_CV) + concepts.changes_CD[1:]
    words = embedded(scenes.words_WV[scenes.word_BL])
    tags = words @ concepts.tagging_DD @ torch.cat([vocabulary, concepts.no_concept_D[None]]).T
    tags = tags.softmax(-1)
    words = tags[..., -1:] * words + tags[..., :-1] @ vocabulary
    question = model.encoder(words)[0][torch.arange(count), real_words.sum(1) - 1]
    attention = (model.decoder(question) @ words.mT).masked_fill(~real_words[:, None], -torch.inf)
    instructions = attention.softmax(-1) @ words
    types = (instructions @ concepts.properties().T).softmax(-1)

    states, edges, real = dense_graphs(scenes, count, concepts.terms(scenes))
    maps = torch.stack(list(model.maps))
    mapped_states, mapped_edges = (
        torch.einsum("bsjd,jed->bsje", states, maps[:-1]),
        edges @ maps[-1].T,
    )

    def over_nodes(scores):
        return scores.masked_fill(~real, -torch.inf).softmax(-1)

    p, visits = real / real.sum(1, keepdim=True), []
    for r, kind in zip(instructions.unbind(1)[:steps], types.unbind(1), strict=False):
        by_state = F.elu(r[:, None] * torch.einsum("bj,bsjd->bsd", kind[:, :-1], mapped_states))
        by_edge = F.elu(r[:, None, None] * mapped_edges)
        followed = over_nodes(torch.einsum("bu,busd->bsd", p, by_edge) @ model.edge_weight_D)
        p = kind[:, -1:] * followed + (1 - kind[:, -1:]) * over_nodes(
            by_state @ model.state_weight_D
        )
        visits.append(p)
    found = torch.einsum("bs,bj,bsjd->bd", p, types[:, steps, :-1], states)
    return model.classify(F.elu(model.hidden(torch.cat([question, found], 1)))), visits
