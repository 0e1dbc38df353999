"""The scene parser of a workspace, learnt from the gold graphs of training pictures."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ingest.detections import SceneGraph
from kg.errors import KgvqaError
from kgvqa.console import progress, say
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.ingestion import require_dataset
from kgvqa.datasets.tasks import TASKS
from kgvqa.scenes import parser
from kgvqa.scenes.ontology import LEFT, RIGHT
from kgvqa.workspace import caches
from kgvqa.workspace.layout import Workspace
from retrieval.cache import chunks, digest
from retrieval.encoders.text import TextEncoder
from supervqa.data.artifacts import SCENE_PARSER
from supervqa.models.nsm import relations
from supervqa.models.nsm.geometric import Batch, Data

# The sizes of the paper's vocabulary.
_NAMES, _ATTRIBUTES, _RELATIONS = 785, 303, 170


def parser_weights(workspace: Workspace, dataset: Dataset, text: TextEncoder) -> bytes | None:
    """From the data set's own gold graphs, or else GQA's. None if its pictures have no boxes."""
    if not dataset.graphs:
        if not any(picture.detections.boxes for picture in dataset.pictures.values()):
            return None
        say("The relations between boxes are learnt from GQA's scene graphs.")
        dataset = require_dataset(workspace, TASKS["gqa"])
    gold = [dataset.graphs[name] for name in sorted(dataset.graphs)]
    training, scoring = ([g.graph for g in gold if g.is_training == side] for side in (True, False))
    if not training:
        raise KgvqaError(
            "gqa has no training scene graphs to learn relations from. "
            "Run `kgvqa ingest dataset gqa` with train_sceneGraphs.json."
        )
    folder = caches.made_once(
        caches.entry(workspace.cache, "parsers", digest(parser.VERSION, text.identity, gold)),
        lambda folder: (folder / SCENE_PARSER).write_bytes(_learnt(training, scoring, text)),
    )
    return (folder / SCENE_PARSER).read_bytes()


def _commonest(texts: Counter[str], count: int) -> dict[str, int]:
    return {text: number for number, (text, _) in enumerate(texts.most_common(count))}


def _learnt(training: Sequence[str], scoring: Sequence[str], text: TextEncoder) -> bytes:
    names, attributes, kinds = Counter[str](), Counter[str](), Counter[str]()
    described = Counter[tuple[str, str]]()
    for graph in map(SceneGraph.model_validate_json, training):
        names.update(each.label for each in graph.objects if each.box)
        described.update((each.label, a) for each in graph.objects for a in set(each.attributes))
        kinds.update(name for _, name, _ in graph.relations)
    for (_, attribute), count in described.items():
        attributes[attribute] += count
    known_names, known_attributes = _commonest(names, _NAMES), _commonest(attributes, _ATTRIBUTES)
    counts_OA = torch.zeros(len(known_names), len(known_attributes))
    for (name, attribute), count in described.items():
        if name in known_names and attribute in known_attributes:
            counts_OA[known_names[name], known_attributes[attribute]] = count

    known_kinds, rows = _commonest(kinds, _RELATIONS), dict[str, int]()
    learnt_from, scored = (_tensors(each, rows, known_kinds) for each in (training, scoring))
    if not learnt_from or not known_kinds:
        raise KgvqaError("No training scene graph has a relation. Use GQA's official graphs.")
    for graph in learnt_from:
        is_known_E = graph.relations >= 0
        graph.true_index, graph.relations = (
            graph.true_index[:, is_known_E],
            graph.relations[is_known_E],
        )
    names_TV = torch.from_numpy(text.encode(list(rows)))
    with progress("Learning relations (once)", relations.steps_for(len(learnt_from))) as advance:
        network = relations.trained(learnt_from, names_TV, len(known_kinds), advance)
    sideways = [known_kinds[name] for name in (LEFT, RIGHT) if name in known_kinds]
    about = {
        "names": list(known_names),
        "counts": [names[name] for name in known_names],
        "attributes": list(known_attributes),
        "relations": list(known_kinds),
        "report": _report(network, names_TV, learnt_from, scored, sideways) if scored else None,
    }
    return parser.packed(network, counts_OA, about)


def _tensors(graphs: Iterable[str], rows: dict[str, int], kinds: dict[str, int]) -> list[Data]:
    """Of the graphs that have a relation. Each name is given a number in `rows`."""
    tensors = []
    for graph in map(SceneGraph.model_validate_json, graphs):
        if graph.relations:
            # What has no box comes last, and has no relation.
            boxed = [each for each in graph.objects if each.box]
            links_E3 = torch.tensor([(a, b, kinds.get(name, -1)) for a, name, b in graph.relations])
            tensors.append(
                relations.graph_of(
                    torch.tensor([rows.setdefault(each.label, len(rows)) for each in boxed]),
                    torch.tensor(list(map(graph.shares, graph.boxes))),
                    true_index=links_E3[:, :2].T,
                    relations=links_E3[:, 2],
                )
            )
    return tensors


@torch.inference_mode()
def _report(
    network: relations.RelationNetwork,
    names_TV: Tensor,
    learnt_from: Sequence[Data],
    scored: Sequence[Data],
    sideways: list[int],
) -> dict[str, Any]:
    """For each related pair: whether the first guess is one of its relations.

    Without left and right, those are neither asked about nor guessed.
    """
    usual: dict[tuple[int, ...], Counter[int]] = defaultdict(Counter)
    for graph in learnt_from:
        for pair, kind in zip(
            graph.names[graph.true_index].T.tolist(), graph.relations.tolist(), strict=True
        ):
            usual[tuple(pair)][kind] += 1
            usual[()][kind] += 1
    report: dict[str, Any] = {}
    for title, banned in (("all", []), ("without_left_and_right", sideways)):
        guesses = {
            pair: next((kind for kind, _ in counts.most_common() if kind not in banned), None)
            for pair, counts in usual.items()
        }
        tally = Counter[str]()
        for graphs in chunks(scored, 64):
            batch = Batch.from_data_list(graphs)
            pairs = batch.names[batch.true_index].T.tolist()
            batch.names = names_TV[batch.names]
            logits_ER = network(batch, batch.true_index)[:, 1:]
            logits_ER[:, banned] = -torch.inf
            near = set(map(tuple, batch.edge_index.T.tolist()))
            true, guessed = defaultdict(set), {}
            edges = map(tuple, batch.true_index.T.tolist()), batch.relations.tolist(), pairs
            for ends, kind, pair, ours in zip(*edges, logits_ER.argmax(1).tolist(), strict=True):
                if kind not in banned:
                    true[ends].add(kind)
                    commonest = guesses.get(tuple(pair))
                    guessed[ends] = ours, guesses[()] if commonest is None else commonest
            for ends, (ours, commonest) in guessed.items():
                hits = {"network": ours in true[ends], "commonest": commonest in true[ends]}
                tally.update({**hits, "near": ends in near, "pairs": 1})
        count = tally.pop("pairs", 0)
        if count:
            report[title] = {"pairs": count} | {
                k: round(100 * n / count, 2) for k, n in tally.items()
            }
    return report
