"""How far a model's results on a device are from a CPU's in fp32, as shares of their size."""

import copy
from dataclasses import replace

import torch

from supervqa.loading import Loader, moved
from supervqa.training import fastest_loss, loss_of

CPU = torch.device("cpu")
LIMITS = {"logits": 1e-4, "fp32": 2e-3, "bf16": 0.1, "compiled": 0.1}
"""The logits of a prediction, and the gradient of a training step in each way of computing it."""


def differences(model, settings, data, device, compile=False):
    """The model must not draw random numbers. Each way is the one that training takes there."""
    loader = Loader(*data, 16, device)
    # Not the step that a CUDA graph is captured with.
    *_, step = loader
    on_cpu = moved(step, CPU)
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    expected = _gradient(model, loss_of(model, settings, on_cpu))
    with torch.no_grad():
        logits = copy.deepcopy(model).to(device).eval()(step.batch).cpu()
        expected_logits = copy.deepcopy(model).eval()(on_cpu.batch)
    is_answer = expected_logits > -1e3
    found = {"logits": _error(logits[is_answer], expected_logits[is_answer])}
    for way in ["fp32", "bf16"] + ["compiled"] * compile:
        twin, in_bf16 = copy.deepcopy(model).to(device), way != "fp32"
        if way == "compiled":
            twin.compile_core()
        loss = fastest_loss(
            twin, replace(settings, precision="bf16" if in_bf16 else "fp32"), loader
        )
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
