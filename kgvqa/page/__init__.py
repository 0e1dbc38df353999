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
from kg.relations import RELATIONS

_PREVIEW_SIDE = 1280
_OF_AN_ANSWER = "picture.js", "answer.js", "traversal.js"
_VERBS = {name: relation.wording for name, relation in RELATIONS.items()}


def service(max_form_bytes: int) -> str:
    scripts = ["client.js", "subject.js", "asking.js", "things.js", "tables.js", "service.js"]
    data = {"verbs": _VERBS, "maxFormBytes": max_form_bytes}
    return _framed("service.html", [*_OF_AN_ANSWER, *scripts], data)


def explanation(shown: dict[str, Any]) -> str:
    scripts = [*_OF_AN_ANSWER, "routes.js", "explanation.js"]
    return _framed("explanation.html", scripts, shown | {"verbs": _VERBS})


def errors(details: dict[str, Any]) -> str:
    return _framed("errors.html", ["errors.js"], details)


def _framed(page: str, scripts: list[str], data: object) -> str:
    script, style = "\n".join(map(_read, ["elements.js", *scripts])), _read("page.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    text = json.dumps(data).replace("<", "\\u003c")
    body = Template(_read(page)).substitute(picture=_read("picture.html"))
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
