"""A user's data set: a folder of photos, and a table of image, question and answer."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ingest.datasets.own_splits import Asked, Split, drawn_split, side_named, stated_split
from ingest.datasets.records import Question, Reader
from ingest.files import endings, folded
from ingest.photos import photos_in
from ingest.tables import (
    SUFFIXES,
    Layout,
    MisspeltHeaderError,
    NearHeaderError,
    NoHeaderError,
    Row,
    Skipped,
    UnreadableError,
    read_table,
)
from kg.errors import KgvqaError

Digests = Callable[[Mapping[str, Path]], Mapping[str, Sequence[str]]]
"""Gives each readable photo's digests. Photos with the same last digest are copies."""

_LAYOUT = Layout(
    columns={
        "image": ("photo", "picture", "file", "filename", "imagefile", "imagename", "imagepath"),
        "question": (),
        "answer": (),
        "split": (),
        "category": (),
        "id": ("questionid",),
    },
    required=("image", "question", "answer"),
)
_TABLE_SUFFIXES = {*SUFFIXES, ".txt", ".json", ".xls", ".xlsm", ".ods", ".parquet"}


class OwnDataset(NamedTuple):
    questions: list[Question]
    digests: Mapping[str, Sequence[str]]
    split_by: str
    skipped: list[str]


def read(
    folder: Path, digests: Digests = lambda _: {}, ignored: Collection[Path] = ()
) -> OwnDataset:
    """Rows with the same image and question are one question, with several right answers.

    Copies of a photo are one image. `ignored` files are known to be something else.
    """
    photos, skipped = _Photos(folder), list[Skipped]()
    asked = [
        Asked(row, photos.named(row, table.parent), str(table).partition(".")[0])
        for table, row in _rows(folder, ignored, skipped)
    ]
    images, stated = {each.image for each in asked}, stated_split(asked)
    present = {name: folder / name for name in sorted(images & photos.names)}
    contents = digests(present)
    originals = _originals(images, contents, stated)
    split = stated or drawn_split(set(originals.values()))
    same: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row, image, _ in asked:
        same[image, _spaced(row.cells["question"])].append(row)
    questions: dict[str, Question] = {}
    for number, ((image, text), rows) in enumerate(same.items(), 1):
        first, answers = rows[0].cells, [_spaced(row.cells["answer"]) for row in rows]
        if (key := first["id"] or str(number)) in questions:
            raise KgvqaError(f"{rows[0].place}: another question has the id {key}. Change one.")
        questions[key] = Question(
            id=first["id"] or number,
            image=originals[image],
            text=text,
            answers=answers,
            written_answers=answers,
            category=first["category"] or None,
            splits=[split.sides[originals[image]]],
        )
    return OwnDataset(list(questions.values()), contents, split.source, list(map(str, skipped)))


