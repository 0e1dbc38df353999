"""Visual question answering that draws on a knowledge graph and cites the facts it used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kgvqa.api import *  # noqa: F403
    from kgvqa.models_api import *  # noqa: F403
else:
    # The command imports this package too, and `--help` must not wait for NumPy.
    def __getattr__(name):
        if name in ("Batch", "Shapes", "evaluate", "train"):
            return getattr(import_module("kgvqa.models_api"), name)
        if name[:1].isupper() or name == "__all__":
            return getattr(import_module("kgvqa.api"), name)
        raise AttributeError(f"module 'kgvqa' has no attribute {name!r}")
