"""The processes that train one model together, as `torchrun` starts them."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import distributed

from supervqa.errors import SuperVqaError
from supervqa.hardware import best_device, usable_gpus


@dataclass(frozen=True, slots=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1
    on_this_host: int = 1

    @classmethod
    def current(cls) -> Self:
        """The group that the environment names, or this process alone."""
        size = int(os.environ.get("WORLD_SIZE", 1))
        if size == 1 or "LOCAL_WORLD_SIZE" not in os.environ:
            return cls()
        group = cls(int(os.environ["RANK"]), size, int(os.environ["LOCAL_WORLD_SIZE"]))
        if not distributed.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if best_device().type == "cuda" else "gloo"
            distributed.init_process_group(backend)
        return group

    @property
    def is_main(self) -> bool:
        """Whether this process is the one that writes and reports."""
        return self.rank == 0

    def gathered[T](self, own: T) -> list[T]:
        """Every process's value, by rank. All of them must call it."""
        values = [own] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, own)
        return values


def launched[T](processes: int, work: Callable[..., T], *arguments: Any) -> T:
    """What `work` returns in the main process of a new group. Its exception is raised."""
    if processes == 1:
        return work(*arguments)
    if ProcessGroup.current().size > 1:
        raise SuperVqaError("torchrun has started the processes already. Leave out --devices.")
    usable_gpus(processes)
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=processes,
        rdzv_backend="c10d",
        rdzv_endpoint="127.0.0.1:0",
        local_addr="127.0.0.1",
        run_id="kgvqa",
        max_restarts=0,
    )
    threads = max(1, torch.get_num_threads() // processes)
    try:
        outcomes = elastic_launch(config, _outcome)(threads, work, *arguments)
    except SignalException as error:
        raise SuperVqaError("Training was stopped. Repeat the command to resume it.") from error
    except ChildFailedError as error:
        raise SuperVqaError(
            "A training process was stopped, perhaps for lack of memory. "
            "Repeat the command to resume."
        ) from error
    # Those who only lost another process get a RuntimeError, which says nothing of the cause.
    faults = [each for each in outcomes.values() if isinstance(each, Exception)]
    if faults:
        raise min(faults, key=lambda fault: isinstance(fault, RuntimeError))
    result: T = outcomes[0]
    return result


def _outcome[T](threads: int, work: Callable[..., T], *arguments: Any) -> T | Exception:
    torch.set_num_threads(threads)
    try:
        with redirect_stdout(sys.stderr):
            return work(*arguments)
    except Exception as fault:
        return fault
