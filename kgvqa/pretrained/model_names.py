"""Which pretrained models are used, and how each is known in caches and runs."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from kg.errors import KgvqaError, UnavailableError
from kgvqa.workspace import caches
from retrieval.cache import digest
from supervqa.device_setting import device_setting
from supervqa.errors import SuperVqaError


class Pin(NamedTuple):
    revision: str
    files: tuple[str, ...]
    """All that loading reads."""


INT8 = "+int8"
"""It ends the name of a model whose weights are rounded, and whose vectors differ a little."""

_TEXT = "sentence-transformers/all-MiniLM-L6-v2"
_LARGE_TEXT = "sentence-transformers/all-mpnet-base-v2"
_ENTAILMENT = "cross-encoder/nli-deberta-v3-small"
_DETECTOR = "facebook/detr-resnet-50"
_TAGGER = "google/siglip2-base-patch16-224"
_VLM = "HuggingFaceTB/SmolVLM-500M-Instruct"

_NETWORK = "config.json", "model.safetensors"
_TOKENIZER = "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"
_OF_PICTURES = *_NETWORK, "preprocessor_config.json"
_OF_SENTENCES = (
    *(*_NETWORK, *_TOKENIZER, "modules.json", "1_Pooling/config.json"),
    *("config_sentence_transformers.json", "sentence_bert_config.json"),
)

# A name without a revision means these, also in the runs and data sets of 0.1.0, which have none.
# So a default moves on by naming its new revision, and this table stays.
PINS = {
    _TEXT: Pin("1110a243fdf4706b3f48f1d95db1a4f5529b4d41", _OF_SENTENCES),
    _LARGE_TEXT: Pin("e8c3b32edf5434bc2275fc9bab85f82640a19130", _OF_SENTENCES),
    _ENTAILMENT: Pin("fa2804872c3b4bd748f38c0185cc85775361e735", (*_NETWORK, *_TOKENIZER)),
    _DETECTOR: Pin("1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", _OF_PICTURES),
    _TAGGER: Pin("75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", (*_OF_PICTURES, *_TOKENIZER)),
    _VLM: Pin(
        "753c1752602b5e739af7a7fa6947a635051897a3",
        (*_OF_PICTURES, *_TOKENIZER, "processor_config.json", "chat_template.json"),
    ),
}


def text_model() -> str:
    return _fastest_of(_chosen("KGVQA_TEXT_MODEL", _TEXT), _TEXT, _LARGE_TEXT)


def large_text_model() -> str:
    return _fastest_of(_chosen("KGVQA_LARGE_TEXT_MODEL", _LARGE_TEXT), _TEXT, _LARGE_TEXT)


def detector() -> str:
    return _fastest_of(_chosen("KGVQA_DETECTOR", _DETECTOR), _DETECTOR)


def tagger() -> str:
    return _fastest_of(_chosen("KGVQA_TAGGER", _TAGGER), _TAGGER)


def vlm() -> str:
    return _fastest_of(_chosen("KGVQA_VLM", _VLM), _VLM)


def all_named() -> set[str]:
    """The defaults, and any that take their places. It does not look for a GPU."""
    kinds = "TEXT_MODEL", "LARGE_TEXT_MODEL", "DETECTOR", "TAGGER", "VLM"
    return {*PINS, *(_chosen(f"KGVQA_{kind}", _TEXT) for kind in kinds)}


def _chosen(variable: str, default: str) -> str:
    name = os.environ.get(variable) or default
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def _fastest_of(name: str, *of_its_kind: str) -> str:
    return fastest(name) if pinned(name) in map(pinned, of_its_kind) else name


def fastest(name: str) -> str:
    """In int8, if that suits this machine."""
    return in_int8(name) if _prefers_int8() else name


def in_int8(name: str) -> str:
    """Only the default models, whose accuracy in int8 is known. Any other stays as it is."""
    is_default = pinned(name) in map(pinned, PINS)
    return pinned(name) + INT8 if is_default else name


def is_int8(name: str) -> bool:
    return name in (pinned(each) + INT8 for each in PINS)


def shown(name: str) -> str:
    """As it would be typed."""
    return {pinned(each): each for each in PINS}.get(in_float(name), name)


def in_float(name: str) -> str:
    return name.removesuffix(INT8) if is_int8(name) else name


def continuing(name: str, earlier: str | None) -> str:
    """In the precision of what was made earlier, unless KGVQA_PRECISION says another."""
    return name if earlier is None or _precision() != "auto" else like(name, earlier)


def like(name: str, other: str) -> str:
    """In the precision of another model, or of an extractor."""
    return in_int8(name) if INT8 in other else in_float(name)


def _precision() -> str:
    precision = os.environ.get("KGVQA_PRECISION", "").strip().lower() or "auto"
    if precision not in ("auto", "int8", "float"):
        raise KgvqaError(f"KGVQA_PRECISION must be auto, int8 or float, not {precision!r}.")
    return precision


def _prefers_int8() -> bool:
    if (precision := _precision()) != "auto":
        return precision == "int8"
    try:
        # Only PyTorch can tell whether a GPU will serve, but it takes seconds to import.
        device = device_setting()
        if device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi")):
            return True
        from supervqa.hardware import usable_gpus

        return not usable_gpus()
    except SuperVqaError as error:
        raise UnavailableError(str(error)) from error


def pinned(name: str) -> str:
    """As NAME@REVISION, if it is one of the default models."""
    return f"{name}@{PINS[name].revision}" if name in PINS else name


def with_pins(extractor: str) -> str:
    return " ".join(identity(word) if word in PINS else word for word in extractor.split(" "))


def without_pins(extractor: str) -> str:
    names = {identity(name): name for name in PINS}
    return " ".join(names.get(word, word) for word in extractor.split(" "))


def is_local(name: str) -> bool:
    return Path(name).is_absolute() and Path(name).exists()


def identity(name: str) -> str:
    """A hub name with its revision. A file or a folder is known by its content, on any machine."""
    if not is_local(name):
        return re.sub(r"(?<=@[0-9a-f]{12})[0-9a-f]{28}\b", "", pinned(name))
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
