"""Questions and scenes to the tensors that a state machine takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ingest.detections import DetectedObject
from kgvqa.context.samples import Context
from kgvqa.inputs.tables import Rows, Tables, joined
from kgvqa.scenes.graphs import Node
from kgvqa.scenes.ontology import OBJECT, PROPERTIES, RELATION
from retrieval.encoders.text import Encoder
from supervqa.config import NsmConfig
from supervqa.data.examples import Examples
from supervqa.data.scene_graphs import SceneGraphTables

_MOST_TERMS = 16
# A graph without a node would have no distribution, so it gets this one.
_BLANK = Node(DetectedObject(label="nothing"), [], None)


class SceneTables(Tables):
    def __init__(self, config: NsmConfig) -> None:
        super().__init__(config)
        self._terms = Rows[tuple[str, int]]()
        self._graph_parts: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self._feature_names["property"] = [name.replace(" ", "_") for name in PROPERTIES]

    def with_graphs(self, reading: Encoder) -> Examples:
        parts = {name: joined(self._graph_parts.pop(name)) for name in list(self._graph_parts)}
        texts, properties = zip(("", OBJECT), *self._terms.rows, strict=True)
        starts = {
            f"{kind}_starts_R1": torch.nn.functional.pad(parts.pop(f"{kind}s").cumsum(0), (1, 0))
            for kind in ("node", "edge")
        }
        graphs = SceneGraphTables(
            property_texts_Y=self._rows_of(PROPERTIES),
            term_texts_M=self._rows_of(texts),
            term_properties_M=torch.tensor(properties),
            **starts,
            **parts,
        )
        nothing = np.zeros((0, 0), np.float32)
        return replace(self.examples(reading, lambda _: nothing), graphs=graphs)

    def _rows_of(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self._texts.number([texts], len(texts))[0])

    def _whole(self, question: str) -> str:
        return ""  # the state machine reads words alone

    def _add_pictures(self, contexts: Sequence[Context]) -> None:
        scenes = [context.scene for context in contexts if context.scene]
        nodes = [node for scene in scenes for node in scene.nodes or [_BLANK]]
        links = [link for scene in scenes for link in scene.links]
        of_nodes = [sorted(n.terms, key=lambda t: -t.share)[:_MOST_TERMS] for n in nodes]
        of_links = [[(name, RELATION, share) for name, share in link.relations] for link in links]
        tables: dict[str, NDArray[Any]] = {
            "nodes": np.array([max(1, len(scene.nodes)) for scene in scenes]),
            "edges": np.array([len(scene.links) for scene in scenes]),
            "boxes_S4": np.array([node.box or (0, 0, 0, 0) for node in nodes], np.float16),
            "ends_E2": np.array([link[:2] for link in links], np.int32).reshape(-1, 2),
        }
        tables["node_terms_SP"], tables["node_shares_SP"] = self._numbered(of_nodes)
        tables["edge_terms_EK"], tables["edge_shares_EK"] = self._numbered(of_links)
        for name, table in tables.items():
            self._graph_parts[name].append(table)

    def _numbered(self, lists: Sequence[Sequence[tuple[str, int, float]]]) -> list[NDArray[Any]]:
        """The terms, and their shares."""
        width = max(1, max(map(len, lists), default=0))
        terms = self._terms.number(([term[:2] for term in each] for each in lists), width)
        terms, shares = terms.reshape(-1, width), np.zeros((len(lists), width), np.float16)
        shares[terms > 0] = [term[2] for each in lists for term in each]
        return [terms, shares]
