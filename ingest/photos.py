"""Picture files to upright RGB pixels."""

import hashlib
import io
import warnings
from pathlib import Path

from PIL import Image, ImageOps, UnidentifiedImageError

from kg.errors import KgvqaError

Photo = Path | bytes

# Pillow knows many more, some of which it hands to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")


def _opened(photo: Photo) -> io.BufferedReader | io.BytesIO:
    try:
        return photo.open("rb") if isinstance(photo, Path) else io.BytesIO(photo)
    except OSError as error:
        raise KgvqaError(
            f"{photo!s} cannot be opened: {error.strerror}. Check the path."
        ) from error


def content_digest(photo: Photo) -> str:
    with _opened(photo) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def open_photo(source: Photo) -> Image.Image:
    name = source if isinstance(source, Path) else "The image"
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            _opened(source) as file,
            Image.open(file, formats=_FORMATS) as stored,
        ):
            photo = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError as error:
        raise KgvqaError(f"{name} has more than 178 million pixels. Scale it down.") from error
    except (OSError, SyntaxError, ValueError) as error:
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise KgvqaError(
            f"{name} is not a picture that can be read ({cause}). Give a whole JPEG, PNG or WebP."
        ) from error
    if photo.mode.startswith("I;16"):
        # Pillow would clip 16-bit grey to white.
        photo = photo.convert("I").point(lambda value: value / 257)
    if photo.has_transparency_data:
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo.convert("RGBA"))
    return photo.convert("RGB")
