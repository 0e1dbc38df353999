"""A user's data set: a folder of photos, and a table of image, question and answer."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath

from ingest.datasets.records import Question, Reader
from ingest.files import endings
from ingest.photos import photos_in
from ingest.tables import SUFFIXES, Layout, NoHeaderError, Row, read_table
from kg.errors import KgvqaError

TEST_SHARE = 5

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
_SPLITS = {"train": "train", "training": "train"} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation", "dev"), "test"
)


def _read(folders: Sequence[Path]) -> list[Question]:
    """Rows with the same image and question are one question, with several right answers."""
    [folder] = folders
    photos = _Photos(folder)
    asked: dict[tuple[str, str], list[Row]] = defaultdict(list)
    sides: dict[str, str] = {}
    for row in _rows(folder):
        image, split = photos.named(row), row.cells["split"]
        asked[image, _spaced(row.cells["question"])].append(row)
        if split and (side := _SPLITS.get(split.lower())) is None:
            raise KgvqaError(f"{row.place}: the split is {split!r}. Write train or test.")
        if split and sides.setdefault(image, side or "") != side:
            raise KgvqaError(
                f"{row.place}: {image} is in both splits, so its test questions would be no test. "
                "Put it in one, or drop the split column."
            )
    images = {image for image, _ in asked}
    if sides and (open_ := images - sides.keys()):
        raise KgvqaError(f"{min(open_)} has no split, while other images do. Fill it in.")
    sides = sides or _drawn(images)
    questions: dict[str, Question] = {}
    for number, ((image, text), rows) in enumerate(asked.items(), 1):
        first, answers = rows[0].cells, [_spaced(row.cells["answer"]) for row in rows]
        if (key := first["id"] or str(number)) in questions:
            raise KgvqaError(f"{rows[0].place}: another question has the id {key}. Change one.")
        questions[key] = Question(
            id=first["id"] or number,
            image=image,
            text=text,
            answers=answers,
            written_answers=answers,
            category=first["category"] or None,
            splits=[sides[image]],
        )
    return list(questions.values())


def _spaced(text: str) -> str:
    return " ".join(text.replace("\0", " ").split())


def _rows(folder: Path) -> Iterator[Row]:
    """From the one table with the columns, or from tables that are named after their splits."""
    tables = {}
    for path in sorted(folder.iterdir()):
        # Excel and LibreOffice keep a lock file beside one that is open.
        if {s.lower() for s in path.suffixes} & set(SUFFIXES) and path.name[0] not in ".~":
            try:
                tables[path] = chain([next(rows := read_table(path, _LAYOUT))], rows)
            except NoHeaderError:
                continue
    if not tables:
        raise KgvqaError(
            f"{folder} has no {' or '.join(SUFFIXES)} file with a header of questions. "
            f"{_LAYOUT.expected} For a benchmark, use its name: see --help."
        )
    stems = {path: path.name.partition(".")[0].lower() for path in tables}
    if len(tables) > 1 and not set(stems.values()) <= _SPLITS.keys():
        names = ", ".join(path.name for path in tables)
        raise KgvqaError(f"{folder} has several tables of questions: {names}. Keep one there.")
    for path, table in tables.items():
        for row in table:
            if len(tables) > 1:
                row.cells["split"] = row.cells["split"] or stems[path]
            yield row


class _Photos:
    """Finds a photo by any ending of its path, in any letter case, with or without its suffix."""

    def __init__(self, folder: Path) -> None:
        self._by_ending: dict[str, set[str]] = defaultdict(set)
        self._names = set()
        for path in photos_in(folder):
            name = PurePosixPath(path.relative_to(folder).as_posix())
            self._names.add(str(name))
            for ending in chain(endings(name), endings(name.with_suffix(""))):
                self._by_ending[ending].add(str(name))

    def named(self, row: Row) -> str:
        written = PurePosixPath(row.cells["image"].replace("\\", "/"))
        if str(written) in self._names:
            return str(written)
        for n, ending in enumerate(endings(written)):
            # Folders may be left off the front only down to the whole of a path that is here.
            found = [f for f in self._by_ending.get(ending, ()) if not n or f.lower() == ending]
            if len(found) > 1:
                raise KgvqaError(
                    f"{row.place}: {written} could be {' or '.join(sorted(found)[:2])}. "
                    "Give its folder and its suffix."
                )
            if found:
                return found[0]
        return str(written)


def _drawn(images: set[str]) -> dict[str, str]:
    """An image's side depends on its name alone, so that adding others does not move it."""
    lots = {image: int(hashlib.sha256(image.encode()).hexdigest(), 16) / 2**256 for image in images}
    line = min(max(1 / TEST_SHARE, min(lots.values())), max(lots.values()) - 1e-12)
    return {image: "test" if lot <= line else "train" for image, lot in lots.items()}


READER = Reader(questions=_read, image_folders=("",))
