"""Retrieval for the commands, the service and Python programs."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from kg.errors import GraphReplacedError, KgvqaError
from kg.store import GraphInfo
from kgvqa import pretrained, vision
from kgvqa.queries import MAX_PATHS, Request, checked
from kgvqa.workspace import Workspace
from retrieval.cache import chunks
from retrieval.knowledge import Knowledge
from retrieval.retriever import QUERIES_PER_SEARCH, Query, Retrieved, Retriever

T = TypeVar("T")
Image = Path | str | bytes
Requests = Iterable[Request | Mapping[str, Any]]


class Engine:
    """Finds the facts that join a question to a picture, in the workspace's newest graph.

    The workspace is by default the one that the environment names. Models are loaded at the first
    call and kept. Threads may share an engine. With `cache_texts`, the vectors of questions and
    paths are kept on disk for later processes.
    """

    def __init__(self, workspace: Workspace | None = None, *, cache_texts: bool = False) -> None:
        self._store = (workspace or Workspace.from_environment()).graph_store
        self._text = pretrained.text_encoder(pretrained.text_model_name(), cache_texts)
        self._retriever: Retriever | None = None
        self._keeps_warm = False
        self._turn = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *fault: object) -> None:
        self.close()

    @property
    def store(self) -> str:
        """Where the graph is kept."""
        return self._store.place

    def health(self) -> GraphInfo | None:
        """The graph that the next call will search, or None before the first ingest."""
        return self._store.info()

    def paths(
        self,
        question: str,
        *,
        labels: Sequence[str] | None = None,
        image: Image | None = None,
        k: int = 10,
    ) -> Retrieved:
        """The best `k` paths to the picture's `labels`, or to the objects found in `image`."""
        request = checked({"question": question, "labels": labels, "image": image})
        return next(self.paths_batch([request], k=k))

    def paths_batch(self, requests: Requests, *, k: int = 10) -> Iterator[Retrieved]:
        """One result for each request, in order and as they are found."""
        for part in chunks(self._queries(requests, k), QUERIES_PER_SEARCH):
            yield from self._on_newest(partial(_listed, Retriever.top_paths, part))

    def all_paths(
        self, question: str, *, labels: Sequence[str] | None = None, image: Image | None = None
    ) -> Retrieved:
        """Every walk of one or two edges from a question entity to an image entity."""
        request = checked({"question": question, "labels": labels, "image": image})
        return self._on_newest(partial(_listed, Retriever.all_paths, self._queries([request])))[0]

    def knowledge(
        self,
        question: str,
        *,
        labels: Sequence[str] | None = None,
        image: Image | None = None,
        k: int = 10,
    ) -> Knowledge:
        """The best `k` paths, encoded as a model is given them."""
        return self.encode([self.paths(question, labels=labels, image=image, k=k)], k).only()

    def knowledge_batch(self, requests: Requests, *, k: int = 10) -> Knowledge:
        """The same with a leading axis, and room for the largest `k` among the requests."""
        asked = _checked_all(requests)
        count = max((request.k or k for request in asked), default=k)
        return self.encode(list(self.paths_batch(asked, k=k)), count)

    def encode(self, found: Sequence[Retrieved], k: int) -> Knowledge:
        """The tensors of the first `k` paths of each result."""
        with self._turn:
            return Knowledge.of(
                [each._replace(paths=each.paths[:k]) for each in found], k, self._text
            )

    def warm_up(self) -> None:
        """Load now what would slow the first questions, and again after each ingest."""
        self._keeps_warm = True
        if self.health():
            self._on_newest(Retriever.warm_up)

    def close(self) -> None:
        with self._turn:
            if self._retriever:
                self._retriever.graph.close()
            self._retriever = None

    def _queries(self, requests: Requests, k: int = 10) -> list[Query]:
        if not (isinstance(k, int) and 1 <= k <= MAX_PATHS):
            raise KgvqaError(f"k must be a whole number from 1 to {MAX_PATHS:,}.")
        asked = _checked_all(requests)
        if any(request.labels is None for request in asked):
            self._on_newest(lambda _: None)  # a missing graph should not wait for the detector
            asked = vision.labelled(asked)
        return [Query(each.question, tuple(each.labels or ()), each.k or k) for each in asked]

    def _on_newest(self, search: Callable[[Retriever], T]) -> T:
        with self._turn:
            stale = self._retriever is None or self._retriever.graph.info != self._store.info()
            while True:
                try:
                    return search(
                        self._retriever if self._retriever and not stale else self._open()
                    )
                except GraphReplacedError:
                    stale = True

    def _open(self) -> Retriever:
        graph = self._store.open()
        if self._retriever is None:
            self._retriever = Retriever(graph, self._text)
        else:
            self._retriever.graph.close()
            self._retriever.use(graph)
        if self._keeps_warm:
            self._retriever.warm_up()
        return self._retriever


def _checked_all(requests: Requests) -> list[Request]:
    return [checked(request, f"Request {number}: ") for number, request in enumerate(requests)]


def _listed(
    search: Callable[[Retriever, Sequence[Query]], Iterator[Retrieved]],
    queries: Sequence[Query],
    retriever: Retriever,
) -> list[Retrieved]:
    return list(search(retriever, queries))
