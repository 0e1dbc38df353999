"""Running a network, which is written to the cache at its first use."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kg.errors import UnavailableError
from kg.files import is_read_only
from kgvqa.pretrained.int8.weights import PublishedWeights
from kgvqa.workspace import caches
from kgvqa.workspace.layout import user_cache
from retrieval.cache import digest

if TYPE_CHECKING:
    from kgvqa.pretrained.int8.graph import OnnxGraph, OnnxValue

type Architecture = Callable[[OnnxGraph], Mapping[str, OnnxValue]]

VERSION = 1
"""Part of the cache key. Raise it with any change to a graph. If outputs change, so must
`model_names.INT8`, by which caches, examples and runs know these vectors."""

_FILE = "network.onnx"
_opening = ThreadPoolExecutor(2)


class OnnxNetwork:
    """`folder` is a snapshot from the hub, and so is named for its revision."""

    def __init__(self, folder: Path, architecture: Architecture, threads: int = 0) -> None:
        # Left alone, ONNX Runtime reports its use to Microsoft.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        def write(target: Path) -> None:
            from kgvqa.pretrained.int8.graph import OnnxGraph

            graph = OnnxGraph(self.weights)
            try:
                graph.save(target / _FILE, architecture(graph))
            except OSError as error:
                raise UnavailableError(
                    f"A converted model could not be written to {target.parent} ({error}). "
                    "Check that the disk has room, or set KGVQA_CACHE to a folder on another."
                ) from error

        self.weights = PublishedWeights(folder)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # faults are raised all the same
        options.intra_op_num_threads = threads or _threads()
        # Each network has its own threads, which must not spin while another's work.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        key = digest(VERSION, folder.name, architecture.__name__)
        entry = caches.entry(user_cache(), "networks", key)
        if not is_read_only(entry):
            caches.made_once(entry, write)
        elif not caches.is_whole(entry):
            self._temporary = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            write(entry := Path(self._temporary.name))

        def opened() -> onnxruntime.InferenceSession:
            try:
                return onnxruntime.InferenceSession(
                    entry / _FILE, options, providers=["CPUExecutionProvider"]
                )
            except Exception as error:  # ONNX Runtime's errors share no class
                raise UnavailableError(
                    f"The model in {entry} could not be opened ({error}). Check that there is "
                    "memory for it, or delete that folder, which is then made again."
                ) from error

        # Opening takes one core for up to a second, while the caller can load something else.
        self._session = _opening.submit(opened)

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        return list(self._session.result().run(None, inputs))


class OnnxTextNetwork(OnnxNetwork):
    """A batch of texts is too small to be shared among cores, so each core takes its own."""

    def __init__(self, folder: Path, architecture: Architecture) -> None:
        super().__init__(folder, architecture, threads=1)

    def map(self, batches: Iterable[Mapping[str, np.ndarray]]) -> Iterator[list[np.ndarray]]:
        with ThreadPoolExecutor(threads := _threads()) as pool:
            yield from pool.map(lambda inputs: self(**inputs), batches, buffersize=2 * threads)


def _threads() -> int:
    """As many as PyTorch and NumPy are told to use."""
    setting = os.environ.get("OMP_NUM_THREADS", "")
    return int(setting) if setting.isdecimal() else os.process_cpu_count() or 1
