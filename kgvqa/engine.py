"""Paths and answers for the commands, the service and Python programs."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ingest.detections import Detections, Picture
from kg.errors import GraphReplacedError, KgvqaError
from kg.info import GraphInfo
from kgvqa.answering.answer import Answer
from kgvqa.answering.graph_answerer import GraphAnswerer
from kgvqa.answering.name_answerer import NameAnswerer
from kgvqa.answering.photo_answerer import PhotoAnswerer
from kgvqa.answering.pipeline import WHOLE, Answerer, Variant, answer
from kgvqa.answering.screening import EmptyQuestionScreen, PhotoScreen
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.focus import focus_of, is_only_about_this
from kgvqa.context.samples import Sample
from kgvqa.errors import as_kgvqa_error
from kgvqa.pretrained import loading, model_names
from kgvqa.requests import MAX_PATHS, WHAT_IS_THIS, Request, checked, require_pictures
from kgvqa.vision import extraction
from kgvqa.vision.boxes import part_of, shares_within
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.vlm.choice import chosen_model
from kgvqa.vlm.interface import VisionLanguageModel
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.runs import model_folders
from retrieval.cache import chunks
from retrieval.encoders.pairs import PairEncoder
from retrieval.knowledge import Knowledge
from retrieval.retriever import QUERIES_PER_SEARCH, Query, Retrieved, Retriever

if TYPE_CHECKING:
    from kgvqa.inputs.spec import InputSpec
    from retrieval.queries.reader import TableReader
    from supervqa.models.own import OwnModule
    from supervqa.run import Run

_QUESTIONS_AT_ONCE = 1024
_PHOTOS_AT_ONCE = 4

Image = Path | str | bytes
Search = Callable[[Retriever, Sequence[Query]], Iterator[Retrieved]]
Requests = Iterable[Request | Mapping[str, Any]]


class Engine:
    """Finds facts and answers for a question about a picture, in the workspace's newest graph.

    The workspace is by default the one that the environment names. Models are loaded at the first
    call and kept. Threads may share an engine. `run`, a name or a folder, is what `ask` answers
    with, and `model` is its class if that is your own. With `cache_texts`, the vectors of questions
    and paths are kept on disk.
    """

    def __init__(
        self,
        workspace: Workspace | None = None,
        *,
        run: str | Path | None = None,
        model: str | OwnModule | None = None,
        cache_texts: bool = False,
    ) -> None:
        workspace = workspace or Workspace.from_environment()
        self._store = workspace.graph_store
        if model and run is None:
            raise KgvqaError("--model names the class of a run. Give that run with --run.")
        self.run: Run | None = None
        self._spec: InputSpec | None = None
        if run is not None:
            self.run, self._spec = _loaded(workspace, run, model)
        text_model = self._spec.text_model if self._spec else model_names.text_model()
        self._text = self._table_text = loading.text_encoder(text_model, cache_texts)
        self._pairs: PairEncoder | None = None
        self._retriever: Retriever | None = None
        self.images = ImagePipeline(
            self._store, self.run.origin.get("extractor") if self.run else None
        )
        self.vlm = chosen_model(cache_texts)
        self._answerers: dict[tuple[Variant, bool], list[Answerer]] = {}
        self._tables: TableReader | None = None
        self._keeps_warm = False
        self._lock = threading.Lock()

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
        with self._lock:
            encode = partial(self._text.encode, description="Encoding paths")
            return Knowledge.of([each._replace(paths=each.paths[:k]) for each in found], k, encode)

    def ask(
        self,
        question: str,
        *,
        labels: Sequence[str] | None = None,
        image: Image | None = None,
        k: int = 5,
        only_facts: bool = False,
        box: Sequence[float] | None = None,
    ) -> Answer:
        """The answer, with at most `k` paths that support it. It needs no picture."""
        request = {"question": question, "labels": labels, "image": image, "only_facts": only_facts}
        return next(self.ask_batch([checked(request | {"box": box})], k=k))

    def ask_batch(self, requests: Requests, *, k: int = 5) -> Iterator[Answer]:
        """One answer for each request, in order."""
        asked = _checked_all(requests, k)
        is_slow = self.vlm and any(each.image is not None for each in asked)
        for part in chunks(asked, _PHOTOS_AT_ONCE if is_slow else _QUESTIONS_AT_ONCE):
            if self._needs_graph and not self._store.examples.version():
                self._require_graph()
            yield from self.ask_samples(self.samples(part), [each.k or k for each in part])

    def ask_samples(
        self, samples: Sequence[Sample], citations: Sequence[int], variant: Variant = WHOLE
    ) -> list[Answer]:
        """For pictures that have been looked at already, such as a data set's."""
        looks, has_examples = bool(self._looks(variant)), bool(self._store.examples.version())
        names = NameAnswerer(defers=looks and not has_examples)

        def answers(retriever: Retriever | None) -> list[Answer]:
            if (key := (variant, retriever is None)) not in self._answerers:
                self._answerers[key] = self._new_answerers(retriever, variant)
            answerers = list(self._answerers[key])
            if retriever and retriever.graph.info.files:
                answerers.insert(1, self._table_answerer(retriever, variant))
            elif any(sample.only_facts for sample in samples):
                raise KgvqaError("You have no facts to answer from. Run `kgvqa ingest facts FILE`.")
            with as_kgvqa_error():
                return answer([names, *answerers], samples, citations)

        if all(names.takes(each, None) for each in samples):
            return answer([names], samples, citations)
        if self._needs_graph:
            is_model_enough = looks and has_examples and all(x.photo is not None for x in samples)
            opens_graph = not is_model_enough or self.health() is not None
        else:
            opens_graph = bool((info := self.health()) and info.files)
        if opens_graph:
            return self._on_newest(answers)
        with self._lock:
            return answers(None)

    def samples(self, requests: Sequence[Request]) -> list[Sample]:
        """For `ask_samples`."""
        samples = []
        # In small parts, so that a photo is recognised while its patches are still at hand.
        for few in chunks(requests, extraction.RECENT_PHOTOS):
            filled = list(map(self._filled, few))
            others = [request for request, x in zip(few, filled, strict=True) if x is None]
            pictures = iter(self.images.requested(others))
            for request, picture in zip(few, filled, strict=True):
                sample = _sample(request, picture or next(pictures), self.images)
                samples.append(sample._replace(picture_id=(sample.picture_id, picture is None)))
        return samples

    def look(self, image: Image) -> Detections:
        """A photo's size, its objects and your own things with their boxes, and its tags."""
        return self.images.seen([image if isinstance(image, bytes) else Path(image)])[0]

    def identify(self, image: Image, box: Sequence[float] | None = None) -> Answer:
        """What "this" is in a photo, or in a box of it. It needs no graph."""
        request = checked({"question": WHAT_IS_THIS, "image": image, "box": box})
        return answer([NameAnswerer()], self.samples([request]), [1])[0]

    def unreadable(self, requests: Requests) -> dict[int, str]:
        """Say by position which photos of a batch cannot be read."""
        photos = {
            n: x.image for n, x in enumerate(_checked_all(requests, 1)) if x.image is not None
        }
        faults = extraction.faults_of(list(dict.fromkeys(photos.values())))
        return {n: str(faults[photo]) for n, photo in photos.items() if photo in faults}

    def warm_up(self) -> None:
        """Load now what would slow the first questions, and again after each ingest."""
        self._keeps_warm = True
        if self.health():
            self._on_newest(Retriever.warm_up)
            if not (self._spec and self._spec.extractor):
                self.ask("What is this used for?", labels=["cup"])

    def close(self) -> None:
        with self._lock:
            if self._retriever:
                self._retriever.graph.close()
            self._retriever = self._tables = None
            self._answerers.clear()

    def _filled(self, request: Request) -> Picture | None:
        """The detector is left out where one of the user's things is all that is asked about."""
        if request.image is None or not request.is_detected or request.box or self.run:
            return None
        if self.images.recogniser().version is None:
            return None
        is_enough = is_only_about_this(request.question, self.images.extractor.detector_classes())
        return self.images.filled(request.image) if is_enough else None

    def _queries(self, requests: Requests, k: int = 10) -> list[Query]:
        require_pictures(asked := _checked_all(requests, k))
        if photos := [request.image for request in asked if request.image is not None]:
            self._require_graph()
        seen = (each.confident_labels() for each in self.images.seen(photos))
        return [
            Query(
                each.question,
                next(seen) if each.labels is None else tuple(each.labels),
                each.k or k,
            )
            for each in asked
        ]

    def _each(self, search: Search, queries: Sequence[Query]) -> Iterator[Retrieved]:
        for part in chunks(queries, QUERIES_PER_SEARCH):
            # The database has answered for a whole part before its first result. The rest are
            # handed over one by one: piled up, they would set off full garbage collections.
            found, others = self._on_newest(partial(_begun, search, part))
            while found:
                yield found
                with self._lock:
                    found = next(others, None)

    def _require_graph(self) -> None:
        """Asked before the detector, which would make the error wait."""
        self._on_newest(lambda _: None)

    @property
    def _needs_graph(self) -> bool:
        return self.run is None or self.run.config.model.paths > 0

    def _looks(self, variant: Variant) -> VisionLanguageModel | None:
        return None if "vlm" in variant.without else self.vlm

    def _new_answerers(self, retriever: Retriever | None, variant: Variant) -> list[Answerer]:
        """The tables are asked after the first of them."""
        retriever = retriever if self._needs_graph and "graph" not in variant.without else None
        builder = ContextBuilder(self._text, retriever, self.images.tagger, own_facts=False)
        run, is_users = None, False
        if self.run and self._spec and "run" not in variant.without:
            from kgvqa.answering.run_answerer import RunAnswerer
            from kgvqa.datasets.tasks import TASKS

            run = RunAnswerer(self.run, self._spec, builder)
            is_users = self.run.origin["dataset"] not in TASKS
        first, last = EmptyQuestionScreen(builder), run or GraphAnswerer(builder)
        if (model := self._looks(variant)) is None:
            return [first, last]
        photos = PhotoAnswerer(model, builder, run, is_users, variant.held_out)
        return [first, PhotoScreen(model, builder), photos, last]

    def _table_answerer(self, retriever: Retriever, variant: Variant) -> Answerer:
        from kgvqa.answering.table_answerer import TableAnswerer

        self._tables = self._tables or self._new_table_reader(retriever)
        builder = ContextBuilder(self._text, None, self.images.tagger)
        return TableAnswerer(self._tables, builder, defers=bool(self._looks(variant)))

    def _new_table_reader(self, retriever: Retriever) -> TableReader:
        from retrieval.queries.model import QueryModel
        from retrieval.queries.reader import TableReader

        facts, model = self._store.own_facts(), QueryModel.load()
        if self._store.info() != retriever.graph.info:
            raise GraphReplacedError
        text_model = model_names.fastest(model.text_model)
        if self._table_text.identity != model_names.identity(text_model):
            self._table_text = loading.text_encoder(text_model, self._text.caches_texts)
        assert model.reranker
        self._pairs = self._pairs or loading.pair_encoder(
            model_names.fastest(model.reranker.pair_model)
        )
        return TableReader(retriever.graph, facts, self._table_text, self._pairs, model)

    def _on_newest[T](self, search: Callable[[Retriever], T]) -> T:
        with self._lock:
            stale = self._retriever is None or self._retriever.graph.info != self._store.info()
            while True:
                try:
                    retriever = self._retriever if self._retriever and not stale else self._open()
                    return search(retriever)
                except GraphReplacedError:
                    stale = True

    def _open(self) -> Retriever:
        graph, self._tables = self._store.open(), None
        if self._retriever is None:
            self._retriever = Retriever(graph, self._text)
        else:
            self._retriever.graph.close()
            self._retriever.use(graph)
        if self._keeps_warm:
            self._retriever.warm_up()
        return self._retriever


