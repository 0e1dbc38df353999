"""What every data set is read into."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ingest.detections import SceneGraph
from ingest.download import Downloads
from ingest.photos import photos_in
from kg.errors import KgvqaError

QuestionId = int | str
EXTRA = "extra"
"""The split of further training questions."""
GENERATED = "generated"
"""The split of questions that kgvqa has made from scene graphs."""


@dataclass(kw_only=True, slots=True)
class Question:
    id: QuestionId
    image: str
    text: str
    answers: list[str]
    """The references that predictions are scored against. None are known of a hidden test."""
    written_answers: list[str]
    """The same answers as people wrote them."""
    category: str | None
    splits: list[str]
    choices: Sequence[str] = ()
    details: dict[str, Any] = field(default_factory=dict)
    """What the benchmark's metrics need. No model is given it."""

    @property
    def is_scored(self) -> bool:
        """GQA has others, which are answered for the sake of its consistency."""
        return "unscored" not in self.details


@dataclass(frozen=True, kw_only=True, slots=True)
class Reader:
    """Each function takes the folders among which the official files lie."""

    questions: Callable[[Sequence[Path]], list[Question]]
    image_folders: tuple[str, ...]
    extra: Callable[[Path, Sequence[Question]], list[Question]] | None = None
    """Reads one file of further questions, given the official ones."""
    graphs: Callable[[Sequence[Path]], Iterable[tuple[str, str, SceneGraph]]] = lambda _: ()
    """Each gold scene graph, after its image and its split."""
    download_questions: Callable[[Downloads], list[Path]] | None = None
    download_images: Callable[[Downloads, Collection[str]], list[Path]] | None = None

    def image_files(self, folders: Sequence[Path], names: Collection[str]) -> dict[str, Path]:
        places = [folder / inner for folder in folders for inner in self.image_folders]
        files = {p.relative_to(place).as_posix(): p for place in places for p in photos_in(place)}
        return {name: files[name] for name in names if name in files}


def optional_file(folders: Sequence[Path], name: str) -> Path | None:
    paths = (folder / each for folder in folders for each in (name, f"{name}.gz"))
    return next((path for path in paths if path.is_file()), None)


def find_file(folders: Sequence[Path], name: str, option: str = "--from") -> Path:
    if path := optional_file(folders, name):
        return path
    raise KgvqaError(
        f"{name} (or {name}.gz) is not in {folders[0]}. "
        f"Point {option} at where the official files are, unzipped."
    )
