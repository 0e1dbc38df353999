"""A data set's tensors, prepared once in the workspace for all of its splits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import msgspec
import torch
from torch import Tensor

from ingest.datasets.records import GENERATED, Question, QuestionId
from kgvqa.console import progress
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.dataset_samples import require_same_extractor, samples_of
from kgvqa.datasets.dataset import Dataset
from kgvqa.graph.ingestion import require_graph
from kgvqa.inputs import tables
from kgvqa.inputs.factory import featurizer_for
from kgvqa.inputs.spec import InputSpec
from kgvqa.pretrained.loading import text_encoder
from kgvqa.scenes.pretraining import generated_questions
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.workspace import caches
from kgvqa.workspace.layout import Workspace
from retrieval.cache import Cache, digest
from retrieval.retriever import QUERIES_PER_SEARCH, Retriever
from supervqa.config import ModelConfig
from supervqa.data.examples import Examples
from supervqa.data.vocabulary import Vocabulary
from supervqa.run import Run

_GENERATED_FILE = "generated_questions.json"


class DatasetTensors:
    """One serves all of a command's training and scoring, so that they see the same graph.

    `artifacts` are a run's own. By default the workspace's are used.
    """

    def __init__(
        self,
        workspace: Workspace,
        dataset: Dataset,
        spec: InputSpec,
        config: ModelConfig,
        artifacts: Mapping[str, bytes] | None = None,
        images: ImagePipeline | None = None,
    ) -> None:
        spec.require(dataset.pictures.extractor)
        require_same_extractor(dataset)
        self.workspace, self.dataset, self.spec = workspace, dataset, spec
        self.graph: dict[str, Any] | None = None
        images = images or ImagePipeline(workspace.graph_store, dataset.pictures.extractor)
        text = text_encoder(spec.text_model)
        builder = ContextBuilder(text, None, cache(images.tagger))
        if config.paths:
            require_graph(workspace)
            builder.retriever = retriever = Retriever(workspace.graph_store.open(), text)
            info, name = retriever.graph.info, f"{retriever.identity}.sqlite"
            builder.cache = Cache(caches.entry(workspace.cache, "paths", name, info.version))
            facts = "source", "version", "concepts", "edges", "files"
            self.graph = {name: getattr(info, name) for name in facts}
        self.featurizer = featurizer_for(config, spec, builder, artifacts or {})
        models = self.featurizer.reading.identity, self.featurizer.fit(workspace, dataset)
        # A picture's questions are prepared together.
        self._questions = sorted(
            (question for question in dataset.questions if question.image in dataset.pictures),
            key=lambda question: question.image,
        )
        given = {name: value for name, value in asdict(spec).items() if value is not None}
        ids = [question.id for question in self._questions]
        self.sources = digest(tables.VERSION, dataset.version, ids, given, models)
        """All that the tensors depend on, but for the settings."""

    @classmethod
    def of_run(
        cls, workspace: Workspace, dataset: Dataset, run: Run, images: ImagePipeline | None = None
    ) -> Self:
        return cls(workspace, dataset, InputSpec.of(run), run.config.model, run.artifacts, images)

    @property
    def facts(self) -> dict[str, Any]:
        """What a score has to say of its inputs."""
        return self.featurizer.facts(self.dataset) | {"graph": self.graph}

    @cached_property
    def generated(self) -> Sequence[Question]:
        """Questions to pretrain on. Their rows follow those of the real ones."""
        stored = (self.prepare() / _GENERATED_FILE).read_bytes()
        return msgspec.json.decode(stored, type=list[Question])

    def examples(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Examples:
        rows = [
            len(self._questions) + int(q.id)
            if GENERATED in q.splits
            else self._rows[q.id, q.image, q.text]
            for q in questions
        ]
        return self.featurizer.completed(self._all.select(rows), vocabulary)

    def encode(self, texts: list[str]) -> Tensor:
        return torch.from_numpy(self.featurizer.reading.encode(texts))

    def prepare(self) -> Path:
        """Prepare the tensors, unless that has been done, and return their folder."""
        key = digest(self.sources, attrgetter(*self.featurizer.SETTINGS)(self.featurizer.config))
        versions = [self.dataset.version, *([self.graph["version"]] if self.graph else [])]
        folder = caches.entry(self.workspace.cache, "prepared", key, *versions)
        return caches.made_once(folder, self._write)

    @cached_property
    def _rows(self) -> dict[tuple[QuestionId, str, str], int]:
        return {(q.id, q.image, q.text): row for row, q in enumerate(self._questions)}

    @cached_property
    def _all(self) -> Examples:
        store = self.dataset.pictures.store if self.spec.extractor else None
        return Examples.load(self.prepare(), store)

    def _write(self, folder: Path) -> None:
        generated = generated_questions(self.dataset, self.featurizer.config.generated)
        parts = (samples_of(self.dataset, x) for x in _parts([*self._questions, *generated]))
        self.featurizer.tabulate(map(self.featurizer.read, parts)).save(folder)
        (folder / _GENERATED_FILE).write_bytes(msgspec.json.encode(generated))


def _parts(questions: Sequence[Question]) -> Iterator[list[Question]]:
    part: list[Question] = []
    with progress("Preparing questions", len(questions)) as advance:
        for _, own in groupby(questions, lambda question: question.image):
            if len(part) >= QUERIES_PER_SEARCH:
                yield part
                advance(len(part))
                part = []
            part += own
        yield part
        advance(len(part))
