"""Starting a model from a trained run, whose answers and training questions were others."""

from dataclasses import replace

import torch
from torch import Tensor

from supervqa.errors import SuperVqaError
from supervqa.models.factory import built
from supervqa.models.own import OwnModule
from supervqa.run import Run


@torch.no_grad()
def warm_start(run: Run, parent: Run, own: OwnModule | None) -> None:
    """The run's vocabulary came after the parent's, and its model has remembered its own data."""
    model, shapes = run.model, run.model.shapes
    slots_A = torch.tensor(run.vocabulary.slots_of(parent.vocabulary), dtype=torch.long)
    # A model with one more answer shows which axis of each tensor runs over the answers.
    more = replace(shapes, answers=shapes.answers + 1, frequent_answers=shapes.frequent_answers + 1)
    larger, theirs = built(run.config, more, own).transferable(), parent.model.cpu().transferable()
    for name, tensor in model.transferable().items():
        sizes = zip(tensor.shape, larger.get(name, tensor).shape, strict=True)
        answer_axes = [axis for axis, (size, other) in enumerate(sizes) if size != other]
        if not (name in theirs and _copied(theirs[name], tensor, answer_axes, slots_A)):
            raise SuperVqaError(
                f"These settings give the model another {name} than the run that it starts from. "
                "With --init, change only the training's settings."
            )
    model.inherit(parent.model, slots_A)


def _copied(source: Tensor, target: Tensor, answer_axes: list[int], slots_A: Tensor) -> bool:
    """A new answer starts with weights of zero, and keeps its bias."""
    if not answer_axes or source.ndim != target.ndim:
        if fits := source.shape == target.shape:
            target.copy_(source)
        return fits
    source, target = (each.movedim(answer_axes[0], 0) for each in (source, target))
    if fits := source.shape[1:] == target.shape[1:] and len(source) <= len(slots_A):
        if target.ndim > 1:
            target.zero_()
        target[slots_A[: len(source)]] = source
    return fits
