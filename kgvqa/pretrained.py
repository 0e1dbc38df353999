"""Loading pretrained models, by hub name or folder, onto this machine's best device."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from ingest.files import open_bytes
from kg.errors import KgvqaError, UnavailableError
from kgvqa import caches, model_names
from kgvqa.console import progress
from retrieval.glove import GloveEncoder
from retrieval.text import TextEncoder
from supervqa.errors import SuperVqaError

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer

    from ingest.detector import Detector
    from ingest.towers import PictureTower, WordTower


_FEWEST_TOKENS = 8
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
    from sentence_transformers.util.misc import ORIGINAL_TRANSFORMER_MODELS

    def load(folder: str, device: torch.device, dtype: torch.dtype) -> SentenceTransformer:
        options = {"dtype": dtype, "use_safetensors": True}
        model: SentenceTransformer = SentenceTransformer(
            folder, device=str(device), model_kwargs=options, local_files_only=True
        )
        _require_words(model.tokenizer)
        return model

    # As the library reads a short name.
    is_short = re.fullmatch(r"[\w.-]+", name) and name.lower() not in ORIGINAL_TRANSFORMER_MODELS
    return _load(load, f"sentence-transformers/{name}" if is_short else name, "KGVQA_TEXT_MODEL")


def load_detector(name: str) -> Detector:
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    from ingest.detector import Detector

    def load(folder: str, device: torch.device, dtype: torch.dtype) -> Detector:
        model = AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True)
        return Detector(AutoImageProcessor.from_pretrained(folder), model.to(device), dtype)

    return _load(load, name, "KGVQA_DETECTOR")


def load_detector_classes(name: str) -> list[str]:
    from transformers import AutoConfig

    config = _load(lambda folder, *_: AutoConfig.from_pretrained(folder), name, "KGVQA_DETECTOR")
    return sorted(set(config.id2label.values()) - {"N/A"})


def load_picture_tower(name: str) -> PictureTower:
    from transformers import AutoImageProcessor, SiglipVisionModel

    from ingest.towers import PictureTower

    return PictureTower(*_load_tower(name, AutoImageProcessor.from_pretrained, SiglipVisionModel))


def load_word_tower(name: str) -> WordTower:
    from transformers import AutoTokenizer, SiglipTextModel

    from ingest.towers import WordTower

    def load_tokenizer(folder: str) -> Any:
        return _require_words(AutoTokenizer.from_pretrained(folder))

    return WordTower(*_load_tower(name, load_tokenizer, SiglipTextModel))


def _load_tower(name: str, load_reader: Callable[[str], Any], tower: Any) -> tuple[Any, Any]:
    from transformers import AutoConfig

    def load(folder: str, device: torch.device, dtype: torch.dtype) -> tuple[Any, Any]:
        if (kind := AutoConfig.from_pretrained(folder).model_type) != "siglip":
            raise UnavailableError(
                f"{name} is a {kind} model. Set KGVQA_TAGGER to a SigLIP or SigLIP 2 model of a "
                "fixed resolution."
            )
        reader = load_reader(folder)
        return reader, tower.from_pretrained(folder, dtype=dtype, use_safetensors=True).to(device)

    return _load(load, name, "KGVQA_TAGGER")


def _require_words(tokenizer: Any) -> Any:
    """Without its file, a tokenizer loads all the same, and reads every word as unknown."""
    if len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab()) < _FEWEST_TOKENS:
        raise ValueError("its tokenizer has no vocabulary")
    return tokenizer


def _load[T](load: Callable[[str, torch.device, torch.dtype], T], name: str, variable: str) -> T:
    from huggingface_hub import constants
    from transformers.utils import logging

    from kgvqa.model_files import folder_of
    from supervqa.hardware import best_device, best_dtype

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    otherwise = f"set {variable} to a hub name or a folder with safetensors weights."
    remedy = f"Check the network and repeat the command, or {otherwise}"
    with _one_at_a_time:
        try:
            device, folder = best_device(), folder_of(name)
            remedy = f"If the files in {folder} are damaged, replace them. Or {otherwise}"
            # The hub's client sends requests even for local files, unless it is told it is offline.
            with patch.object(constants, "HF_HUB_OFFLINE", True):
                return load(str(folder), device, best_dtype(device))
        except SuperVqaError as error:
            raise UnavailableError(str(error)) from error
        except KgvqaError:
            raise
        except Exception as error:  # a damaged file fails in whichever way its parser does
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(
                f"The model {name} could not be loaded ({cause}). {remedy}"
            ) from error
