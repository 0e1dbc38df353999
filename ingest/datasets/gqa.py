"""GQA (Hudson and Manning, CVPR 2019): the balanced questions, and the scene graphs.

A question's `semantic` program and its `fullAnswer` give the answer away, and are never read.
"""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct
from pydantic import ValidationError

from ingest.datasets.records import EXTRA, Question, Reader, find_file, optional_file
from ingest.detections import SceneGraph
from ingest.download import Downloads, RemoteFile
from ingest.files import first_fault, read_json, read_json_members
from kg.errors import KgvqaError

URL = "https://downloads.cs.stanford.edu/nlp/data/gqa"

_WHAT_THINGS_SHARE = "color", "material", "shape"
_LAYOUT = "GQA's questions, keyed by id"


class _Types(Struct, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _Groups(Struct, rename={"overall": "global"}, gc=False):
    overall: str | None = None


class _Question(Struct, rename="camel", gc=False):
    image_id: str
    question: str
    answer: str | None = None
    is_balanced: bool = True
    types: _Types | None = None
    groups: _Groups | None = None
    entailed: list[str] = []


class _Choices(Struct, gc=False):
    valid: tuple[str, ...]
    plausible: tuple[str, ...]


class _Relation(Struct, gc=False):
    name: str
    object: str


class _Object(Struct, gc=False):
    name: str
    x: float
    y: float
    w: float
    h: float
    attributes: list[str] = []
    relations: list[_Relation] = []


class _Graph(Struct, gc=False):
    width: float
    height: float
    objects: dict[str, _Object]
    location: str | None = None
    weather: str | None = None


def _entries(path: Path) -> dict[str, _Question]:
    return read_json(path, dict[str, _Question], _LAYOUT)


def _question(key: str, entry: _Question, split: str, **details: Any) -> Question:
    answers = [] if entry.answer is None else [sys.intern(entry.answer)]
    return Question(
        id=key,
        image=f"{entry.image_id}.jpg",
        text=entry.question,
        answers=answers,
        written_answers=answers,
        category=entry.types.structural if entry.types else None,
        splits=[split],
        details={name: value for name, value in details.items() if value},
    )


@contextmanager
def _optional(metrics: str) -> Iterator[None]:
    try:
        yield
    except KgvqaError as error:
        logging.getLogger("kgvqa").warning(f"{error} Until then, scores will lack {metrics}.")


def _scored_split(folders: Sequence[Path], path: Path, split: str) -> Iterator[Question]:
    """With what the metrics need, and the unbalanced questions that consistency asks about."""
    entries = _entries(path)
    choices = {}
    if found := optional_file(folders, f"{split}_choices.json"):
        with _optional("validity and plausibility"):
            listed = read_json_members(found, entries, _Choices, "GQA's choices, keyed by id")
            # The questions of one group have the same long lists.
            shared: dict[tuple[str, ...], tuple[str, ...]] = {}
            choices = {
                key: _Choices(*(shared.setdefault(x, x) for x in (own.valid, own.plausible)))
                for key, own in listed
            }
    if found := optional_file(folders, f"{split}_all_questions.json"):
        with _optional("consistency"):
            entailed = {
                key for entry in entries.values() for key in entry.entailed
            } - entries.keys()
            entries |= dict(read_json_members(found, entailed, _Question, _LAYOUT))
    for key, entry in entries.items():
        if not entry.is_balanced:
            yield _question(key, entry, split, unscored=True)
            continue
        types, own = entry.types or _Types(), choices.get(key)
        if own and "Common" in (types.detailed or ""):
            own = _Choices(_WHAT_THINGS_SHARE, _WHAT_THINGS_SHARE)
        yield _question(
            key,
            entry,
            split,
            semantic_type=types.semantic,
            detailed_type=types.detailed,
            group=entry.groups and entry.groups.overall,
            entailed=[other for other in entry.entailed if other != key],
            choices=own and {"valid": own.valid, "plausible": own.plausible},
        )


def _read(folders: Sequence[Path]) -> list[Question]:
    path = find_file(folders, "val_balanced_questions.json")
    questions = list(_scored_split(folders, path, "val"))
    for split in ("testdev", "test"):
        if found := optional_file(folders, f"{split}_balanced_questions.json"):
            questions += _scored_split(folders, found, split)
    entries = _entries(find_file(folders, "train_balanced_questions.json"))
    return [*(_question(key, entry, "train") for key, entry in entries.items()), *questions]


def _read_extra(path: Path, known: Sequence[Question]) -> list[Question]:
    return [_question(key, entry, EXTRA) for key, entry in _entries(path).items()]


def _scene_graph(graph: _Graph) -> SceneGraph:
    """The location and the weather are objects without a box."""
    numbers = {key: number for number, key in enumerate(graph.objects)}
    objects: list[dict[str, Any]] = [
        {"label": o.name, "box": (o.x, o.y, o.x + o.w, o.y + o.h), "attributes": o.attributes}
        for o in graph.objects.values()
    ]
    settings = (("location", graph.location), ("weather", graph.weather))
    objects += [{"label": name, "attributes": [value]} for name, value in settings if value]
    relations = [
        (source, relation.name, numbers[relation.object])
        for source, each in enumerate(graph.objects.values())
        for relation in each.relations
        if relation.object in numbers
    ]
    sides = {"width": graph.width, "height": graph.height}
    return SceneGraph.model_validate({"objects": objects, "relations": relations, **sides})


def _graphs(folders: Sequence[Path]) -> Iterator[tuple[str, str, SceneGraph]]:
    for split in ("train", "val"):
        if path := optional_file(folders, f"{split}_sceneGraphs.json"):
            for key, graph in read_json(path, dict[str, _Graph], "GQA's scene graphs").items():
                try:
                    yield f"{key}.jpg", split, _scene_graph(graph)
                except ValidationError as error:
                    raise KgvqaError(
                        f"{path}, graph {key}: {first_fault(error)}. Use the official file."
                    ) from error


def _download(downloads: Downloads, name: str, only: Sequence[str] | None = None) -> Path:
    return downloads.unzipped(RemoteFile(f"{URL}/{name}.zip"), only)


def _download_questions(downloads: Downloads) -> list[Path]:
    balanced = [f"{split}_balanced_questions.json" for split in ("train", "val", "testdev", "test")]
    folders = [
        _download(downloads, "questions1.2", balanced),
        _download(downloads, "sceneGraphs", ["train_sceneGraphs.json", "val_sceneGraphs.json"]),
    ]
    with _optional("validity and plausibility"):
        folders.append(_download(downloads, "eval", ["val_choices.json"]))
    return folders


READER = Reader(
    questions=_read,
    extra=_read_extra,
    graphs=_graphs,
    image_folders=("images",),
    download_questions=_download_questions,
    download_images=lambda downloads, names: [_download(downloads, "images")],
)
