"""A data set's tensors, prepared once in the workspace for all of its splits."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ingest.datasets.records import Question
from ingest.detections import Picture
from kgvqa import caches, preparation, pretrained
from kgvqa.answering import Answer, answer
from kgvqa.cases import Investigator
from kgvqa.console import progress
from kgvqa.dataset import Dataset
from kgvqa.ingestion import require_graph
from kgvqa.path_encoding import GraphPathEncoder, pretrained_folder
from kgvqa.run_inputs import Inputs, with_likeness
from kgvqa.run_verdicts import Predicted
from kgvqa.sight import Sight
from kgvqa.workspace import Workspace
from retrieval.cache import Cache, chunks, digest
from retrieval.retriever import QUERIES_PER_SEARCH, Query, Retriever
from supervqa.answers import Vocabulary
from supervqa.examples import Examples
from supervqa.run import PATH_ENCODER, Prediction, Run
from supervqa.settings import AnyModelSettings, ModelSettings


def prepared_for(
    workspace: Workspace,
    dataset: Dataset,
    inputs: Inputs,
    sizes: AnyModelSettings,
    aids: Mapping[str, bytes] | None = None,
) -> Prepared:
    """`aids` are a run's own. By default the workspace's are used."""
    inputs.require(dataset.pictures.extractor)
    if isinstance(sizes, ModelSettings):
        return _PreparedRegions(workspace, dataset, inputs, sizes, aids or {})
    from kgvqa.scenes.prepared import PreparedScenes

    return PreparedScenes(workspace, dataset, inputs, sizes, aids or {})


def prepared_for_run(workspace: Workspace, dataset: Dataset, run: Run) -> Prepared:
    return prepared_for(workspace, dataset, Inputs.of(run), run.settings.model, run.aids)


class Prepared(ABC):
    """One serves all of a command's training and scoring, so that they see the same graph."""

    def __init__(
        self, workspace: Workspace, dataset: Dataset, inputs: Inputs, sizes: AnyModelSettings
    ) -> None:
        self.workspace, self.dataset, self.inputs, self.sizes = workspace, dataset, inputs, sizes
        self.graph: dict[str, Any] | None = None
        self.aids: dict[str, bytes] = {}
        self._text = pretrained.text_encoder(inputs.text_model)
        self._reading = inputs.reading_encoder(self._text)
        # A picture's questions are prepared together.
        self._questions = sorted(
            (question for question in dataset.questions if question.image in dataset.pictures),
            key=lambda question: question.image,
        )

    @cached_property
    def key(self) -> str:
        ids = [question.id for question in self._questions]
        data = preparation.VERSION, self.dataset.version, ids, asdict(self.inputs)
        sizes = self.sizes.words, self.sizes.picture
        return digest(data, self._reading.identity, sizes, self._depends_on())

    @property
    def facts(self) -> dict[str, Any]:
        """What a score has to say of its inputs."""
        seen = self.dataset.pictures.described if self.sizes.picture else "none: blanked"
        return {"visual_input": seen, "graph": self.graph}

    @property
    def generated(self) -> Sequence[Question]:
        """Questions to pretrain on."""
        return ()

    def examples(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Examples:
        return self._all.select(list(map(self._row, questions)))

    def encode(self, texts: list[str]) -> Tensor:
        return torch.from_numpy(self._reading.encode(texts))

    def ensure(self) -> Path:
        """Prepare the tensors, unless that has been done, and return their folder."""
        sources = [self.dataset.version, *([self.graph["version"]] if self.graph else [])]
        folder = caches.entry(self.workspace.cache, "prepared", self.key, *sources)
        return caches.made_once(folder, self._write)

    @abstractmethod
    def explained(
        self, questions: Sequence[Question], predictions: Sequence[Prediction], citations: int = 5
    ) -> Iterator[Answer]:
        """Each prediction with what was seen, and with the paths or the steps behind it."""

    @abstractmethod
    def _depends_on(self) -> object: ...

    @abstractmethod
    def _write(self, folder: Path) -> None: ...

    def _row(self, question: Question) -> int:
        return self._rows[id(question)]

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {id(question): row for row, question in enumerate(self._questions)}

    @cached_property
    def _all(self) -> Examples:
        store = self.dataset.pictures.store if self.inputs.extractor else None
        return Examples.load(self.ensure(), store)

    def _picture(self, image: str) -> Picture:
        return self.dataset.pictures[image]

    def _asked(self, questions: Sequence[Question]) -> list[tuple[str, Picture]]:
        images = {question.image for question in questions}
        pictures = {each: self.inputs.fitted(self._picture(each), self.sizes) for each in images}
        return [(question.text, pictures[question.image]) for question in questions]

    def _parts(self, questions: Sequence[Question]) -> Iterator[list[preparation.Asked]]:
        part: list[preparation.Asked] = []
        with progress("Preparing questions", len(questions)) as advance:
            for image, own in groupby(questions, lambda question: question.image):
                if len(part) >= QUERIES_PER_SEARCH:
                    yield part
                    advance(len(part))
                    part = []
                picture = self.inputs.fitted(self._picture(image), self.sizes)
                part += [preparation.Asked(each.text, picture, each.choices) for each in own]
            yield part
            advance(len(part))


class _PreparedRegions(Prepared):
    sizes: ModelSettings

    def __init__(
        self,
        workspace: Workspace,
        dataset: Dataset,
        inputs: Inputs,
        sizes: ModelSettings,
        aids: Mapping[str, bytes],
    ) -> None:
        super().__init__(workspace, dataset, inputs, sizes)
        self._encoder: GraphPathEncoder | None = None
        self._retriever: Retriever | None = None
        if sizes.paths:
            require_graph(workspace)
            self._retriever = retriever = Retriever(workspace.graph_store.open(), self._text)
            facts = "source", "version", "concepts", "edges", "files"
            self.graph = {name: getattr(retriever.graph.info, name) for name in facts}
            if sizes.encodes_paths_by_graph:
                self.aids[PATH_ENCODER] = (
                    aids.get(PATH_ENCODER)
                    or (pretrained_folder(workspace, retriever) / PATH_ENCODER).read_bytes()
                )
                self._encoder = GraphPathEncoder(retriever, self.aids[PATH_ENCODER])
        self._tagger = Sight(workspace.graph_store).tagger_for(dataset)

    def examples(self, questions: Sequence[Question], vocabulary: Vocabulary) -> Examples:
        chosen = super().examples(questions, vocabulary)
        return with_likeness(chosen, vocabulary, self._tagger) if self._tagger else chosen

    def explained(
        self, questions: Sequence[Question], predictions: Sequence[Prediction], citations: int = 5
    ) -> Iterator[Answer]:
        parts = (chunks(each, QUERIES_PER_SEARCH) for each in (questions, predictions))
        with progress("Finding the cited paths", len(questions)) as advance:
            for some, own in zip(*parts, strict=True):
                asked, judge = self._asked(some), Predicted(own, self.sizes.paths, self._text)
                counts = [citations] * len(asked)
                answers = answer(asked, counts, self._investigator, self._text, judge, False)
                is_weighed = self.sizes.answer_head == "evidence"
                yield from answers if is_weighed else self._as_given(asked, answers)
                advance(len(some))

    def _as_given(
        self, asked: Sequence[tuple[str, Picture]], answers: Sequence[Answer]
    ) -> Iterator[Answer]:
        """The paper's head gets only the paths to confident labels, and may cite no others."""
        queries = [Query(q, p.detections.confident_labels(), self.sizes.paths) for q, p in asked]
        for each, found in zip(answers, self._investigator.retrieve(queries), strict=True):
            given = {path.edges for path in found.paths}
            yield each._replace(paths=[path for path in each.paths if path.edges in given])

    def _depends_on(self) -> object:
        models = self._retriever or self._text, self._encoder, self._tagger
        sizes = (
            self.sizes.regions,
            self.sizes.paths,
            self.sizes.module_paths,
            self.sizes.answer_head,
        )
        return [each and each.identity for each in models], sizes

    def _picture(self, image: str) -> Picture:
        picture = super()._picture(image)
        return self._tagger.tagged(picture) if self._tagger else picture

    @cached_property
    def _investigator(self) -> Investigator:
        cache = None
        if retriever := self._retriever:
            name, graph = f"{retriever.identity}.sqlite", retriever.graph.info.version
            cache = Cache(caches.entry(self.workspace.cache, "paths", name, graph))
        return Investigator(self._retriever, cache)

    def _write(self, folder: Path) -> None:
        features = bool(self.inputs.extractor)
        labelled = not (features and self.dataset.pictures.source == "features")
        tables = preparation.RegionTables(self.sizes, features, labelled)
        for part in self._parts(self._questions):
            tables.investigate(part, self._investigator, self._text)
        encoder = self._encoder or preparation.sentence_encoder(self._text)
        tables.examples(self._reading, encoder).save(folder)
