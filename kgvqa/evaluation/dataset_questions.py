"""A data set's questions with their pictures, labels and ranked paths, for any outside model."""

from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from ingest.datasets.records import Question, QuestionId
from kg.errors import KgvqaError
from kgvqa.context.builder import ContextBuilder
from kgvqa.context.dataset_samples import samples_of
from kgvqa.datasets import splits, storage
from kgvqa.datasets.dataset import Dataset
from kgvqa.datasets.ingestion import require_dataset
from kgvqa.datasets.tasks import Task, task_named
from kgvqa.graph.ingestion import require_graph
from kgvqa.pretrained import model_names
from kgvqa.pretrained.loading import text_encoder
from kgvqa.requests import MAX_PATHS
from kgvqa.vision.pipeline import ImagePipeline
from kgvqa.workspace.layout import Workspace
from retrieval.cache import chunks
from retrieval.retriever import QUERIES_PER_SEARCH, Retriever


class DatasetQuestion(NamedTuple):
    id: QuestionId
    text: str
    image: Path | None
    """None if the data set was ingested without that file."""
    labels: list[str]
    paths: list[str]
    """In words, best first."""
    choices: list[str]
    answers: list[str]
    """The references, but only of the training split."""

    def to_json(self) -> dict[str, Any]:
        """`question_id`, `text` and `image` are the keys of LLaVA's question files."""
        values = self._asdict()
        return {"question_id": values.pop("id"), **values, "image": self.image and str(self.image)}


def questions(
    dataset: str,
    split: str | None = None,
    *,
    fold: int | str | None = None,
    k: int = 10,
    workspace: Workspace | None = None,
) -> Iterator[DatasetQuestion]:
    """Those of `split`, by default the scored one, each with its best `k` paths."""
    if not (isinstance(k, int) and 0 <= k <= MAX_PATHS):
        raise KgvqaError(f"k must be a whole number from 0 to {MAX_PATHS:,}.")
    workspace, task = workspace or Workspace.from_environment(), task_named(dataset)
    number = task.one_fold(None if fold is None else str(fold))
    ingested = require_dataset(workspace, task)
    name = splits.split_named(task, ingested.splits, split or task.scored_split, number)
    if k:
        require_graph(workspace)
    asked = ingested.available(name)
    return _each(workspace, task, ingested, asked, k, name == task.train_split(number))


def _each(
    workspace: Workspace,
    task: Task,
    dataset: Dataset,
    asked: list[Question],
    k: int,
    with_answers: bool,
) -> Iterator[DatasetQuestion]:
    files = task.reader.image_files(storage.folders_of(workspace, task.name), dataset.pictures)
    text, images = (
        text_encoder(model_names.text_model()),
        ImagePipeline(workspace.graph_store, dataset.pictures.extractor),
    )
    with closing(workspace.graph_store.open()) if k else nullcontext() as graph:
        builder = ContextBuilder(text, Retriever(graph, text) if graph else None, images.tagger)
        for part in chunks(asked, QUERIES_PER_SEARCH):
            samples = builder.tagged(samples_of(dataset, part))
            found = builder.confident_paths(samples, k)
            for question, sample, each in zip(part, samples, found, strict=True):
                yield DatasetQuestion(
                    id=question.id,
                    text=question.text,
                    image=files.get(question.image),
                    labels=list(sample.picture.detections.confident_labels()),
                    paths=[path.text for path in each.paths],
                    choices=list(question.choices),
                    answers=list(question.written_answers) if with_answers else [],
                )
