"""Bringing the graph and data sets into a workspace."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock

from ingest import conceptnet
from ingest.datasets.records import Question
from ingest.detections import Picture, read_detections
from ingest.download import RemoteFile, download
from ingest.photos import PhotoError
from kg.errors import KgvqaError
from kgvqa import catalogue, vision
from kgvqa.console import progress, say
from kgvqa.dataset import Dataset
from kgvqa.tasks import TASKS, Task, task_named
from kgvqa.workspace import Workspace


def ingest_conceptnet(workspace: Workspace, source: str | None) -> dict[str, Any]:
    store = workspace.graph_store
    if workspace.neo4j:
        store.info()  # a wrong password should not wait for a download
    with _dump_file(workspace, source) as path:
        dump = conceptnet.read_dump(path, progress)
    info = dump.tables.info
    say(f"Writing {info.edges:,} edges to {store.place}")
    store.publish(dump.tables, progress)
    return {
        "concepts": info.concepts,
        "edges": info.edges,
        "relations": info.relations,
        "rows": dump.rows,
        "dropped": dump.dropped,
        "store": store.place,
    }


def ingest_dataset(
    workspace: Workspace,
    name: str,
    folder: Path | None = None,
    detections: Path | None = None,
    available_only: bool = False,
) -> dict[str, Any]:
    task = task_named(name)
    folders = [folder] if folder else _question_folders(workspace, task)
    questions = task.reader.questions(folders)
    names = {question.image for question in questions}
    faults: list[str] = []
    if detections:
        pictures = read_detections(detections, names)
        _require_images(names, set(pictures), available_only, f"no line in {detections}")
    else:
        if not folder and task.reader.download_images:
            with _downloading(workspace, task.name, _dataset_by_hand(task)) as downloads:
                folders = task.reader.download_images(downloads, names)
        files = task.reader.image_files(folders, sorted(names))
        lack = (
            f"no file under {folders[0]}, and there is no --detections file to use in their place"
        )
        _require_images(names, set(files), available_only, lack)
        seen = dict(zip(files, vision.look_at(list(files.values())), strict=True))
        pictures = {image: each for image, each in seen.items() if isinstance(each, Picture)}
        faults = [str(each) for each in seen.values() if isinstance(each, PhotoError)]
        for fault in faults:
            say(fault)
        lack = "a file that cannot be read (listed above); the others are done, and are kept"
        _require_images(set(files), set(pictures), available_only, lack)
    dataset = Dataset(
        name=task.name,
        questions=questions,
        pictures=pictures,
        extractor=None if detections else vision.extractor(),
    )
    splits = sorted({split for question in questions for split in question.splits})
    return catalogue.save_dataset(workspace, dataset) | {
        "splits": {split: len(dataset.available(split)) for split in splits},
        "partial": any(task.is_partial(dataset, fold) for fold in task.folds),
        "failures": faults,
    }


def require_graph(workspace: Workspace) -> None:
    if workspace.graph_store.info() is None:
        say("There is no graph yet, so ConceptNet comes first.")
        ingest_conceptnet(workspace, None)


def require_dataset(workspace: Workspace, task: Task) -> Dataset:
    while (dataset := catalogue.load_dataset(workspace, task.name)) is None:
        if task.name in TASKS:
            say(f"{task.name} has not been ingested, so its official files come first.")
        ingest_dataset(workspace, task.name)
    return dataset


def official_questions(workspace: Workspace, task: Task) -> list[Question]:
    return task.reader.questions(_question_folders(workspace, task))


def _question_folders(workspace: Workspace, task: Task) -> list[Path]:
    if task.reader.download_questions is None:
        raise KgvqaError(
            f"There is no data set called {task.name!r} to use or to download. Choose from "
            f"{', '.join(TASKS)}, or load your own with `{_dataset_by_hand(task)}`."
        )
    with _downloading(workspace, task.name, _dataset_by_hand(task)) as downloads:
        return task.reader.download_questions(downloads)


def _dataset_by_hand(task: Task) -> str:
    return f"kgvqa ingest dataset {task.name} --from DIR"


def _require_images(names: set[str], found: set[str], available_only: bool, lack: str) -> None:
    missing = names - found
    if not names:
        raise KgvqaError("The data set has no questions. Use its official files.")
    if missing and not (available_only and found):
        remedy = "Pass --available-only to go on without them." if found else "Check the path."
        raise KgvqaError(
            f"{len(missing)} of {len(names)} images, such as {min(missing)}, have {lack}. {remedy}"
        )


@contextmanager
def _dump_file(workspace: Workspace, source: str | None) -> Iterator[Path]:
    official = conceptnet.OFFICIAL_DUMP
    if source is not None and not source.lower().startswith(("http://", "https://")):
        yield Path(source).expanduser()
    elif source in (None, official.url):
        with _downloading(workspace, "conceptnet", "kgvqa ingest conceptnet FILE") as downloads:
            path = download(official, downloads)
        yield path
    else:
        # With no checksum, a kept copy could not be told from a stale one.
        with TemporaryDirectory(prefix="kgvqa-") as folder:
            yield download(RemoteFile(source), Path(folder))


@contextmanager
def _downloading(workspace: Workspace, name: str, by_hand: str) -> Iterator[Path]:
    with FileLock(workspace.downloads / f"{name}.lock"):
        try:
            yield workspace.downloads / name
        except KgvqaError as error:
            raise KgvqaError(f"{error} With a copy of your own, run `{by_hand}`.") from error
