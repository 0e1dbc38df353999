"""The service's page, and the files that `explain` and `eval --details` write.

Each is one HTML document with all its parts inside. Data reaches it only as JSON.
"""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

from ingest.photos import Photo, data_url, open_photo

_PREVIEW_SIDE = 1280


def document(explanation: dict[str, Any] | None = None) -> str:
    """With an explanation it shows that. Without one it has the form, and calls the service."""
    scripts = ["routes.js", "explanation.js"] if explanation else ["form.js"]
    form = "" if explanation else _read("form.html")
    body = Template(_read("page.html")).substitute(form=form)
    return _framed(body, ["answer.js", "traversal.js", *scripts], explanation)


def errors(details: dict[str, Any]) -> str:
    return _framed(_read("errors.html"), ["errors.js"], details)


def _framed(body: str, scripts: list[str], data: object) -> str:
    script, style = "\n".join(map(_read, ["elements.js", *scripts])), _read("page.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    text = json.dumps(data).replace("<", "\\u003c")
    return Template(_read("frame.html")).substitute(
        body=body, policy=policy, style=style, script=script, data=text
    )


def _read(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def preview(photo: Photo, longest_side: int = _PREVIEW_SIDE) -> dict[str, Any]:
    """The photo as every browser can show it, without its metadata. Boxes have the full size."""
    image, (width, height) = open_photo(photo, longest_side)
    return {"preview": data_url(image, 85), "width": width, "height": height}
