"""The workspace's pretrained graph encoder. PyTorch Geometric is imported only if it is used."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from safetensors.torch import load, save

from kg.paths import GraphPath
from kgvqa.console import progress
from kgvqa.pretrained import loading, model_names
from kgvqa.workspace import caches
from kgvqa.workspace.layout import Workspace
from retrieval.cache import digest
from retrieval.encoders.text import Floats
from retrieval.retriever import Retriever
from supervqa.data.artifacts import PATH_ENCODER

VERSION = 2
"""Part of the cache key. Raise it with any change to the network or its training."""


def pretrained_folder(workspace: Workspace, retriever: Retriever) -> Path:
    graph, text = retriever.graph, retriever.text

    def write(folder: Path) -> None:
        from retrieval.encoders.link_prediction import Links, evaluate, pretrain

        links = Links.of(graph, text, progress)
        model, text_only = (pretrain(links, uses_graph, progress) for uses_graph in (True, False))
        report = {
            "concepts": graph.info.concepts,
            "edges": graph.info.edges,
            "held_out_edges": len(links.held_out_Z3) // 2,
            "graph_encoder": evaluate(model, links),
            "text_only": evaluate(text_only, links),
        }
        (folder / PATH_ENCODER).write_bytes(save(model.state_dict()))
        (folder / "report.json").write_text(json.dumps(report))

    key = digest(VERSION, graph.info.version, text.identity)
    return caches.made_once(
        caches.entry(workspace.cache, "encoders", key, graph.info.version), write
    )


def pretraining_report(workspace: Workspace) -> dict[str, Any]:
    with closing(workspace.graph_store.open()) as graph:
        text = loading.text_encoder(model_names.text_model())
        folder = pretrained_folder(workspace, Retriever(graph, text))
    report: dict[str, Any] = json.loads((folder / "report.json").read_bytes())
    return report | {"encoder": str(folder / PATH_ENCODER)}


class GraphPathEncoder:
    def __init__(self, retriever: Retriever, weights: bytes) -> None:
        from retrieval.encoders.graph import GraphEncoder

        self.identity = hashlib.sha256(weights).hexdigest()
        self._retriever = retriever
        state = load(weights)
        self._model = GraphEncoder(state["own.weight"].shape[1]).eval()
        self._model.load_state_dict(state)

    def __call__(self, paths: Sequence[GraphPath]) -> Floats:
        return self._model.path_vectors(paths, self._retriever.graph, self._retriever.text)
