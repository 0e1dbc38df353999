"""A progress bar for each epoch."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import lightning

from kgvqa.console import progress


@contextmanager
def epoch_bars() -> Iterator[lightning.Callback]:
    with ExitStack() as bars:
        yield _EpochBars(bars)


class _EpochBars(lightning.Callback):
    def __init__(self, bars: ExitStack) -> None:
        self._bars = bars

    def on_train_epoch_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        title = f"Epoch {trainer.current_epoch + 1:>2}/{trainer.max_epochs}"
        if pl_module.curves:
            title += f", from loss {pl_module.curves[-1]['loss']:6.3f}"
        self._bars.close()
        self._advance = self._bars.enter_context(
            progress(f"{title:<29}", int(trainer.num_training_batches))
        )

    def on_train_batch_end(self, *arguments: Any, **named: Any) -> None:
        self._advance(1)