def _loaded(
    workspace: Workspace, name: str | Path, model: str | OwnModule | None
) -> tuple[Run, InputSpec]:
    """Of a run of several folds, the first fold's model."""
    from kgvqa.inputs.spec import InputSpec
    from supervqa.hardware import best_device
    from supervqa.models.own import own_module
    from supervqa.run import Run

    with as_kgvqa_error():
        best_device()  # a wrong KGVQA_DEVICE is reported now, not at each question
        run = Run.load(model_folders(workspace, name)[1][0], own_module(model))
    return run, InputSpec.of(run)


def _sample(request: Request, picture: Picture, images: ImagePipeline) -> Sample:
    photo, box, focus = request.image, None, None
    if photo is not None and request.is_detected:
        box = request.box and shares_within(request.box, picture.detections)
        focus = focus_of(request.question, photo, picture, box, images)
    elif photo is not None:
        box = part_of(photo, request.box)
    key = photo if request.is_detected else tuple(request.labels or ())
    return Sample(
        request.question,
        picture,
        key if request.has_picture else (None, request.question),
        photo,
        has_picture=request.has_picture,
        only_facts=request.only_facts,
        focus=focus,
        box=box,
    )


def _checked_all(requests: Requests, k: int) -> list[Request]:
    if not (isinstance(k, int) and 1 <= k <= MAX_PATHS):
        raise KgvqaError(f"k must be a whole number from 1 to {MAX_PATHS:,}.")
    return [checked(request, f"Request {number}: ") for number, request in enumerate(requests)]


def _begun(
    search: Search, queries: Sequence[Query], retriever: Retriever
) -> tuple[Retrieved | None, Iterator[Retrieved]]:
    results = search(retriever, queries)
    return next(results), results
