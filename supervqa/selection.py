"""Which weights a training ends with: their running average, and the best epoch's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from supervqa.settings import TrainingSettings


class Selection:
    """`judge` gives the model's accuracy on training questions that were held out."""

    def __init__(
        self, model: nn.Module, settings: TrainingSettings, judge: Callable[[], float] | None
    ) -> None:
        self._model, self._settings, self._judge = model, settings, judge
        self.state: dict[str, Any] = {"average": [], "best": [], "accuracies": []}

    @torch.no_grad()
    def after_step(self, steps: int) -> None:
        if decay := self._settings.averaging:
            weights = self._weights()
            average = self.state["average"] or [each.clone() for each in weights]
            self.state["average"] = [each.to(weights[0].device) for each in average]
            # At first it follows closely, or a short training would end near its random start.
            torch._foreach_lerp_(
                self.state["average"], weights, 1 - min(decay, steps / (9 + steps))
            )

    def after_epoch(self) -> dict[str, float]:
        """What there is to add to the curves."""
        if self._judge is None:
            return {}
        with self._averaged():
            accuracy = self._judge()
            self._model.train()
            if self._settings.patience and accuracy > max(self.state["accuracies"], default=-1):
                self.state["best"] = [each.clone() for each in self._weights()]
        self.state["accuracies"].append(accuracy)
        return {"held_out_accuracy": accuracy}

    @property
    def is_done(self) -> bool:
        accuracies, patience = self.state["accuracies"], self._settings.patience
        since_best = len(accuracies) - 1 - accuracies.index(max(accuracies)) if accuracies else 0
        return bool(patience and since_best >= patience)

    def finish(self) -> None:
        self._load(self.state["best"] or self.state["average"])

    def _weights(self) -> list[Tensor]:
        return [each.detach() for each in self._model.parameters()]

    def _load(self, weights: list[Tensor]) -> None:
        for own, new in zip(self._weights(), weights, strict=False):
            own.copy_(new)

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        current = [each.clone() for each in self._weights()]
        self._load(self.state["average"])
        yield
        self._load(current)
