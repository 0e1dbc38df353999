"""Picture files to upright RGB pixels."""

import hashlib
import warnings
from pathlib import Path

from PIL import Image, ImageOps

from kg.errors import KgvqaError


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise KgvqaError(f"{path} cannot be opened: {error.strerror}. Check the path.") from error


def open_photo(path: Path) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            photo = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError as error:
        raise KgvqaError(f"{path} has more than 178 million pixels. Scale it down.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise KgvqaError(
            f"{path} is not a picture that can be read ({error}). Give a whole JPEG, PNG or WebP."
        ) from error
    if photo.mode.startswith("I;16"):
        # Pillow would clip 16-bit grey to white.
        photo = photo.convert("I").point(lambda value: value / 257)
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")
