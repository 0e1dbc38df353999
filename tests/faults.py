"""Commands in processes of their own, to be killed or starved at a chosen moment.

They are forked from a server that has loaded the libraries, so that the moment falls in their work.
"""

import importlib
import multiprocessing
import os
import resource
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from kgvqa.cli.main import main
from tests.support import HUNG_SECONDS

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["lightning", "sentence_transformers", "spacy", "alembic.command", "inflect", "timm", "neo4j"]
)


def _run(arguments, environment, largest_file, ready, messages):
    os.environ.clear()
    os.environ.update(environment)
    # Polars starts threads, so it cannot be loaded before the fork.
    for module in (
        "kgvqa.training.runner",
        "kgvqa.training.export",
        "kgvqa.graph.facts",
        "ladybug",
    ):
        importlib.import_module(module)
    sys.dont_write_bytecode = True
    for stream in (1, 2):
        os.dup2(messages.fileno(), stream)
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    ready.send(None)
    main(list(map(str, arguments)))


class Command:
    def __init__(self, arguments, largest_file=None):
        self._ready, ready = _FORKS.Pipe(False)
        self._messages, messages = _FORKS.Pipe(False)
        options = arguments, dict(os.environ), largest_file, ready, messages
        self._process = _FORKS.Process(target=_run, args=options, daemon=True)
        self._process.start()
        ready.close()
        messages.close()

    def after(self, seconds):
        self._ready.recv()
        time.sleep(seconds)
        return self

    def kill(self):
        self._process.kill()
        self._process.join()

    def outcome(self):
        """Its exit status, and all that it printed."""
        with os.fdopen(os.dup(self._messages.fileno()), errors="replace") as stream:
            printed = stream.read()
        self._process.join(HUNG_SECONDS)
        return self._process.exitcode, printed


@contextmanager
def room_for(size):
    """Yield the limit on a file's size that stands for a disk with so little room.

    With KGVQA_TEST_DISK, a small file system that holds the workspace, that is filled instead.
    """
    if not (disk := os.environ.get("KGVQA_TEST_DISK")):
        yield size
        return
    ballast, free = Path(disk, "ballast"), os.statvfs(disk)
    try:
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, max(1, free.f_bavail * free.f_frsize - size))
        yield None
    finally:
        ballast.unlink()
