"""Boxes as x1, y1, x2 and y2, in any one unit."""

from collections.abc import Sequence

from ingest.detections import Box, Detections
from ingest.photos import Photo, open_photo
from kg.errors import KgvqaError

WHOLE: Box = (0, 0, 1, 1)
"""In shares of the photo's sides."""

_SMALLEST_SIDE = 4


def area(box: Sequence[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def centre(box: Sequence[float]) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def intersection(first: Sequence[float], second: Sequence[float]) -> float:
    return area(
        [
            *map(max, first[:2], second[:2], strict=True),
            *map(min, first[2:], second[2:], strict=True),
        ]
    )


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """Intersection over union."""
    shared = intersection(first, second)
    return shared / (area(first) + area(second) - shared or 1)


def scaled(box: Sequence[float], width: float, height: float) -> Box:
    return box[0] * width, box[1] * height, box[2] * width, box[3] * height


def elongation(shares: Box, width: float, height: float) -> float:
    x1, y1, x2, y2 = scaled(shares, width, height)
    return max(x2 - x1, y2 - y1) / min(x2 - x1, y2 - y1)


def halves(shares: Box, width: float, height: float) -> tuple[Box, Box]:
    """Cut across its longer side."""
    (x1, y1, x2, y2), (x, y) = shares, centre(shares)
    if (x2 - x1) * width >= (y2 - y1) * height:
        return (x1, y1, x, y2), (x, y1, x2, y2)
    return (x1, y1, x2, y), (x1, y, x2, y2)


def shares_within(box: Box, photo: Detections) -> Box:
    """A user's box in pixels, as shares of the photo's sides."""
    width, height = photo.width or 1, photo.height or 1
    x1, y1, x2, y2 = shares = photo.shares(box)
    if min((x2 - x1) * width, (y2 - y1) * height) < _SMALLEST_SIDE:
        raise KgvqaError(
            f"The box {','.join(f'{x:g}' for x in box)} holds almost nothing of the photo, which "
            f"is {width:g} by {height:g}. Give its left, top, right and bottom edge in pixels."
        )
    return scaled(shares, 1, 1)


def part_of(photo: Photo, box: Box | None) -> Box | None:
    """The same for a photo that has not been opened yet. One that cannot be read is an error."""
    width, height = open_photo(photo).size
    return box and shares_within(box, Detections(objects=[], width=width, height=height))
