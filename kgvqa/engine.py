"""Paths and answers for the commands, the service and Python programs."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ingest.detections import Detections, Picture
from ingest.photos import PhotoError
from kg.errors import GraphReplacedError, KgvqaError
from kg.store import GraphInfo
from kgvqa import model_names, pretrained, vision
from kgvqa.answering import Answer, EvidenceJudge, Judge, answer
from kgvqa.cases import Investigator
from kgvqa.queries import MAX_PATHS, Request, checked
from kgvqa.sight import Sight
from kgvqa.workspace import Workspace
from retrieval.cache import chunks
from retrieval.knowledge import Knowledge
from retrieval.retriever import QUERIES_PER_SEARCH, Query, Retrieved, Retriever
from retrieval.text import TextEncoder
from supervqa.errors import SuperVqaError
from supervqa.settings import ModelSettings

if TYPE_CHECKING:
    from kgvqa.scenes.judge import MachineJudge
    from supervqa.run import Run

_QUESTIONS_PER_VERDICT = 1024

Image = Path | str | bytes
Search = Callable[[Retriever, Sequence[Query]], Iterator[Retrieved]]
Requests = Iterable[Request | Mapping[str, Any]]


class Engine:
    """Finds facts and answers for a question about a picture, in the workspace's newest graph.

    The workspace is by default the one that the environment names. Models are loaded at the first
    call and kept. Threads may share an engine. `run`, a name or a folder, is what `ask` answers
    with. With `cache_texts`, the vectors of questions and paths are kept on disk.
    """

    def __init__(
        self,
        workspace: Workspace | None = None,
        *,
        run: str | Path | None = None,
        cache_texts: bool = False,
    ) -> None:
        workspace = workspace or Workspace.from_environment()
        self._store = workspace.graph_store
        self.run = None if run is None else _loaded(workspace, run)
        text_model = _text_model_of(self.run) if self.run else model_names.text_model()
        self._text = pretrained.text_encoder(text_model, cache_texts)
        self._retriever: Retriever | None = None
        self._sight = Sight(self._store)
        self._judge: Judge | None = None
        self._machine = _machine_of(self.run, self._text)
        self._graphless = Investigator(None)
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
        yield from self._each(Retriever.top_paths, self._queries(requests, k))

    def all_paths(
        self, question: str, *, labels: Sequence[str] | None = None, image: Image | None = None
    ) -> Retrieved:
        """Every walk of one or two edges from a question entity to an image entity."""
        request = checked({"question": question, "labels": labels, "image": image})
        return next(self.all_paths_batch([request]))

    def all_paths_batch(self, requests: Requests) -> Iterator[Retrieved]:
        """The same for each request, in order."""
        yield from self._each(Retriever.all_paths, self._queries(requests))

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
        asked = _checked_all(requests, k)
        count = max((request.k or k for request in asked), default=k)
        return self.encode(list(self.paths_batch(asked, k=k)), count)

    def encode(self, found: Sequence[Retrieved], k: int) -> Knowledge:
        """The tensors of the first `k` paths of each result."""
        with self._turn:
            encode = partial(self._text.encode, description="Encoding paths")
            return Knowledge.of([each._replace(paths=each.paths[:k]) for each in found], k, encode)

    def ask(
        self,
        question: str,
        *,
        labels: Sequence[str] | None = None,
        image: Image | None = None,
        k: int = 5,
    ) -> Answer:
        """The answer, with at most `k` paths that support it."""
        request = checked({"question": question, "labels": labels, "image": image})
        return next(self.ask_batch([request], k=k))

    def ask_batch(self, requests: Requests, *, k: int = 5) -> Iterator[Answer]:
        """One answer for each request, in order."""
        for part in chunks(_checked_all(requests, k), _QUESTIONS_PER_VERDICT):
            if self._needs_graph:
                self._require_graph()
            pictures = self._sight.pictures(part, tagged=self._machine is None)
            asked = zip((each.question for each in part), pictures, strict=True)
            yield from self._ask_about(list(asked), [each.k or k for each in part])

    def look(self, image: Image) -> Detections:
        """A photo's size, its objects with their boxes, and its tags."""
        [picture] = self._sight.seen([image if isinstance(image, bytes) else Path(image)])
        return picture.detections

    def unreadable(self, requests: Requests) -> dict[int, str]:
        """Look at the photos of a batch ahead of it, and say by position which cannot be read."""
        photos = {
            n: r.image for n, r in enumerate(_checked_all(requests, 1)) if r.image is not None
        }
        if photos and self._needs_graph:
            self._require_graph()
        seen = zip(photos, vision.look_at(list(photos.values())) if photos else (), strict=True)
        return {number: str(each) for number, each in seen if isinstance(each, PhotoError)}

    def warm_up(self) -> None:
        """Load now what would slow the first questions, and again after each ingest."""
        self._keeps_warm = True
        if self.health():
            self._on_newest(Retriever.warm_up)
            if not (self.run and self.run.origin["inputs"]["extractor"]):
                self.ask("What is this used for?", labels=["cup"])

    def close(self) -> None:
        with self._turn:
            if self._retriever:
                self._retriever.graph.close()
            self._retriever = self._judge = None

    def _queries(self, requests: Requests, k: int = 10) -> list[Query]:
        asked = _checked_all(requests, k)
        if any(request.labels is None for request in asked):
            self._require_graph()
            asked = self._sight.labelled(asked)
        return [Query(each.question, tuple(each.labels or ()), each.k or k) for each in asked]

    def _each(self, search: Search, queries: Sequence[Query]) -> Iterator[Retrieved]:
        for part in chunks(queries, QUERIES_PER_SEARCH):
            # The database has answered for a whole part before its first result. The rest are
            # handed over one by one: piled up, they would set off full garbage collections.
            found, others = self._on_newest(partial(_begun, search, part))
            while found:
                yield found
                with self._turn:
                    found = next(others, None)

    def _require_graph(self) -> None:
        """Asked before the detector, which would make the error wait."""
        self._on_newest(lambda _: None)

    @property
    def _needs_graph(self) -> bool:
        return self.run is None or self.run.settings.model.paths > 0

    def _ask_about(
        self, asked: Sequence[tuple[str, Picture]], citations: list[int]
    ) -> list[Answer]:
        def answers(retriever: Retriever | None) -> list[Answer]:
            self._judge = self._judge or self._new_judge(retriever)
            investigator = Investigator(retriever) if retriever else self._graphless
            return answer(asked, citations, investigator, self._text, self._judge)

        if self._needs_graph:
            return self._on_newest(answers)
        with self._turn:
            return self._machine(asked) if self._machine else answers(None)

    def _new_judge(self, retriever: Retriever | None) -> Judge:
        if self.run is None:
            return EvidenceJudge(self._sight.tagger)
        from kgvqa.run_judge import RunJudge

        sizes = self.run.settings.model
        assert isinstance(sizes, ModelSettings)
        return RunJudge(self.run, sizes, self._text, retriever, self._sight.tagger)

    def _on_newest[T](self, search: Callable[[Retriever], T]) -> T:
        with self._turn:
            stale = self._retriever is None or self._retriever.graph.info != self._store.info()
            while True:
                try:
                    retriever = self._retriever if self._retriever and not stale else self._open()
                    return search(retriever)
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


