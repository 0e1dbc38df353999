"""A pretrained model's files: a user's folder, or a whole download from the Hugging Face hub."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants

from kgvqa.console import say
from kgvqa.pretrained import model_names

_ANSWER_SECONDS = 10
_OF_ANY_MODEL = "*.json", "*.txt", "*.model", "*.codes", "*.jinja", "*.safetensors", "[0-9]_*/*"
_FOR_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]


def folder_of(name: str) -> Path:
    """The libraries take any cached files for the whole model, so they are given only a folder."""
    if Path(name).is_dir():
        return Path(name)
    repository, _, revision = model_names.pinned(model_names.in_float(name)).partition("@")
    pin = model_names.PINS.get(repository)
    files = pin.files if pin and pin.revision == revision else ()
    # Where the hub's client would find it. That takes a third of a second to import.
    usual = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    if files and _is_whole(repository, usual / revision, files):
        return usual / revision
    return _fetched(repository, revision, files)


def _fetched(repository: str, revision: str, files: Sequence[str]) -> Path:
    options: dict[str, Any] = {
        "allow_patterns": list(files or _OF_ANY_MODEL),
        "ignore_patterns": _FOR_OTHER_RUNTIMES,
    }
    cached = None
    try:
        cached = Path(
            hub.snapshot_download(
                repository, revision=revision or None, local_files_only=True, **options
            )
        )
        if _is_whole(repository, cached, files):
            return cached
        revision = cached.name  # runs may have been trained with it
    except hub.errors.IncompleteSnapshotError as error:
        revision = Path(error.snapshot_path).name
    except hub.errors.LocalEntryNotFoundError:
        pass
    try:
        # Asked first and once, since a download tries for minutes to reach the hub.
        hub.HfApi().model_info(repository, revision=revision or None, timeout=_ANSWER_SECONDS)
    except Exception:
        if cached and not files:  # another program's download, which only loading can check
            return cached
        raise
    say(f"Downloading {repository}")
    return Path(hub.snapshot_download(repository, revision=revision or None, **options))


def _is_whole(repository: str, folder: Path, files: Sequence[str]) -> bool:
    """Without `files`, the hub's client has checked the folder if it has the model's listing."""
    if files:
        return all((folder / file).is_file() for file in files)
    with suppress(hub.errors.CachedRepoTreeNotFoundError):
        return bool(hub.get_cached_repo_tree(repository, revision=folder.name))
    return False
