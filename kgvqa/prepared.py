"""A data set's tensors, prepared once in the workspace for all of its splits."""

from collections.abc import Sequence
from dataclasses import asdict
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
from kgvqa.run_inputs import Inputs, with_likeness
from kgvqa.sight import Sight
from kgvqa.workspace import Workspace
from retrieval.cache import Cache, digest
from retrieval.retriever import Retriever
from supervqa.answers import Vocabulary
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
        inputs: Inputs,
        sizes: ModelSettings,
        encoder_weights: bytes | None = None,
    ) -> None:
        inputs.require(dataset.extractor)
        self.workspace = workspace
        self.dataset = dataset
        self.inputs = inputs
        self._text = pretrained.text_encoder(inputs.text_model)
        self._reading = inputs.reading_encoder(self._text)
        self.graph: dict[str, Any] | None = None
        self.encoder: GraphPathEncoder | None = None
        retriever = None
        if sizes.paths:
            require_graph(workspace)
            retriever = Retriever(workspace.graph_store.open(), self._text)
            facts = "source", "version", "concepts", "edges", "files"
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
        self._tagger = Sight(workspace.graph_store).tagger_for(dataset)
        self._preparer = preparation.Preparer(
            self._text, self._reading, sizes, bool(inputs.extractor), self.encoder
        )
        self.key = digest(
            preparation.VERSION,
            dataset.version,
            asdict(inputs),
            self._reading.identity,
            retriever.identity if retriever else self._text.identity,
            [each and each.identity for each in (self.encoder, self._tagger)],
            (sizes.regions, sizes.words, sizes.paths, sizes.answer_head),
        )
        self._questions = [q for q in dataset.questions if q.image in dataset.pictures]

    def examples(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Examples:
        rows = {question.id: row for row, question in enumerate(self._questions)}
        chosen = self._all.select([rows[question.id] for question in questions])
        return with_likeness(chosen, vocabulary, self._tagger) if self._tagger else chosen

    def encode(self, texts: list[str]) -> Tensor:
        return torch.from_numpy(self._reading.encode(texts))

    @cached_property
    def _all(self) -> Examples:
        folder = self.workspace.cache / "prepared" / self.key
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                pictures = {
                    name: self.inputs.fitted(self._tagger.tagged(each) if self._tagger else each)
                    for name, each in self.dataset.pictures.items()
                }
                asked = [(question.text, pictures[question.image]) for question in self._questions]
                with staged(folder) as staging:
                    self._preparer.investigated(asked, self._investigator).save(staging)
        return Examples.load(folder)
