"""Loading pretrained models, by hub name or folder, onto this machine's best device."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from unittest.mock import patch

from ingest.files import open_bytes
from kg.errors import UnavailableError
from kgvqa import caches, model_names
from kgvqa.console import progress, say
from retrieval.glove import GloveEncoder
from retrieval.text import TextEncoder

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

    from ingest.detector import Detector
    from ingest.towers import PictureTower, WordTower

T = TypeVar("T")

_one_at_a_time = threading.Lock()


def text_encoder(name: str, cache_texts: bool = True) -> TextEncoder:
    identity = model_names.identity(name)
    cache = caches.shared("text", identity, progress)
    return TextEncoder(identity, lambda: _load_text_model(name), cache, cache_texts)


def glove_encoder(path: Path) -> GloveEncoder:
    identity = model_names.identity(str(path))
    return GloveEncoder(identity, lambda: open_bytes(path), caches.shared("text", identity))


def _load_text_model(name: str) -> SentenceTransformer:
    from sentence_transformers import SentenceTransformer

    from supervqa.hardware import best_device, best_dtype

    device = best_device()
    options = {"dtype": best_dtype(device), "use_safetensors": True}
    model: SentenceTransformer = _load(
        SentenceTransformer, name, "KGVQA_TEXT_MODEL", device=str(device), model_kwargs=options
    )
    return model


def load_detector(name: str) -> Detector:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    from ingest.detector import Detector
    from supervqa.hardware import best_device, best_dtype

    def load(name: str, **options: Any) -> Detector:
        device = best_device()
        processor = AutoImageProcessor.from_pretrained(name, **options)
        model = AutoModelForObjectDetection.from_pretrained(name, use_safetensors=True, **options)
        return Detector(processor, model.to(device), best_dtype(device))

    return _load(load, name, "KGVQA_DETECTOR")


def load_detector_classes(name: str) -> list[str]:
    from transformers import AutoConfig

    labels = _load(AutoConfig.from_pretrained, name, "KGVQA_DETECTOR").id2label.values()
    return sorted(set(labels) - {"N/A"})


def load_picture_tower(name: str) -> PictureTower:
    from transformers import AutoImageProcessor, SiglipVisionModel

    from ingest.towers import PictureTower

    return PictureTower(*_load_tower(name, AutoImageProcessor, SiglipVisionModel))


def load_word_tower(name: str) -> WordTower:
    from transformers import AutoTokenizer, SiglipTextModel

    from ingest.towers import WordTower

    return WordTower(*_load_tower(name, AutoTokenizer, SiglipTextModel))


def _load_tower(name: str, reader: Any, tower: Any) -> tuple[Any, Any]:
    from transformers import AutoConfig

    from supervqa.hardware import best_device, best_dtype

    def load(name: str, **options: Any) -> tuple[Any, Any]:
        if (kind := AutoConfig.from_pretrained(name, **options).model_type) != "siglip":
            raise UnavailableError(
                f"{name} is a {kind} model. Set KGVQA_TAGGER to a SigLIP or SigLIP 2 model of a "
                "fixed resolution."
            )
        device = best_device()
        model = tower.from_pretrained(
            name, dtype=best_dtype(device), use_safetensors=True, **options
        )
        return reader.from_pretrained(name, **options), model.to(device)

    return _load(load, name, "KGVQA_TAGGER")


def _load(load: Callable[..., T], name: str, variable: str, **options: Any) -> T:
    from huggingface_hub import constants
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with _one_at_a_time:
            # The hub's client sends requests even for local files, unless it is told it is offline.
            with suppress(OSError, ValueError), patch.object(constants, "HF_HUB_OFFLINE", True):
                return load(name, local_files_only=True, **options)
            say(f"Downloading {name}")
            return load(name, **options)
    except (OSError, ValueError) as error:
        raise UnavailableError(
            f"The model {name} could not be loaded ({str(error).splitlines()[0]}). Check the "
            f"network, or set {variable} to a hub name or a folder with safetensors weights."
        ) from error
