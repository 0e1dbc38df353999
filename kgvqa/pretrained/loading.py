"""Loading pretrained models, by hub name or folder, in int8 or onto this machine's best device."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ingest.files import open_bytes
from kg.errors import KgvqaError, UnavailableError
from kgvqa.console import progress
from kgvqa.pretrained import model_names
from kgvqa.workspace import caches
from retrieval.encoders.glove import GloveEncoder
from retrieval.encoders.pairs import PairEncoder, PairNetwork
from retrieval.encoders.text import TextEncoder, TextNetwork
from supervqa.errors import SuperVqaError

_one_at_a_time = threading.Lock()


def text_encoder(name: str, cache_texts: bool = True) -> TextEncoder:
    identity = model_names.identity(name)
    cache = caches.shared("text", identity, progress)
    return TextEncoder(identity, lambda: _load_text_model(name), cache, cache_texts)


def glove_encoder(path: Path) -> GloveEncoder:
    identity = model_names.identity(str(path))
    return GloveEncoder(identity, lambda: open_bytes(path), caches.shared("text", identity))


def pair_encoder(name: str) -> PairEncoder:
    return PairEncoder(lambda: _load_pair_model(name))


def _load_text_model(name: str) -> TextNetwork:
    if re.fullmatch(r"[\w.-]+", name):  # as the library reads a short name
        from sentence_transformers.util.misc import ORIGINAL_TRANSFORMER_MODELS

        name = (
            name if name.lower() in ORIGINAL_TRANSFORMER_MODELS else f"sentence-transformers/{name}"
        )
    with loading_from(name, "KGVQA_TEXT_MODEL") as folder:
        if model_names.is_int8(name):
            from kgvqa.pretrained.int8.bert import OnnxSentences

            return OnnxSentences(folder)
        from kgvqa.pretrained.pytorch.text import TorchSentences

        return TorchSentences(folder)


def _load_pair_model(name: str) -> PairNetwork:
    with loading_from(name) as folder:
        if model_names.is_int8(name):
            from kgvqa.pretrained.int8.bert import OnnxPairs

            return OnnxPairs(folder)
        from kgvqa.pretrained.pytorch.text import TorchPairs

        return TorchPairs(folder)


@contextmanager
def loading_from(name: str, variable: str = "") -> Iterator[Path]:
    """The model's folder, for a block that loads it. Any fault there becomes a clear error.

    `variable` is the setting that names another model, if one can be.
    """
    from huggingface_hub import constants

    from kgvqa.pretrained.model_files import folder_of

    otherwise = f" Or set {variable} to a hub name or a folder with safetensors weights." * bool(
        variable
    )
    remedy = f"Check the network and repeat the command.{otherwise}"
    with _one_at_a_time:
        was_offline = constants.HF_HUB_OFFLINE
        try:
            folder = folder_of(name)
            remedy = f"If the files in {folder} are damaged, replace them.{otherwise}"
            # The hub's client sends requests even for local files, unless it is told it is offline.
            constants.HF_HUB_OFFLINE = True
            yield folder
        except SuperVqaError as error:
            raise UnavailableError(str(error)) from error
        except KgvqaError:
            raise
        except Exception as error:  # a damaged file fails in whichever way its parser does
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(
                f"The model {model_names.shown(name)} could not be loaded ({cause}). {remedy}"
            ) from error
        finally:
            constants.HF_HUB_OFFLINE = was_offline
