"""Picture files to upright RGB pixels, no larger than the models need."""

import base64
import hashlib
import io
import math
import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ingest.detections import LONGEST_SIDE, Box
from kg.errors import KgvqaError

Photo = Path | bytes

pi_heif.register_heif_opener(thumbnails=False)
# Pillow knows many more, some of which it hands to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
PHOTO_SUFFIXES = {
    suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS
}
_QUARTER_TURNS = (5, 6, 7, 8)
_THUMBNAIL_SIDE = 256
_PIXELS_PER_STRIP = 2**22
_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_PROGRESSIVE_FRAME = re.compile(rb"\xff\xc2\0[\x0b\x11\x14]\x08....(.)", re.DOTALL)
_SCAN = re.compile(rb"\xff\xda\0(?=([\x08\x0a\x0c\x0e].{6,12}))", re.DOTALL)
# The end marker alone, and after made-up data with each of the restart markers.
_JPEG_ENDS = (
    b"\xff\xd9",
    b"".join(b"\xa5\xfd" * 32 + bytes([0xFF, 0xD0 + n]) for n in range(8)) + b"\xff\xd9",
)


class PhotoError(KgvqaError):
    """One photo cannot be read. The others of a batch can go on."""


class Pixels(NamedTuple):
    image: Image.Image
    size: tuple[int, int]
    """Of the upright photo, before it was scaled down."""


def photos_in(folder: Path) -> list[Path]:
    """Also those in folders inside it, but no hidden file."""
    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in files if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in PHOTO_SUFFIXES)


def _opened(photo: Photo) -> io.BufferedReader | io.BytesIO:
    try:
        return photo.open("rb") if isinstance(photo, Path) else io.BytesIO(photo)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise PhotoError(f"{photo!s} cannot be opened: {cause}. Check the path.") from error


def content_digest(photo: Photo) -> str:
    with _opened(photo) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def open_photo(source: Photo, longest_side: int = LONGEST_SIDE) -> Pixels:
    name = source if isinstance(source, Path) else "The image"
    with _opened(source) as file:
        try:
            return _decoded_or_mended(file, longest_side)
        except Image.DecompressionBombError as error:
            raise PhotoError(f"{name} has more than 178 million pixels. Scale it down.") from error
        except Exception as error:  # each decoder fails in its own way
            cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
            raise PhotoError(
                f"{name} is not a picture that can be read ({str(cause).strip()}). "
                "Give a whole JPEG, PNG, WebP or HEIC."
            ) from error


def _decoded_or_mended(file: BinaryIO, longest_side: int) -> Pixels:
    """Pillow can only be told to overlook every fault, even missing pixels, or none."""
    try:
        return _decoded(file, longest_side)
    except OSError, ValueError, SyntaxError:
        file.seek(0)
        if (start := file.read(len(_PNG))) == _PNG:
            return _decoded(io.BytesIO(_without_metadata(file)), longest_side)
        content = (start + file.read()).removesuffix(b"\xff") if start.startswith(_JPEG) else b""
        if content and not _lacks_scans(content):
            # A decoder makes up the pixels that it lacks from whatever follows.
            one, other = (_decoded(io.BytesIO(content + end), longest_side) for end in _JPEG_ENDS)
            if one.image.tobytes() == other.image.tobytes():
                return one
        raise


def _lacks_scans(jpeg: bytes) -> bool:
    """A progressive JPEG is whole once all 64 coefficients of each channel have their last bit."""
    *_, frame = None, *_PROGRESSIVE_FRAME.finditer(jpeg)
    if frame is None:
        return False
    headers = (scan[1][: scan[1][0] - 1] for scan in _SCAN.finditer(jpeg, frame.end()))
    finished = sum(h[1] * (h[-2] - h[-3] + 1) for h in headers if h[-1] % 16 == 0)
    return finished < 64 * frame[1][0]


def _without_metadata(png: BinaryIO) -> bytes:
    kept = [_PNG]
    while len(start := png.read(8)) == 8 and start[4:].isalpha():
        chunk = start + png.read(int.from_bytes(start[:4]) + 4)
        is_intact = zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if start[4:5].isupper() or (is_intact and start[4:] in (b"tRNS", b"eXIf")):
            kept.append(chunk)
    return b"".join(kept)


def _decoded(file: BinaryIO, longest_side: int) -> Pixels:
    with Image.open(file, formats=_FORMATS) as stored:
        width, height = stored.size
        scale = min(longest_side / max(width, height), 1)
        wanted = max(1, round(width * scale)), max(1, round(height * scale))
        if stored.format in ("JPEG", "MPO"):
            stored.draft(None, wanted)  # decodes at down to an eighth of the size
        stored.load()
        photo, orientation = _scaled(stored, wanted), 1
        with suppress(Exception):  # a photo whose metadata is damaged is taken as upright
            orientation = int(stored.getexif().get(ExifTags.Base.Orientation, 1))
    if photo.mode == "RGBA":
        photo = Image.alpha_composite(Image.new("RGBA", wanted, "white"), photo).convert("RGB")
    photo.getexif()[ExifTags.Base.Orientation] = orientation
    size = (height, width) if orientation in _QUARTER_TURNS else (width, height)
    return Pixels(ImageOps.exif_transpose(photo), size)


def _scaled(stored: Image.Image, size: tuple[int, int]) -> Image.Image:
    """In RGB or RGBA. It goes strip by strip, since a converted copy may take gigabytes."""
    (width, height), mode = stored.size, "RGBA" if stored.has_transparency_data else "RGB"
    across, down = max(1, width // size[0] // 2), max(1, height // size[1] // 2)
    reduced = Image.new(mode, (-(-width // across), -(-height // down)))
    rows = down * max(1, _PIXELS_PER_STRIP // width // down)
    for top in range(0, height, rows):
        strip = stored.crop((0, top, width, min(top + rows, height)))
        if strip.mode.startswith("I"):
            # Pillow would clip 16-bit grey to white.
            strip = strip.convert("I").point(lambda value: value / 257).convert("L")
        reduced.paste(strip.convert(mode).reduce((across, down)), (0, top // down))
    return reduced.resize(size, Image.Resampling.BICUBIC, (0, 0, width / across, height / down))


def pixel_digest(photo: Photo) -> str:
    """The same for a copy with other metadata."""
    image, size = open_photo(photo)
    return hashlib.sha256(repr(size).encode() + image.tobytes()).hexdigest()


def thumbnail(image: Image.Image) -> bytes:
    """A JPEG without metadata, large enough for an embedding model to read again."""
    scale = min(_THUMBNAIL_SIDE / min(image.size), 1)
    return _jpeg(image.resize([max(1, round(side * scale)) for side in image.size]), 85)


def data_url(image: Image.Image, quality: int) -> str:
    """Of a JPEG without metadata."""
    return f"data:image/jpeg;base64,{base64.b64encode(_jpeg(image, quality)).decode()}"


def _jpeg(image: Image.Image, quality: int) -> bytes:
    image.info.clear()
    image.save(jpeg := io.BytesIO(), "JPEG", quality=quality)
    return jpeg.getvalue()


def crops_of(photo: Photo, boxes: Sequence[Box]) -> list[Image.Image]:
    """The boxes are in shares of the sides. A small one gets more of the photo's own pixels."""
    image = open_photo(photo, 3 * LONGEST_SIDE).image
    corners = ([x * side for x, side in zip(box, image.size * 2, strict=True)] for box in boxes)
    return [image.crop((int(a), int(b), math.ceil(c), math.ceil(d))) for a, b, c, d in corners]
