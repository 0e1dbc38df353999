"""Picture files to upright RGB pixels, no larger than the models need."""

import hashlib
import io
import os
from pathlib import Path
from typing import NamedTuple

import pi_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ingest.detections import LONGEST_SIDE
from kg.errors import KgvqaError

Photo = Path | bytes

pi_heif.register_heif_opener(thumbnails=False)
# Pillow knows many more, some of which it hands to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")
_SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS}
_QUARTER_TURNS = (5, 6, 7, 8)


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
    return sorted(path for path in found if path.suffix.lower() in _SUFFIXES)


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
            with Image.open(file, formats=_FORMATS) as stored:
                return _decoded(stored, longest_side)
        except Image.DecompressionBombError as error:
            raise PhotoError(f"{name} has more than 178 million pixels. Scale it down.") from error
        except Exception as error:  # each decoder fails in its own way
            cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
            raise PhotoError(
                f"{name} is not a picture that can be read ({str(cause).strip()}). "
                "Give a whole JPEG, PNG, WebP or HEIC."
            ) from error


def _decoded(stored: Image.Image, longest_side: int) -> Pixels:
    width, height = stored.size
    scale = min(longest_side / max(width, height), 1)
    wanted = max(1, round(width * scale)), max(1, round(height * scale))
    if stored.format in ("JPEG", "MPO"):
        stored.draft(None, wanted)  # decodes at down to an eighth of the size
    stored.load()
    photo = stored
    if photo.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white.
        photo = photo.convert("I").point(lambda value: value / 257).convert("L")
    mode = "RGBA" if photo.has_transparency_data else "RGB"
    photo = photo if photo.mode == mode else photo.convert(mode)
    photo = photo.resize(wanted, Image.Resampling.BICUBIC, reducing_gap=2)
    if mode == "RGBA":
        photo = Image.alpha_composite(Image.new(mode, wanted, "white"), photo).convert("RGB")
    orientation = photo.getexif()[ExifTags.Base.Orientation] = stored.getexif().get(
        ExifTags.Base.Orientation, 1
    )
    size = (height, width) if orientation in _QUARTER_TURNS else (width, height)
    return Pixels(ImageOps.exif_transpose(photo), size)