def _loaded(workspace: Workspace, name: str | Path) -> Run:
    """Of a run of several folds, the first fold's model."""
    from kgvqa.runs import model_folders
    from supervqa.hardware import best_device
    from supervqa.run import Run

    try:
        best_device()  # a wrong KGVQA_DEVICE is reported now, not at each question
        return Run.load(model_folders(workspace, name)[1][0])
    except SuperVqaError as error:
        raise KgvqaError(str(error)) from error


def _text_model_of(run: Run) -> str:
    from kgvqa.run_inputs import Inputs

    return Inputs.of(run).text_model


def _machine_of(run: Run | None, text: TextEncoder) -> MachineJudge | None:
    if run is None or isinstance(sizes := run.settings.model, ModelSettings):
        return None
    from kgvqa.scenes.judge import MachineJudge

    return MachineJudge(run, sizes, text)


def _checked_all(requests: Requests, k: int) -> list[Request]:
    if not (isinstance(k, int) and 1 <= k <= MAX_PATHS):
        raise KgvqaError(f"k must be a whole number from 1 to {MAX_PATHS:,}.")
    return [checked(request, f"Request {number}: ") for number, request in enumerate(requests)]


def _begun(
    search: Search, queries: Sequence[Query], retriever: Retriever
) -> tuple[Retrieved | None, Iterator[Retrieved]]:
    results = search(retriever, queries)
    return next(results), results
