"""The view of an answer: the service's page, and the file that `explain` writes.

Both are one HTML document with all its parts inside. Data reaches it only as JSON.
"""

import base64
import hashlib
import io
import json
from importlib.resources import files
from string import Template
from typing import Any

from ingest.photos import Photo, open_photo

_PREVIEW_SIDE = 1280


def document(explanation: dict[str, Any] | None = None) -> str:
    """With an explanation it shows that. Without one it has the form, and calls the service."""

    def read(name: str) -> str:
        return (files(__package__) / name).read_text(encoding="utf-8")

    scripts = [
        "answer.js",
        "traversal.js",
        *(["routes.js", "explanation.js"] if explanation else ["form.js"]),
    ]
    script, style = "\n".join(map(read, scripts)), read("page.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    return Template(read("page.html")).substitute(
        policy=policy,
        style=style,
        script=script,
        form="" if explanation else read("form.html"),
        data=json.dumps(explanation).replace("<", "\\u003c"),
    )


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def preview(photo: Photo) -> dict[str, Any]:
    """The photo as every browser can show it, without its metadata. Boxes have the full size."""
    image, (width, height) = open_photo(photo, _PREVIEW_SIDE)
    image.info.clear()
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    url = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return {"preview": url, "width": width, "height": height}
