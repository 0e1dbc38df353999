"""A data set's tensors, prepared once in the workspace for all of its splits."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import groupby
from pathlib import Path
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
from retrieval.retriever import QUERIES_PER_SEARCH, Retriever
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
        inputs.require(dataset.pictures.extractor)
        self.workspace = workspace
        self.dataset = dataset
        self.inputs = inputs
        self._sizes = sizes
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
        self.key = digest(
            preparation.VERSION,
            dataset.version,
            asdict(inputs),
            self._reading.identity,
            retriever.identity if retriever else self._text.identity,
            [each and each.identity for each in (self.encoder, self._tagger)],
            (sizes.regions, sizes.words, sizes.paths, sizes.answer_head, sizes.picture),
        )
        # A picture's questions are prepared together.
        self._questions = sorted(
            (question for question in dataset.questions if question.image in dataset.pictures),
            key=lambda question: question.image,
        )

    @property
    def visual_input(self) -> str:
        return self.dataset.pictures.described if self._sizes.picture else "none: blanked"

    def examples(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Examples:
        chosen = self._all.select([self._rows[id(question)] for question in questions])
        return with_likeness(chosen, vocabulary, self._tagger) if self._tagger else chosen

    def encode(self, texts: list[str]) -> Tensor:
        return torch.from_numpy(self._reading.encode(texts))

    def ensure(self) -> Path:
        """Prepare the tensors, unless that has been done, and return their folder."""
        folder = self.workspace.cache / "prepared" / self.key
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                with staged(folder) as staging:
                    encoder = self.encoder or preparation.sentence_encoder(self._text)
                    self._tables().examples(self._reading, encoder).save(staging)
        return folder

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {id(question): row for row, question in enumerate(self._questions)}

    @cached_property
    def _all(self) -> Examples:
        store = self.dataset.pictures.store if self.inputs.extractor else None
        return Examples.load(self.ensure(), store)

    def _tables(self) -> preparation.Tables:
        features = bool(self.inputs.extractor)
        labelled = not (features and self.dataset.pictures.source == "features")
        tables = preparation.Tables(self._sizes, features, labelled)
        with progress("Preparing questions", len(self._questions)) as advance:
            for part in self._parts():
                tables.investigate(part, self._investigator, self._text)
                advance(len(part))
        return tables

    def _parts(self) -> Iterator[list[preparation.Asked]]:
        part: list[preparation.Asked] = []
        for image, questions in groupby(self._questions, lambda question: question.image):
            if len(part) >= QUERIES_PER_SEARCH:
                yield part
                part = []
            picture = self.dataset.pictures[image]
            picture = self._tagger.tagged(picture) if self._tagger else picture
            picture = self.inputs.fitted(picture, self._sizes)
            part += [preparation.Asked(q.text, picture, q.choices) for q in questions]
        yield part
