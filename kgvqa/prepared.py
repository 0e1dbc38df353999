"""A data set's tensors, prepared once in the workspace for all of its splits."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from ingest.datasets.records import Question
from kg.files import staged
from kgvqa import preparation, pretrained
from kgvqa.cases import Investigator
from kgvqa.console import progress
from kgvqa.dataset import Dataset
from kgvqa.ingestion import require_graph
from kgvqa.path_encoding import GraphPathEncoder, pretrained_folder
from kgvqa.workspace import Workspace
from retrieval.cache import Cache, digest
from retrieval.retriever import Retriever
from supervqa.examples import Examples
from supervqa.run import PATH_ENCODER
from supervqa.settings import ModelSettings


class Prepared:
    """One serves all of a command's training and scoring, so that they see the same graph.

    `encoder_weights` are those of a run's graph encoder; by default the workspace's is used.
    """

    def __init__(
        self,
        workspace: Workspace,
        dataset: Dataset,
        text_model: str,
        sizes: ModelSettings,
        features: int,
        encoder_weights: bytes | None = None,
    ) -> None:
        self.workspace = workspace
        self.dataset = dataset
        self.text_model = text_model
        self._text = pretrained.text_encoder(text_model)
        self.graph: dict[str, Any] | None = None
        self.encoder: GraphPathEncoder | None = None
        retriever = None
        if sizes.paths:
            require_graph(workspace)
            retriever = Retriever(workspace.graph_store.open(), self._text)
            facts = "source", "version", "concepts", "edges"
            self.graph = {name: getattr(retriever.graph.info, name) for name in facts}
            if sizes.path_encoder == "graph":
                weights = (
                    encoder_weights
                    or (pretrained_folder(workspace, retriever) / PATH_ENCODER).read_bytes()
                )
                self.encoder = GraphPathEncoder(retriever, weights)
        self._investigator = Investigator(
            retriever, Cache(workspace.cache / "paths.sqlite", progress)
        )
        self._preparer = preparation.Preparer(self._text, sizes, features, self.encoder)
        self.key = digest(
            preparation.VERSION,
            dataset.version,
            retriever.identity if retriever else self._text.identity,
            self.encoder.identity if self.encoder else None,
            (sizes.regions, sizes.words, sizes.paths, sizes.answer_head, features),
        )
        self._questions = [q for q in dataset.questions if q.image in dataset.pictures]

    def examples(self, questions: Sequence[Question]) -> Examples:
        rows = {question.id: row for row, question in enumerate(self._questions)}
        return self._all.select([rows[question.id] for question in questions])

    def encode(self, texts: list[str]) -> Tensor:
        return torch.from_numpy(self._text.encode(texts))

    @cached_property
    def _all(self) -> Examples:
        folder = self.workspace.cache / "prepared" / self.key
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                asked = [(q.text, self.dataset.pictures[q.image]) for q in self._questions]
                with staged(folder) as staging:
                    self._preparer.investigated(asked, self._investigator).save(staging)
        return Examples.load(folder)
