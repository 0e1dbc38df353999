"""How far a model's results on a device are from a CPU's in fp32, as shares of their size."""

import copy
from dataclasses import replace
from functools import partial

import torch
from torch.utils._pytree import tree_map_only

from supervqa.train.loader import Loader
from supervqa.train.loop import loss_of, replayed_loss

LIMITS = {"logits": 1e-4, "fp32": 2e-3, "bf16": 0.1, "replayed": 0.1, "compiled": 0.1}
"""The logits of a prediction, and the gradient of a training step in each way of computing it."""


def differences(model, settings, data, device, compile=False):
    """The model must not draw random numbers."""
    loader = Loader(*data, 16, device)
    # Not the step that a CUDA graph is captured with.
    *_, step = loader
    on_cpu = tree_map_only(torch.Tensor, torch.Tensor.cpu, step)
    expected = _gradient(model, loss_of(model, settings, on_cpu))
    with torch.no_grad():
        logits = copy.deepcopy(model).to(device).eval()(step.batch).cpu()
        expected_logits = copy.deepcopy(model).eval()(on_cpu.batch)
    is_answer = expected_logits > -1e3
    found = {"logits": _error(logits[is_answer], expected_logits[is_answer])}
    can_replay = device.type == "cuda" and model.HAS_STATIC_STEP
    for way in ["fp32", "bf16"] + ["replayed"] * can_replay + ["compiled"] * compile:
        twin, in_bf16 = copy.deepcopy(model).to(device), way != "fp32"
        loss = partial(loss_of, twin, settings)
        if way == "compiled":
            twin.compile_core()
        if way in ("replayed", "compiled"):
            loss = replayed_loss(twin, replace(settings, precision="bf16"), loader)
        with torch.autocast(device.type, torch.bfloat16, enabled=in_bf16):
            value = loss(step)
        found[way] = _error(_gradient(twin, value), expected)
    return found


def _gradient(model, loss):
    weights = [each for each in model.parameters() if each.requires_grad]
    parts = torch.autograd.grad(loss, weights, materialize_grads=True)
    return torch.cat([each.flatten().cpu() for each in parts])


def _error(found, expected):
    return float((found - expected).norm() / expected.norm())
