"""What every data set is read into."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ingest.photos import photos_in
from kg.errors import KgvqaError

QuestionId = int | str


@dataclass(frozen=True, kw_only=True, slots=True)
class Question:
    id: QuestionId
    image: str
    text: str
    answers: list[str]
    """The references that predictions are scored against."""
    written_answers: list[str]
    """The same answers as people wrote them."""
    category: str | None
    splits: list[str]


@dataclass(frozen=True, kw_only=True, slots=True)
class Reader:
    """Each function takes the folders among which the official files lie."""

    questions: Callable[[Sequence[Path]], list[Question]]
    image_folders: tuple[str, ...]
    download_questions: Callable[[Path], list[Path]] | None = None
    download_images: Callable[[Path, Collection[str]], list[Path]] | None = None

    def image_files(self, folders: Sequence[Path], names: Collection[str]) -> dict[str, Path]:
        places = [folder / inner for folder in folders for inner in self.image_folders]
        files = {p.relative_to(place).as_posix(): p for place in places for p in photos_in(place)}
        return {name: files[name] for name in names if name in files}


def find_file(folders: Sequence[Path], name: str) -> Path:
    for folder in folders:
        for path in (folder / name, folder / f"{name}.gz"):
            if path.is_file():
                return path
    raise KgvqaError(
        f"{name} (or {name}.gz) is not in {folders[0]}. "
        "Point --from at the folder that holds the official files, unzipped."
    )