def _spaced(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


def _originals(
    images: set[str], digests: Mapping[str, Sequence[str]], stated: Split | None
) -> dict[str, str]:
    """For each image, the first by name that shows the same."""
    firsts: dict[str, str] = {}
    originals = {
        image: firsts.setdefault(digests[image][-1], image) if image in digests else image
        for image in sorted(images)
    }
    sides = stated.sides if stated else {}
    if leaks := [name for name, first in originals.items() if sides.get(name) != sides.get(first)]:
        more = f", and so it is with {len(leaks) - 1:,} more" * (len(leaks) > 1)
        raise KgvqaError(
            f"{leaks[0]} ({sides[leaks[0]]}) is the same photo as {originals[leaks[0]]} "
            f"({sides[originals[leaks[0]]]}){more}. Its test questions would be no test. "
            "Put the copies in one split."
        )
    return originals


def _rows(
    folder: Path, ignored: Collection[Path], skipped: list[Skipped]
) -> Iterator[tuple[PurePosixPath, Row]]:
    """From the one table with the columns, or from tables that are named after their splits."""
    tables: dict[PurePosixPath, Iterator[Row]] = {}
    faults: dict[PurePosixPath, KgvqaError] = {}
    for path in _table_files(folder, ignored):
        name = PurePosixPath(path.relative_to(folder).as_posix())
        try:
            tables[name] = chain([next(rows := read_table(path, _LAYOUT, skipped))], rows)
        except MisspeltHeaderError:
            raise
        except NoHeaderError as fault:
            faults[name] = fault
    _require_no_lost_table(folder, tables, faults)
    skipped += [Skipped(str(folder / name), "it is no table of questions") for name in faults]
    if len(tables) > 1 and not all(side_named(str(name)) for name in tables):
        names = ", ".join(map(str, tables))
        raise KgvqaError(
            f"{folder} has several tables of questions: {names}. Keep one there, or name them "
            "train and test."
        )
    for name, table in tables.items():
        yield from ((name, row) for row in table)
    for sheet in skipped:
        if side_named(sheet.sheet, is_all_it_says=True):
            raise KgvqaError(
                f"{sheet.place} is named after a split, but {sheet.reason}. Mend or rename it."
            )


def _table_files(folder: Path, ignored: Collection[Path]) -> Iterator[Path]:
    """Also those in a folder that is named after a split."""
    splits = (p for p in folder.iterdir() if p.is_dir() and side_named(p.name, is_all_it_says=True))
    others = {path.resolve() for path in ignored}
    for path in sorted(chain(folder.iterdir(), *map(Path.iterdir, splits))):
        suffixes = {suffix.lower() for suffix in path.suffixes}
        is_split = path.parent == folder and side_named(path.name.partition(".")[0], True)
        is_table = not suffixes.isdisjoint(_TABLE_SUFFIXES if is_split else SUFFIXES)
        # Excel and LibreOffice keep a lock file beside one that is open.
        if (
            is_table
            and path.name[0] not in ".~"
            and path.is_file()
            and path.resolve() not in others
        ):
            yield path


def _require_no_lost_table(
    folder: Path, tables: Collection[PurePosixPath], faults: Mapping[PurePosixPath, KgvqaError]
) -> None:
    """A table that cannot be read is unrelated, unless it may be the half that the others lack."""
    sides = {side_named(str(name)) for name in tables}
    for name, fault in faults.items():
        # Beside a table of all the questions, only a plain "test" is a split, not "test results".
        is_plain = sides == {None} and not isinstance(fault, NearHeaderError)
        side = side_named(name.name.partition(".")[0] if is_plain else str(name), is_plain)
        if (side and (side not in sides or isinstance(fault, NearHeaderError))) or (
            not tables and isinstance(fault, NearHeaderError | UnreadableError)
        ):
            raise fault
    if not tables:
        raise KgvqaError(
            f"{folder} has no {' or '.join(SUFFIXES)} file with a header of questions. "
            f"{_LAYOUT.expected} For a benchmark, use its name: see --help."
        )


class _Photos:
    """Finds a photo by any ending of its path, in any letter case, with or without its suffix."""

    def __init__(self, folder: Path) -> None:
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        self.names: set[str] = set()
        for path in photos_in(folder):
            name = PurePosixPath(path.relative_to(folder).as_posix())
            self.names.add(str(name))
            for ending in chain(endings(name), endings(name.with_suffix(""))):
                self._by_ending[ending].add(str(name))

    def named(self, row: Row, beside: PurePosixPath) -> str:
        """`beside` is the folder of the row's table."""
        written = PurePosixPath(row.cells["image"].replace("\\", "/"))
        for exact in (str(beside / written), str(written)):
            if exact in self.names:
                return exact
        for n, ending in enumerate(endings(written)):
            # Folders may be left off the front only down to the whole of a path that is here.
            found = [f for f in self._by_ending.get(ending, ()) if not n or folded(f) == ending]
            found = [f for f in found if PurePosixPath(f).is_relative_to(beside)] or found
            if len(found) > 1:
                raise KgvqaError(
                    f"{row.place}: {written} could be {' or '.join(sorted(found)[:2])}. "
                    "Give its folder and its suffix."
                )
            if found:
                return found[0]
        return str(written)


READER = Reader(questions=lambda folders: read(folders[0]).questions, image_folders=("",))
