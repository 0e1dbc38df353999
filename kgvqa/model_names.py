"""Which pretrained models are used, and how each is known in caches and runs."""

import hashlib
import os
from pathlib import Path

from kgvqa import caches
from retrieval.cache import digest


def text_model() -> str:
    return _chosen("KGVQA_TEXT_MODEL", "sentence-transformers/all-MiniLM-L6-v2")


def large_text_model() -> str:
    return _chosen("KGVQA_LARGE_TEXT_MODEL", "sentence-transformers/all-mpnet-base-v2")


def detector() -> str:
    return _chosen("KGVQA_DETECTOR", "facebook/detr-resnet-50")


def tagger() -> str:
    return _chosen("KGVQA_TAGGER", "google/siglip2-base-patch16-224")


def _chosen(variable: str, default: str) -> str:
    name = os.environ.get(variable) or default
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def is_local(name: str) -> bool:
    return Path(name).is_absolute() and Path(name).exists()


def identity(name: str) -> str:
    """A hub name stands for itself. A file or a folder is known by its content, on any machine."""
    if not is_local(name):
        return name
    root = Path(name)
    files = [
        path
        for path in [root, *sorted(root.rglob("*"))]
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(root).parts)
    ]
    contents = caches.shared("words", name).fill(
        files,
        lambda path: digest(str(path), path.stat().st_size, path.stat().st_mtime_ns),
        lambda changed: map(_content, changed),
        chunk=1,
        description="",
    )
    return f"{root.name}@{digest([each.hex() for each in contents])[:16]}"


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
