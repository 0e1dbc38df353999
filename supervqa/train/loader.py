"""An epoch's batches, on the device. S steps, B questions in each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only

from supervqa.data.batch import Batch
from supervqa.data.examples import Examples, Targets
from supervqa.hardware import moved
from supervqa.train.distributed import ProcessGroup

# The rest is for the model, its optimiser and its activations.
_SHARE_OF_FREE_MEMORY = 0.6
_BATCHES_PER_POOL = 8
"""So many are sorted together by their numbers of regions, which leaves less padding."""


class TrainingBatch(NamedTuple):
    batch: Batch
    slots_BS: Tensor
    scores_BS: Tensor
    weights_B: Tensor
    """Each question's share of the loss, or 0 where it only fills the batch."""


def fits(examples: Examples, device: torch.device) -> bool:
    if device.type != "cuda" or examples.graphs:
        return False
    return examples.nbytes < _SHARE_OF_FREE_MEMORY * torch.cuda.mem_get_info(device)[0]


class Loader:
    """Each process gets its share of every batch, so the steps are those of one process.

    If the examples are `resident`, they are kept on the device and gathered there. Otherwise
    `workers` threads gather ahead. Off the CPU, all batches have one shape.
    """

    def __init__(
        self,
        examples: Examples,
        targets: Targets,
        batch_size: int,
        device: torch.device,
        group: ProcessGroup = ProcessGroup(),  # noqa: B008
        workers: int = 0,
        resident: bool = False,
    ) -> None:
        self.seed = 0
        self._size = min(batch_size, len(examples))
        self.device, self._group = device, group
        self._home = device if resident else torch.device("cpu")
        self._workers = 0 if resident else workers
        self._regions_Q = examples.regions_Q
        self._examples = examples.to(device) if resident else examples
        self._slots_QS, self._scores_QS = moved((targets.slot_QS, targets.score_QS), self._home)

    def __len__(self) -> int:
        return -(-len(self._examples) // self._size)

    def __iter__(self) -> Iterator[TrainingBatch]:
        shares = zip(*moved(self._shares(), self._home), strict=True)
        for step in _ahead(self._step, shares, self._workers):
            yield step if self._home == self.device else moved(step, self.device)

    def _shares(self) -> tuple[Tensor, Tensor]:
        count, group = len(self._examples), self._group
        chance = torch.Generator().manual_seed(self.seed)
        pools = torch.randperm(count, generator=chance).split(_BATCHES_PER_POOL * self._size)
        order_Q = torch.cat([each[self._regions_Q[each].argsort(stable=True)] for each in pools])
        rows_SB = F.pad(order_Q, (0, -count % self._size), value=-1).view(-1, self._size)
        rows_SB = rows_SB[torch.randperm(len(rows_SB), generator=chance)]
        rows_SB = F.pad(rows_SB, (0, -self._size % group.size), value=-1)
        real_SB = rows_SB >= 0
        # The processes' gradients are averaged, so each one's part counts `size` times.
        weights_SB = group.size * real_SB / real_SB.sum(1, keepdim=True)
        own = slice(group.rank, None, group.size)
        return rows_SB[:, own].clamp(min=0), weights_SB[:, own]

    def _step(self, rows_B: Tensor, weights_B: Tensor) -> TrainingBatch:
        batch = self._examples.batch(rows_B, trimmed=self.device.type == "cpu")
        step = TrainingBatch(batch, self._slots_QS[rows_B], self._scores_QS[rows_B], weights_B)
        if self.device.type == "cuda" and self._home != self.device:
            step = tree_map_only(Tensor, lambda each: each.contiguous().pin_memory(), step)
        return step


def _ahead[T](
    work: Callable[..., T], arguments: Iterable[tuple[Tensor, ...]], workers: int
) -> Iterator[T]:
    """In order. Threads share the store and the tables, so each costs one batch of memory."""
    if not workers:
        yield from (work(*each) for each in arguments)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[T]] = deque()
        for each in arguments:
            pending.append(pool.submit(work, *each))
            if len(pending) > workers:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)
