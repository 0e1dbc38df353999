"""Generated graphs with questions of zero to three hops. They need only the model's libraries."""

import random

import torch
from torch.nn import functional as F

from supervqa.data.examples import Examples
from supervqa.data.scene_graphs import SceneGraphTables
from supervqa.data.vocabulary import Spelling, Vocabulary
from supervqa.metrics import EXACT_RULE

NAMES = "cat dog cup bed car bus hat box".split()
COLOURS = "red blue green black white pink".split()
RELATIONS = ["on", "under", "near"]
PROPERTIES = ["object", "color", "relation"]
TEXTS = ["", *NAMES, *COLOURS, *RELATIONS, "what", "color", "is", "the", "thing"]
TERMS = 1 + len(NAMES) + len(COLOURS) + len(RELATIONS)


def toy_graph(chance, size):
    """Each node has its own name and colour, and is reached by one edge of each relation."""
    nodes = list(zip(chance.sample(NAMES, size), chance.sample(COLOURS, size), strict=True))
    ring = chance.sample(range(size), size)
    shifts = dict(zip(RELATIONS, chance.sample(range(1, size), 3), strict=True))
    edges = {
        (ring[n], name): ring[(n + by) % size] for n in range(size) for name, by in shifts.items()
    }
    return nodes, edges


def toy_data(count, seed, most_hops=3, width=64):
    """The vocabulary, the examples, the targets, and each question's hops and last node."""
    chance, row = random.Random(seed), TEXTS.index
    nodes, edges, sizes, words, answers, hops, ends = [], [], [], [], [], [], []
    for _ in range(count):
        own, links = toy_graph(chance, chance.randint(4, 6))
        here = chance.randrange(len(own))
        phrase = ["the", own[here][0]]
        hops.append(chance.randint(0, most_hops))
        for relation in chance.choices(RELATIONS, k=hops[-1]):
            phrase, here = ["the", "thing", relation, *phrase], links[here, relation]
        words.append(torch.tensor(list(map(row, ["what", "color", "is", *phrase]))))
        nodes += [[row(name), row(colour)] for name, colour in own]
        edges += [[source, target, row(name)] for (source, name), target in links.items()]
        sizes.append(len(own))
        answers.append([Spelling(own[here][1], own[here][1])])
        ends.append(here)
    vectors = F.normalize(
        torch.randn(len(TEXTS), width, generator=torch.Generator().manual_seed(0))
    )
    vectors[0] = 0
    starts, edges = F.pad(torch.tensor(sizes).cumsum(0), (1, 0)), torch.tensor(edges)
    graphs = SceneGraphTables(
        property_texts_Y=torch.tensor([0, row("color"), 0]),
        term_texts_M=torch.arange(TERMS),
        term_properties_M=torch.tensor([0] * (1 + len(NAMES)) + [1] * len(COLOURS) + [2] * 3),
        node_starts_R1=starts,
        boxes_S4=torch.zeros(len(nodes), 4),
        node_terms_SP=torch.tensor(nodes),
        node_shares_SP=torch.ones(len(nodes), 2),
        edge_starts_R1=3 * starts,
        ends_E2=edges[:, :2],
        edge_terms_EK=edges[:, 2:],
        edge_shares_EK=torch.ones(len(edges), 1),
    )
    examples = Examples(
        texts=TEXTS,
        feature_names={"property": PROPERTIES},
        vectors_TE=vectors.half(),
        path_vectors_VW=torch.zeros(1, 0),
        graphs=graphs,
        picture_Q=torch.arange(count),
        question_Q=torch.zeros(count, dtype=torch.long),
        words_QL=torch.nn.utils.rnn.pad_sequence(words, batch_first=True),
        paths_QK=torch.zeros(count, 0, dtype=torch.long),
    )
    concepts = [(TEXTS[n], PROPERTIES[graphs.term_properties_M[n]]) for n in range(1, TERMS)]
    vocabulary = Vocabulary([Spelling(c, c) for c in COLOURS], 6, {}, EXACT_RULE, concepts=concepts)
    examples = vocabulary.placed(examples)
    targets = vocabulary.targets(answers, examples, lambda texts: vectors[list(map(row, texts))])
    return vocabulary, examples, targets, torch.tensor(hops), torch.tensor(ends)
