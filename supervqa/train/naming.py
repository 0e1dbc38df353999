"""Where a run goes. The same data and settings name the same run, in every release."""

import glob
import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervqa.config import Config
from supervqa.errors import SuperVqaError
from supervqa.models.own import OwnModule, identity
from supervqa.run import WEIGHTS


def run_folder(
    runs: Path,
    label: str,
    key: str,
    config: Config,
    own: OwnModule | None,
    is_same_data: Callable[[dict[str, Any]], bool],
) -> Path:
    """`key` stands for the data. Runs from before format 3 are found by their origin instead."""
    code = own and identity(own)
    stem = f"{label}{f'-{own.__name__.lower()}' if own else ''}-seed{config.training.seed}"
    parts = json.dumps([key, config.model.KIND, config.overrides(), code], sort_keys=True)
    folder = runs / f"{stem}-{hashlib.sha256(parts.encode()).hexdigest()[:8]}"
    for other in [] if folder.exists() else sorted(runs.glob(f"{glob.escape(stem)}-*")):
        with suppress(OSError, ValueError, KeyError, TypeError, SuperVqaError):
            weights = min(other.glob(f"**/{WEIGHTS}"), key=lambda path: (len(path.parts), path))
            stored = json.loads(weights.with_name("run.json").read_bytes())
            if (
                stored["format"] < 3
                and Config.from_json(stored["settings"]) == config
                and stored["origin"]["own_model"] == code
                and is_same_data(stored["origin"])
            ):
                return other
    return folder
