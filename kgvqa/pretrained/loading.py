"""Loading pretrained models, by hub name or folder, onto this machine's best device."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ingest.files import open_bytes
from kg.errors import KgvqaError, UnavailableError
from kgvqa.console import progress
from kgvqa.pretrained import model_names
from kgvqa.workspace import caches
from retrieval.encoders.glove import GloveEncoder
from retrieval.encoders.pairs import LAYERS, PairEncoder
from retrieval.encoders.text import TextEncoder
from supervqa.errors import SuperVqaError

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer


_FEWEST_TOKENS = 8
_one_at_a_time = threading.Lock()


def text_encoder(name: str, cache_texts: bool = True) -> TextEncoder:
    identity = model_names.identity(name)
    cache = caches.shared("text", identity, progress)
    return TextEncoder(identity, lambda: _load_text_model(name), cache, cache_texts)


def glove_encoder(path: Path) -> GloveEncoder:
    identity = model_names.identity(str(path))
    return GloveEncoder(identity, lambda: open_bytes(path), caches.shared("text", identity))


def pair_encoder(name: str) -> PairEncoder:
    def load(folder: str, device: torch.device, _: torch.dtype) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoTokenizer

        model = AutoModel.from_pretrained(
            folder, num_hidden_layers=LAYERS, dtype="float32", use_safetensors=True
        )
        return require_words(AutoTokenizer.from_pretrained(folder)), model.to(device)

    return PairEncoder(lambda: load_model(load, name))


def _load_text_model(name: str) -> SentenceTransformer:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.util.misc import ORIGINAL_TRANSFORMER_MODELS

    def load(folder: str, device: torch.device, dtype: torch.dtype) -> SentenceTransformer:
        options = {"dtype": dtype, "use_safetensors": True}
        model: SentenceTransformer = SentenceTransformer(
            folder, device=str(device), model_kwargs=options, local_files_only=True
        )
        require_words(model.tokenizer)
        return model

    # As the library reads a short name.
    is_short = re.fullmatch(r"[\w.-]+", name) and name.lower() not in ORIGINAL_TRANSFORMER_MODELS
    return load_model(
        load, f"sentence-transformers/{name}" if is_short else name, "KGVQA_TEXT_MODEL"
    )


def require_words(tokenizer: Any) -> Any:
    """Without its file, a tokenizer loads all the same, and reads every word as unknown."""
    if len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab()) < _FEWEST_TOKENS:
        raise ValueError("its tokenizer has no vocabulary")
    return tokenizer


def load_model[T](
    load: Callable[[str, torch.device, torch.dtype], T], name: str, variable: str = ""
) -> T:
    """`variable` is the setting that names another model, if one can be."""
    from huggingface_hub import constants
    from transformers.utils import logging

    from kgvqa.pretrained.model_files import folder_of
    from supervqa.hardware import best_device, best_dtype

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    otherwise = f" Or set {variable} to a hub name or a folder with safetensors weights." * bool(
        variable
    )
    remedy = f"Check the network and repeat the command.{otherwise}"
    with _one_at_a_time:
        was_offline = constants.HF_HUB_OFFLINE
        try:
            device, folder = best_device(), folder_of(name)
            remedy = f"If the files in {folder} are damaged, replace them.{otherwise}"
            # The hub's client sends requests even for local files, unless it is told it is offline.
            constants.HF_HUB_OFFLINE = True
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
        finally:
            constants.HF_HUB_OFFLINE = was_offline
