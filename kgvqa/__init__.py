"""Visual question answering that draws on a knowledge graph and cites the facts it used."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

for _name in ("kg", "ingest", "retrieval", "supervqa"):
    _ours = Path(__file__).resolve().parents[1] / _name / "__init__.py"
    if (_spec := find_spec(_name)) and _spec.origin and Path(_spec.origin).resolve() != _ours:
        raise (SystemExit if sys.argv[:1] == ["-m"] else ImportError)(
            f"{_spec.origin} hides the package `{_name}`, which is part of kgvqa. Rename it, or "
            "move it into a package of your own. The `kgvqa` command is not affected."
        )

if TYPE_CHECKING:
    from kgvqa.api import *  # noqa: F403
    from kgvqa.models_api import *  # noqa: F403
else:
    _OF_MODELS = (
        *("Batch", "DatasetQuestion", "Shapes", "compare", "evaluate", "explain", "questions"),
        *("remove_dataset", "remove_run", "train"),
        *("ingest_examples", "list_examples", "remove_examples"),
    )

    # The command imports this package too, and `--help` must not wait for NumPy.
    def __getattr__(name):
        if name in _OF_MODELS:
            return getattr(import_module("kgvqa.models_api"), name)
        if name[:1].isupper() or name == "__all__":
            return getattr(import_module("kgvqa.api"), name)
        raise AttributeError(f"module 'kgvqa' has no attribute {name!r}")
