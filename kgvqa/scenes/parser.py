"""A picture's scene graph, predicted: distributions over names, attributes and relations.

S nodes, O object names, A attributes, V the width of the pictures' space.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor

from ingest.detections import MAX_DETECTIONS, DetectedObject, Picture, SceneGraph
from kgvqa.scenes.graphs import Link, Node, Scene, Term, labelled_scene, node_of
from kgvqa.scenes.ontology import OBJECT, UNTYPED, property_of
from kgvqa.vision.tagger import SIMILARITY_SCALE, Tagger
from retrieval.encoders.text import TextEncoder
from supervqa.data.formats import renamed
from supervqa.models.nsm.relations import RelationNetwork, graph_of

VERSION = 1
"""Part of every cache key. Raise it with any change to the parser or its training."""

_NAMES_EACH, _RELATIONS_EACH, _TAGS = 3, 3, 16
_FAINTEST = 0.1
# The weights of similarity in pixels, of the detector's label, and of how common a name is.
_NAME_SIMILARITY, _NAME_LABEL, _NAME_COUNT = 0.6, 12.0, 1.0
_ATTRIBUTE_SIMILARITY, _UNSAID = 0.5, 0.05


def packed(network: RelationNetwork, counts_OA: Tensor, about: dict[str, Any]) -> bytes:
    """`about` has `names` with their `counts`, `attributes`, `relations` and a `report`."""
    text = torch.frombuffer(bytearray(json.dumps(about).encode()), dtype=torch.uint8)
    return save({**network.state_dict(), "counts": counts_OA, "about": text})


class SceneParser:
    """Without `weights`, labels become nodes, and nothing is predicted."""

    def __init__(
        self, weights: bytes | None, text: TextEncoder, tagger: Callable[[], Tagger]
    ) -> None:
        self.weights, self._text, self._tagger = weights, text, tagger
        self.identity = weights and (VERSION, hashlib.sha256(weights).hexdigest())
        if weights:
            state = renamed(load(weights))
            self.about = json.loads(state.pop("about").numpy().tobytes())
            self._counts_OA = state.pop("counts")
            text_width = state["name.weight"].shape[1]
            self.network = RelationNetwork(text_width, len(self.about["relations"])).eval()
            self.network.load_state_dict(state)

    def __call__(self, pictures: Sequence[Picture]) -> list[Scene]:
        return list(map(self._scene, pictures))

    def _scene(self, picture: Picture) -> Scene:
        if not self.weights or isinstance(picture.detections, SceneGraph):
            return labelled_scene(picture.detections)
        if picture.features:
            return self._linked(Scene(self._seen(picture), []))
        return self._linked(labelled_scene(picture.detections))

    @torch.inference_mode()
    def _linked(self, scene: Scene) -> Scene:
        boxed = [number for number, node in enumerate(scene.nodes) if node.box]
        if len(boxed) < 2:
            return scene
        nodes = [scene.nodes[number] for number in boxed]
        names_SE = torch.from_numpy(self._text.encode([node.terms[0].text for node in nodes]))
        graph = graph_of(names_SE, torch.tensor([node.box for node in nodes]))
        shares_ER = self.network(graph, graph.edge_index).softmax(1)[:, 1:]
        shares_EK, kinds_EK = shares_ER.topk(min(_RELATIONS_EACH, shares_ER.shape[1]))
        edges = zip(graph.edge_index.T.tolist(), kinds_EK.tolist(), shares_EK.tolist(), strict=True)
        relations = self.about["relations"]
        links = [
            Link(
                boxed[one],
                boxed[other],
                [(relations[k], s) for k, s in zip(kinds, shares, strict=True)],
            )
            for (one, other), kinds, shares in edges
        ]
        return scene._replace(links=links)

    def _seen(self, picture: Picture) -> list[Node]:
        """A node for each box, and for the things that the whole picture looks most like."""
        names, seen = self.about["names"], picture.detections
        rows_SV = torch.from_numpy(picture.feature_rows.astype(np.float32))
        names_OV, attributes_AV = self._prompt_vectors
        logits_SO = _NAME_SIMILARITY * rows_SV @ names_OV.T + _NAME_COUNT * self._counts_O.log()
        if seen.objects:
            labels_SE = torch.from_numpy(self._text.encode([each.label for each in seen.objects]))
            logits_SO[1:] += _NAME_LABEL * labels_SE @ self._names_OE.T
        shares_SO = logits_SO[1:].softmax(1)
        unboxed_O = logits_SO[0].index_fill(0, shares_SO.argmax(1), -torch.inf)
        tags = unboxed_O.topk(
            min(_TAGS, MAX_DETECTIONS - len(shares_SO), int(unboxed_O.isfinite().sum()))
        ).indices
        objects = [*seen.objects, *(DetectedObject(label=names[tag]) for tag in tags.tolist())]
        shares_SO = torch.cat([shares_SO, torch.eye(len(names))[tags]])
        similarity_SA = torch.cat([rows_SV[1:], rows_SV[[0] * len(tags)]]) @ attributes_AV.T
        described_SA = self._attributes(shares_SO, similarity_SA)
        nodes = []
        for each, shares_O, shares_A in zip(objects, shares_SO, described_SA, strict=True):
            best = shares_O.topk(min(_NAMES_EACH, len(names)))
            best_shares = (best.values / best.values.sum()).tolist()
            named = zip(best.indices.tolist(), best_shares, strict=True)
            terms = [
                Term(names[number], OBJECT, share) for number, share in named if share > _FAINTEST
            ]
            for number in (shares_A > _FAINTEST).nonzero()[:, 0].tolist():
                attribute = self.about["attributes"][number]
                terms.append(Term(attribute, property_of(attribute), float(shares_A[number])))
            nodes.append(node_of(each.model_copy(update={"label": terms[0].text}), seen, terms))
        return nodes

    def _attributes(self, names_SO: Tensor, similarity_SA: Tensor) -> Tensor:
        """For each type, what is usual for the name, moved by the pixels. The rest is "unsaid"."""
        usual_A = self._counts_OA.sum(0) / self._counts_O.sum()
        priors_SA = names_SO @ ((self._counts_OA + 5 * usual_A) / (self._counts_O[:, None] + 5))
        types_A = torch.tensor(list(map(property_of, self.about["attributes"])), dtype=torch.long)
        shares_SA = torch.zeros_like(priors_SA)
        for kind in types_A[types_A != UNTYPED].unique().tolist():
            own_SI = priors_SA[:, types_A == kind]
            logits_SI = own_SI.log() + _ATTRIBUTE_SIMILARITY * similarity_SA[:, types_A == kind]
            said_S1 = own_SI.sum(1, keepdim=True).clamp(max=1)
            said_S1 = said_S1 / (said_S1 + _UNSAID * (1 - said_S1))
            shares_SA[:, types_A == kind] = said_S1 * logits_SI.softmax(1)
        return shares_SA

    @cached_property
    def _counts_O(self) -> Tensor:
        return torch.tensor(self.about["counts"], dtype=torch.float)

    @cached_property
    def _names_OE(self) -> Tensor:
        return torch.from_numpy(self._text.encode(self.about["names"]))

    @cached_property
    def _prompt_vectors(self) -> tuple[Tensor, Tensor]:
        names, attributes = self.about["names"], self.about["attributes"]
        texts = [*names, *(f"something {attribute}" for attribute in attributes)]
        vectors_TV = torch.from_numpy(
            SIMILARITY_SCALE * self._tagger().extractor.word_vectors(texts)
        )
        return vectors_TV[: len(names)], vectors_TV[len(names) :]
