"""Bottom-up attention features (Anderson et al., CVPR 2018), streamed from their TSV files."""

import codecs
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import pybase64
from numpy.typing import NDArray

from ingest.detections import DetectedObject, Detections
from ingest.files import folded, open_bytes, read_lines
from kg.errors import KgvqaError

MAX_BOXES = 1000
MAX_ROW_BYTES = 2**26
_CLASS_NAMES = "objects_vocab.txt", "attributes_vocab.txt"
_SURE_ATTRIBUTE = 0.2

_OFFICIAL = "image_id image_w image_h num_boxes boxes features"
_LXMERT = (
    "image_id image_h image_w objects_id objects_conf attrs_id attrs_conf num_boxes boxes features"
)
_LAYOUTS = {len(names.split()): names.split() for names in (_OFFICIAL, _LXMERT)}
_NUMBERED = re.compile(r"(?:coco_[a-z]+\d+_|v7w_)?0*(\d+)")


class Regions(NamedTuple):
    image: str
    detections: Detections
    """The objects are there if the row has classes, and their names are beside its file."""
    features_XF: NDArray[np.float16]


def _key(image: str) -> str:
    """A row may name a picture by its file, or by its number in COCO or Visual Genome."""
    stem = re.sub(r"\.[a-z]+$", "", PureWindowsPath(folded(image)).name)
    return number[1] if (number := _NUMBERED.fullmatch(stem)) else stem


def read_features(paths: Sequence[Path], images: Collection[str]) -> Iterator[Regions]:
    """The first row for each of `images` that has one."""
    wanted = defaultdict(list)
    for image in sorted(images):
        wanted[_key(image)].append(image)
    width = None
    for path in paths:
        names, attributes = (_names(path.with_name(name)) for name in _CLASS_NAMES)
        for place, row in _rows(path):
            image, *namesakes = wanted.pop(_key(row["image_id"].decode(errors="replace")), [""])
            if namesakes:
                raise KgvqaError(f"{place} could be for {image} or {namesakes[0]}. Rename one.")
            if not image:
                continue
            try:
                regions = _decoded(image, row, names, attributes)
            except (ValueError, IndexError) as error:
                raise KgvqaError(
                    f"{place} is cut short or damaged ({str(error).splitlines()[0]}). "
                    "Download or copy the file again."
                ) from error
            if (width := width or regions.features_XF.shape[1]) != regions.features_XF.shape[1]:
                raise KgvqaError(
                    f"{place} has {regions.features_XF.shape[1]} values for a box, where earlier "
                    f"rows have {width}. The file is cut short, or is from another extractor."
                )
            yield regions


def _names(path: Path) -> list[str]:
    """A line may list synonyms."""
    lines = read_lines(path) if path.exists() else []
    return [line.split(",")[0].strip() for line in lines]


def _rows(path: Path) -> Iterator[tuple[str, dict[str, bytes]]]:
    with open_bytes(path) as stream:
        for number, line in enumerate(iter(partial(stream.readline, MAX_ROW_BYTES), b""), 1):
            if line.isspace():
                continue
            place = f"{path}, row {number}"
            cells = line.removeprefix(codecs.BOM_UTF8).rstrip().split(b"\t", max(_LAYOUTS))
            if len(cells) not in _LAYOUTS or len(line) == MAX_ROW_BYTES:
                raise KgvqaError(
                    f"{place} is not a row of 6 or 10 tab-separated columns, under 64 MiB. Give "
                    "a bottom-up TSV file, unzipped or gzipped, that is not cut short."
                )
            unquoted = (cell.strip(b'"') for cell in cells)
            yield place, dict(zip(_LAYOUTS[len(cells)], unquoted, strict=True))


def _array(cell: bytes, dtype: str) -> NDArray[Any]:
    # A Python 3 extractor may have written the repr of the bytes.
    text = cell.removeprefix(b"b'").rstrip(b"'")
    return np.frombuffer(pybase64.b64decode(text, validate=True), dtype)


def _decoded(
    image: str, row: dict[str, bytes], names: Sequence[str], attributes: Sequence[str]
) -> Regions:
    count = int(row["num_boxes"])
    if not 1 <= count <= MAX_BOXES:
        raise ValueError(f"it has {count} boxes, and must have from 1 to {MAX_BOXES}")
    boxes_X4 = _array(row["boxes"], "<f4").reshape(count, 4)
    features_XF = _array(row["features"], "<f4").reshape(count, -1)
    if not np.abs(features_XF).max() <= np.finfo(np.float16).max:
        raise ValueError("its features are not all numbers within 65,504 of zero")
    objects = []
    if names and "objects_id" in row:
        columns = _array(row["objects_id"], "<i8"), _array(row["objects_conf"], "<f4"), boxes_X4
        objects = [
            DetectedObject(label=names[number], score=round(score, 3), box=tuple(map(round, box)))
            for number, score, box in zip(*(each.tolist() for each in columns), strict=True)
        ]
        if attributes:
            columns_2X = _array(row["attrs_id"], "<i8"), _array(row["attrs_conf"], "<f4")
            for each, number, score in zip(objects, *columns_2X, strict=True):
                each.attributes = [attributes[number]] if score >= _SURE_ATTRIBUTE else ()
    sides = {"width": float(row["image_w"]), "height": float(row["image_h"])}
    seen = Detections.model_validate({"objects": objects, **sides})
    return Regions(image, seen, features_XF.astype(np.float16))
