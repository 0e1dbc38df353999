"""Bringing data sets into a workspace."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ingest.datasets import own
from ingest.datasets.records import EXTRA, Question
from kg.errors import KgvqaError
from kg.files import locked
from kgvqa.console import say
from kgvqa.datasets import leakage, storage
from kgvqa.datasets.dataset import Dataset, GoldGraph, StoredPicture
from kgvqa.datasets.splits import is_partial
from kgvqa.datasets.tasks import TASKS, Task, task_named
from kgvqa.datasets.visual_sources import (
    Wanted,
    from_detections,
    from_features,
    from_graphs,
    from_pixels,
)
from kgvqa.pretrained import model_names
from kgvqa.vision import extraction
from kgvqa.workspace.downloads import downloading
from kgvqa.workspace.layout import Workspace
from kgvqa.workspace.listings import datasets, unused_features
from supervqa.data.feature_store import writing_store


class Files(NamedTuple):
    """What the user has of a data set. The rest is downloaded."""

    folder: Path | None = None
    detections: Path | None = None
    features: Sequence[Path] = ()
    extra: Sequence[Path] = ()
    pixels: bool = False
    """Whether to look at the pictures although there are gold scene graphs."""


def ingest_dataset(
    workspace: Workspace, name: str, files: Files, available_only: bool = False
) -> dict[str, Any]:
    task = task_named(name)
    folders = [files.folder] if files.folder else _question_folders(workspace, task)
    digests: Mapping[str, Sequence[str]] = {}
    notes: dict[str, Any] = {}
    if task.name in TASKS:
        questions = task.reader.questions(folders)
    else:
        others = [*files.features, *filter(None, [files.detections])]
        questions, digests, split_by, skipped = own.read(folders[0], extraction.digests, others)
        notes = {"split_by": split_by, "skipped": skipped}
    questions += _extra_questions(task, files.extra, questions)
    if not questions:
        raise KgvqaError("The data set has no questions. Use its official files.")
    wanted = _wanted(task, questions, available_only)
    graphs = {
        image: GoldGraph(StoredPicture.of(graph).detections, split == "train")
        for image, split, graph in task.reader.graphs(folders)
    }
    with locked(workspace.features_lock):
        with writing_store(workspace.features) as writer:
            faults: list[str] = []
            if files.features:
                pictures = from_features(files.features, files.detections, wanted, writer)
            elif files.detections:
                pictures = from_detections(files.detections, wanted)
            elif graphs and not files.pixels:
                pictures = from_graphs(graphs, wanted)
            else:
                if not files.folder and task.reader.download_images:
                    with downloading(workspace, task.name, _dataset_by_hand(task)) as downloads:
                        folders = task.reader.download_images(downloads, wanted.names)
                photos = _photos(task, folders, wanted)
                pictures, faults = from_pixels(photos, _extractor(workspace, task), wanted, writer)
                digests = digests or extraction.digests(photos)
        left_out: list[Question] = []
        for split in wanted.absent(pictures):
            say(f"No picture of the split {split} is there, so no run can answer it.")
            left_out += [q for q in questions if split in q.splits and q.answers]
            questions = [question for question in questions if split not in question.splits]
        dataset = Dataset.of(task.name, questions, pictures, graphs)
        leakage.keep_before_replacing(workspace, task.name)
        summary = storage.save_dataset(
            workspace, replace(dataset, digests=digests, left_out=left_out), folders
        )
        for path in unused_features(workspace):
            path.unlink()
    return summary | {
        "splits": {split: len(dataset.available(split)) for split in dataset.splits},
        "partial": any(is_partial(task, dataset, fold, dataset.splits) for fold in task.folds),
        "failures": faults,
        **notes,
    }


def _extractor(workspace: Workspace, task: Task) -> extraction.Extractor:
    """In the precision of the workspace's other photos, so that their runs can read these."""
    seen = {
        x["name"]: x["extractor"] for x in datasets(workspace) if x["visual_source"] == "pixels"
    }
    earlier = seen.get(task.name) or next(reversed(seen.values()), None)
    detector = model_names.continuing(model_names.detector(), earlier and earlier.split()[0])
    return extraction.Extractor(detector, model_names.continuing(model_names.tagger(), earlier))


def _wanted(task: Task, questions: Sequence[Question], available_only: bool) -> Wanted:
    needed = {EXTRA, *map(task.train_split, task.folds), *map(task.test_split, task.folds)}
    required, optional = set(), defaultdict(set)
    for question in questions:
        if not question.splits or needed.intersection(question.splits):
            required.add(question.image)
        else:
            optional[question.splits[0]].add(question.image)
    spare = {split: frozenset(images) for split, images in optional.items()}
    return Wanted(frozenset(required), available_only, spare)


def _extra_questions(task: Task, paths: Sequence[Path], known: list[Question]) -> list[Question]:
    questions = []
    for number, path in enumerate(paths, 1):
        if task.reader.extra is None:
            raise KgvqaError(f"{task.name} takes no further question files. Leave out --extra.")
        for question in task.reader.extra(path, known):
            question.id = f"extra{number}-{question.id}"
            questions.append(question)
    return questions


def _photos(task: Task, folders: Sequence[Path], wanted: Wanted) -> dict[str, Path]:
    files = task.reader.image_files(folders, wanted.names)
    instead = "--detections or --features file to use in their place"
    wanted.check(files, f"no file under {folders[0]}, and there is no {instead}")
    return files


def require_dataset(workspace: Workspace, task: Task) -> Dataset:
    while (dataset := storage.load_dataset(workspace, task.name)) is None:
        if task.name in TASKS:
            say(f"{task.name} has not been ingested, so its official files come first.")
        ingest_dataset(workspace, task.name, Files())
    return dataset


def official_questions(workspace: Workspace, task: Task) -> list[Question]:
    return task.reader.questions(_question_folders(workspace, task))


def _question_folders(workspace: Workspace, task: Task) -> list[Path]:
    if task.reader.download_questions is None and task.name in TASKS:
        raise KgvqaError(
            f"The official host of {task.name} no longer serves it. Get its files from a mirror, "
            f"and run `{_dataset_by_hand(task)}`."
        )
    if task.reader.download_questions is None:
        raise KgvqaError(
            f"There is no data set called {task.name!r} to use or to download. Choose from "
            f"{', '.join(TASKS)}, or load your own with `{_dataset_by_hand(task)}`."
        )
    with downloading(workspace, task.name, _dataset_by_hand(task)) as downloads:
        return task.reader.download_questions(downloads)


def _dataset_by_hand(task: Task) -> str:
    return f"kgvqa ingest dataset {task.name} --from DIR"
