"""Questions and pictures to the tensors that a model takes."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from ingest.datasets.records import Question
from ingest.detections import Picture
from kg.files import staged
from kg.paths import GraphPath, spoken
from kgvqa import pretrained
from kgvqa.console import progress
from kgvqa.dataset import Dataset
from kgvqa.ingestion import require_graph
from kgvqa.regions import DESCRIPTOR_WIDTH, regions_of
from kgvqa.workspace import Workspace
from retrieval.cache import Cache, digest
from retrieval.retriever import Query, Retriever
from retrieval.text import TextEncoder
from supervqa.answers import Answer, answer_targets
from supervqa.examples import Examples, Targets
from supervqa.metrics import Rule
from supervqa.settings import ModelSettings

VERSION = 1
"""Part of every cache key. Raise it with any change to what the tensors hold."""

_WORD = re.compile(r"\w+(?:'\w+)?")


class _TextRows:
    """Numbers each distinct text from 1, so that it is encoded and stored once."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}

    def number(self, lists: Iterable[Sequence[str]], width: int) -> Tensor:
        rows = self._rows
        numbered = [[rows.setdefault(t, len(rows) + 1) for t in texts[:width]] for texts in lists]
        return torch.tensor([row + [0] * (width - len(row)) for row in numbered], dtype=torch.int32)

    def vectors(self, text: TextEncoder) -> Tensor:
        vectors_TE = text.encode(list(self._rows), "Encoding words, labels and paths")
        return torch.from_numpy(np.pad(vectors_TE.astype(np.float16), ((1, 0), (0, 0))))


class Preparer:
    """`features` is the width of the detector's features, or 0 to go without them."""

    def __init__(
        self, workspace: Workspace, text_model: str, sizes: ModelSettings, features: int
    ) -> None:
        self.workspace = workspace
        self.text_model = text_model
        self._text = pretrained.text_encoder(text_model)
        self._sizes = sizes
        self._features = features
        self._retriever = None
        if sizes.paths:
            require_graph(workspace)
            self._retriever = Retriever(workspace.graph_store.open(), self._text)

    @property
    def graph(self) -> dict[str, Any] | None:
        if self._retriever is None:
            return None
        info = self._retriever.graph.info
        return {name: getattr(info, name) for name in ("source", "version", "concepts", "edges")}

    def key(self, dataset: Dataset, questions: Sequence[Question]) -> str:
        sizes = self._sizes
        return digest(
            VERSION,
            dataset.version,
            [question.id for question in questions],
            self._retriever.identity if self._retriever else self._text.identity,
            (sizes.regions, sizes.words, sizes.paths, self._features),
        )

    def dataset_examples(self, dataset: Dataset, questions: Sequence[Question]) -> Examples:
        folder = self.workspace.cache / "prepared" / self.key(dataset, questions)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                asked = [(question.text, question.image) for question in questions]
                with staged(folder) as staging:
                    self.examples(asked, dataset.pictures).save(staging / "examples.safetensors")
        return Examples.load(folder / "examples.safetensors")

    def examples(self, asked: Sequence[tuple[str, str]], pictures: dict[str, Picture]) -> Examples:
        """`asked` pairs each question with its picture's name. No answer comes this way."""
        sizes = self._sizes
        names = {name: n for n, name in enumerate(dict.fromkeys(name for _, name in asked))}
        regions = [regions_of(pictures[name], sizes.regions, self._features) for name in names]
        shape = len(names), sizes.regions, DESCRIPTOR_WIDTH + self._features
        descriptors_PNG = np.zeros(shape, np.float16)
        for padded_NG, each in zip(descriptors_PNG, regions, strict=True):
            padded_NG[: len(each.labels)] = each.descriptors_NG
        paths = self.paths(
            [Query(q, pictures[n].detections.confident_labels(), sizes.paths) for q, n in asked]
        )
        ends = ([spoken(c) for path in found for c in path.concepts[-2:]] for found in paths)
        rows = _TextRows()
        return Examples(
            labels_PN=rows.number((each.labels for each in regions), sizes.regions),
            descriptors_PNG=torch.from_numpy(descriptors_PNG),
            picture_Q=torch.tensor([names[name] for _, name in asked]),
            question_Q=rows.number(([text] for text, _ in asked), 1).flatten(),
            words_QL=rows.number((_WORD.findall(text.lower()) for text, _ in asked), sizes.words),
            paths_QK=rows.number(([path.text for path in found] for found in paths), sizes.paths),
            path_concepts_QK2=rows.number(ends, 2 * sizes.paths).view(len(asked), sizes.paths, 2),
            vectors_TE=rows.vectors(self._text),
        )

    def paths(self, queries: Sequence[Query]) -> list[list[GraphPath]]:
        if self._retriever is None:
            return [[] for _ in queries]
        cache = Cache(self.workspace.cache / "paths.sqlite", progress)
        found = self._retriever.cached_top_paths(queries, cache)
        return [each.paths for each in found]

    def targets(self, questions: Sequence[Question], rule: Rule) -> tuple[list[Answer], Targets]:
        references = [list(map(Answer, q.answers, q.written_answers)) for q in questions]
        answers, earned = answer_targets(references, rule, self._sizes.answers)
        width = max(map(len, earned))
        padded = [[*each.items(), *[(0, 0.0)] * (width - len(each))] for each in earned]
        pairs_QS2 = torch.tensor(padded)
        return answers, Targets(
            answers_AE=torch.from_numpy(self._text.encode([each.display for each in answers])),
            answer_QS=pairs_QS2[..., 0].long(),
            score_QS=pairs_QS2[..., 1].contiguous(),
        )
