"""Which of a user's photos are the test: as the user has said in any usual way, or else by lot."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from ingest.tables import Row
from kg.errors import KgvqaError

TEST_SHARE = 5

_SIDES = {"train": "train", "training": "train"} | dict.fromkeys(
    ("test", "testing", "val", "valid", "validation", "dev", "eval", "evaluation", "holdout"),
    "test",
)
_FILLERS = frozenset("set split data questions images photos pictures".split())


class Asked(NamedTuple):
    row: Row
    image: str
    table: str
    """Its path in the data set's folder, without its suffixes."""


class Split(NamedTuple):
    sides: dict[str, str]
    """Each image's."""
    source: str


def side_named(name: str, is_all_it_says: bool = False) -> str | None:
    """The side in a name such as "test_questions". A folder of "test tubes" says more than that."""
    words = set(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    words = {re.sub(r"(?<=.)set$", "", word.lower()) for word in words}
    sides = {_SIDES[word] for word in words if word in _SIDES}
    says_more = is_all_it_says and bool(words - _SIDES.keys() - _FILLERS)
    return sides.pop() if len(sides) == 1 and not says_more else None


def stated_split(asked: Sequence[Asked]) -> Split | None:
    """A split column comes first, and the names of things decide only where it is empty."""
    stated = [_in_the_column(each.row) for each in asked]
    for source, names in _names(asked):
        if all(stated):
            break
        named = {name: _side_in(name) for name in set(names)}
        if {*named.values()} - {None} != {"train", "test"}:
            named = {name: _side_in(name, is_all_it_says=True) for name in named}
        # One name for everything, such as a lone train.csv, splits nothing.
        if len(set(named.values())) > 1:
            sides = [side or named[name] for side, name in zip(stated, names, strict=True)]
            return Split(_by_image(asked, sides, source), source)
    column = "the split column"
    return Split(_by_image(asked, stated, column), column) if any(stated) else None


def _in_the_column(row: Row) -> str | None:
    if (split := row.cells["split"]) and split.lower() not in _SIDES:
        raise KgvqaError(f"{row.place}: the split is {split!r}. Write train or test.")
    return _SIDES.get(split.lower())


def _names(asked: Sequence[Asked]) -> Iterator[tuple[str, list[str]]]:
    for header in asked[0].row.others:
        cells = [each.row.others.get(header, "") for each in asked]
        if all(cell.lower() in _SIDES for cell in set(cells) - {""}):
            yield f"the column {header!r}", cells
    yield "the names of the tables", [each.table for each in asked]
    yield "the names of the sheets", [each.row.sheet for each in asked]
    yield "the names of the folders", [str(PurePosixPath(each.image).parent) for each in asked]


def _side_in(path: str, is_all_it_says: bool = False) -> str | None:
    return next(filter(None, (side_named(part, is_all_it_says) for part in path.split("/"))), None)


def _by_image(asked: Sequence[Asked], sides: Sequence[str | None], source: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for (row, image, _), side in zip(asked, sides, strict=True):
        if side and found.setdefault(image, side) != side:
            raise KgvqaError(
                f"{row.place}: {image} is in both splits by {source}, so its test questions would "
                "be no test. Put it in one."
            )
    if unplaced := {each.image for each in asked} - found.keys():
        raise KgvqaError(
            f"{min(unplaced)} has no split, while other images have one by {source}. "
            "Write train or test for every image, in a column headed split."
        )
    return found


def drawn_split(images: set[str]) -> Split:
    """An image's side depends on its name alone, so that adding others does not move it."""
    lots = {image: int(hashlib.sha256(image.encode()).hexdigest(), 16) / 2**256 for image in images}
    line = min(max(1 / TEST_SHARE, min(lots.values())), max(lots.values()) - 1e-12)
    sides = {image: "test" if lot <= line else "train" for image, lot in lots.items()}
    return Split(sides, "a hash of the photos' names")
