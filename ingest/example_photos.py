"""Which photos show which of the user's things, by a folder's layout or by a column of a table."""

import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import polars as pl

from ingest.detections import Box
from ingest.files import as_on_disk
from ingest.photos import PHOTO_SUFFIXES, Photo, photos_in
from kg.errors import KgvqaError
from kg.paths import printable

MAX_PHOTOS = 500_000

_LAYOUT = "Give a folder with a subfolder of photos for each thing, or one photo named after each."
_COPY_NUMBER = re.compile(r"\s*\(\d{1,2}\)$")
_CAMERA_NAME = re.compile(
    r"(img|dsc[fn]?|pxl|image|photo|screenshot|whatsapp image)[ _-]?\d[\w .-]*", re.IGNORECASE
)


class NamedPhoto(NamedTuple):
    thing: str
    photo: Photo
    file: str
    """What to cite it as."""
    box: Box | None = None
    """The part that shows the thing, in shares of the photo's sides."""


def photos_of_folder(folder: Path) -> list[NamedPhoto]:
    if not folder.is_dir():
        raise KgvqaError(f"{folder} is not a folder. {_LAYOUT}")
    if not (paths := photos_in(folder)):
        raise KgvqaError(f"{folder} holds no photo. {_LAYOUT}")
    if len(paths) > MAX_PHOTOS:
        raise KgvqaError(f"{folder} holds over {MAX_PHOTOS:,} photos. Split it.")
    return [_named(path, path.relative_to(folder)) for path in paths]


def _named(path: Path, inside: Path) -> NamedPhoto:
    if len(inside.parts) > 2:
        raise KgvqaError(f"{path} could show {inside.parts[0]} or {inside.parts[-2]}. {_LAYOUT}")
    is_loose = len(inside.parts) == 1
    name = printable(_COPY_NUMBER.sub("", path.stem) if is_loose else inside.parts[0])
    if not any(map(str.isalnum, name)) or (is_loose and _CAMERA_NAME.fullmatch(name)):
        raise KgvqaError(f"The name of {path} does not say what it shows. {_LAYOUT}")
    return NamedPhoto(name, path, printable(inside.as_posix()))


def photos_of_table(facts: pl.DataFrame, table: Path) -> list[NamedPhoto]:
    """From the relations whose values are mostly paths, which start at the table's folder."""
    texts = pl.Struct({"head_text": pl.String, "tail_text": pl.String})
    is_photo = pl.col("tail").str.extract(r"(\.\w+)$").is_in(PHOTO_SUFFIXES).fill_null(False)
    is_path = is_photo & ~pl.col("tail").str.contains("://")
    rows = facts.filter(is_path & (is_path.mean().over("relation", "wording") >= 0.5))
    typed = rows.select(pl.col("typed").str.json_decode(texts).struct.unnest())
    return [NamedPhoto(thing, _found(cell, table), cell) for thing, cell in typed.iter_rows()]


def _found(cell: str, table: Path) -> Path:
    path = table.parent / PureWindowsPath(cell).as_posix()
    return as_on_disk(path) or path
