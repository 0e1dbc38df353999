"""Questions and scenes to the tensors that a state machine takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from ingest.detections import DetectedObject, Picture
from kgvqa.preparation import Asked, PathEncoder, Rows, Tables, joined
from kgvqa.scenes.graphs import Node, Scene
from kgvqa.scenes.ontology import OBJECT, PROPERTIES, RELATION
from retrieval.text import Encoder
from supervqa.examples import Examples
from supervqa.graphs import Graphs
from supervqa.settings import MachineSettings

_MOST_TERMS = 16
# A graph without a node would have no distribution, so it gets this one.
_BLANK = Node(DetectedObject(label="nothing"), [], None)


class SceneTables(Tables[MachineSettings]):
    """The machine reads words alone, so no whole question is encoded."""

    def __init__(
        self, sizes: MachineSettings, parse: Callable[[Sequence[Picture]], list[Scene]]
    ) -> None:
        super().__init__(sizes)
        self._parse = parse
        self._terms = Rows[tuple[str, int]]()

    def add(self, asked: Sequence[Asked]) -> None:
        self._add(asked, [()] * len(asked), ["" for _ in asked])

    def examples(self, reading: Encoder, encode_paths: PathEncoder | None = None) -> Examples:
        parts = {
            name: joined(self._parts.pop(name)) for name in list(self._parts) if "_Q" not in name
        }
        texts, properties = zip(("", OBJECT), *self._terms.rows, strict=True)
        starts = {
            f"{kind}_starts_R1": torch.nn.functional.pad(parts.pop(f"{kind}s").cumsum(0), (1, 0))
            for kind in ("node", "edge")
        }
        graphs = Graphs(
            property_texts_Y=self._rows_of(PROPERTIES),
            term_texts_M=self._rows_of(texts),
            term_properties_M=torch.tensor(properties),
            **starts,
            **parts,
        )
        nothing = np.zeros((0, 0), np.float32)
        return replace(super().examples(reading, lambda _: nothing), graphs=graphs)

    def _rows_of(self, texts: Sequence[str]) -> torch.Tensor:
        return torch.from_numpy(self._texts.number([texts], len(texts))[0])

    def _add_pictures(self, pictures: Sequence[Picture]) -> None:
        scenes = self._parse(pictures)
        nodes = [node for scene in scenes for node in scene.nodes or [_BLANK]]
        links = [link for scene in scenes for link in scene.links]
        of_nodes = [sorted(n.terms, key=lambda t: -t.share)[:_MOST_TERMS] for n in nodes]
        of_links = [[(name, RELATION, share) for name, share in link.relations] for link in links]
        self._keep(
            nodes=np.array([max(1, len(scene.nodes)) for scene in scenes]),
            edges=np.array([len(scene.links) for scene in scenes]),
            boxes_S4=np.array([node.box or (0, 0, 0, 0) for node in nodes], np.float16),
            ends_E2=np.array([link[:2] for link in links], np.int32).reshape(-1, 2),
        )
        self._keep_terms("node_{}_SP", of_nodes)
        self._keep_terms("edge_{}_EK", of_links)

    def _keep_terms(self, name: str, lists: Sequence[Sequence[tuple[str, int, float]]]) -> None:
        width = max(1, max(map(len, lists), default=0))
        terms = self._terms.number(([term[:2] for term in each] for each in lists), width)
        shares = np.zeros((len(lists), width), np.float16)
        shares[terms.reshape(-1, width) > 0] = [term[2] for each in lists for term in each]
        self._parts[name.format("terms")].append(terms.reshape(-1, width))
        self._parts[name.format("shares")].append(shares)
