"""The training step on each device. These need only the model's libraries and pytest:

python -m pytest --noconftest tests/test_devices.py
"""

import copy
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

from supervqa import training
from supervqa.loading import Loader
from supervqa.models import untrained
from supervqa.presets import PRESETS
from supervqa.settings import Execution
from supervqa.team import Team
from supervqa.training import loss_of
from tests.tiny_data import (
    ANSWERS,
    CPU,
    SMALL,
    answers_of,
    as_run,
    tiny_data,
    trained,
    with_features,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = pytest.param("cuda", marks=needs_gpu)


@pytest.fixture(params=["labels", "features"])
def data(request, tmp_path):
    examples, targets = tiny_data()
    return examples if request.param == "labels" else with_features(examples, tmp_path), targets


def learns(settings, data, folder, **options):
    run = as_run(trained(settings, data, folder, **options), settings)
    with torch.compiler.set_stance("force_eager"):
        predicted = [best[0] for best in answers_of(run, data[0])]
    return predicted == [ANSWERS[index] for index in data[1].slot_QS.flatten()]


@pytest.mark.parametrize("device", ["cpu", GPU])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_model_learns_from_its_knowledge(data, tmp_path, preset, device):
    settings = PRESETS[preset].changed([*SMALL, "epochs=20"])
    assert learns(settings, data, tmp_path, device=torch.device(device))


@needs_gpu
@pytest.mark.parametrize("compile", [False, True])
def test_it_learns_from_the_hosts_memory_and_compiled(data, tmp_path, monkeypatch, compile):
    monkeypatch.setattr(training, "fits", lambda *_: False)
    settings = PRESETS["paper"].changed([*SMALL, "epochs=20"])
    assert learns(settings, data, tmp_path, execution=Execution(compile=compile))


@pytest.mark.parametrize("device", ["meta", GPU])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_step_never_waits_for_the_device(data, preset, device, monkeypatch):
    """A meta tensor has no values, so whatever would read one fails. Nor has it autocast."""
    if device == "meta":
        monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
        monkeypatch.setattr(torch, "autocast", lambda *_, enabled: nullcontext())
    settings, device = PRESETS[preset].changed(SMALL), torch.device(device)
    model = untrained(settings, *data).to(device)
    steps = iter(Loader(*data, 16, device, resident=True))
    first = next(steps)
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        for step in steps:
            loss_of(model, settings.training, step).backward()
            assert step.batch.regions_BNF.shape == first.batch.regions_BNF.shape
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert model.regions.weight.grad.device.type == device.type


@pytest.mark.parametrize("preset", PRESETS)
def test_the_types_agree_under_cudas_autocast(data, preset):
    """Its rules differ from the CPU's. Fake tensors follow them without a GPU."""

    def fake(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

    settings = PRESETS[preset].changed(SMALL)
    model, step = untrained(settings, *data), next(iter(Loader(*data, 16, CPU)))
    with FakeTensorMode(), torch.backends.cudnn.flags(enabled=False):
        for module in model.modules():
            for tensors in (module._parameters, module._buffers):
                tensors.update(tree_map_only(torch.Tensor, fake, dict(tensors)))
        torch.set_autocast_dtype("cuda", torch.bfloat16)
        torch.set_autocast_enabled("cuda", True)
        try:
            loss = loss_of(model, settings.training, tree_map_only(torch.Tensor, fake, step))
        finally:
            torch.set_autocast_enabled("cuda", False)
    assert (loss.device.type, loss.dtype) == ("cuda", torch.float32)


def test_the_layer_compiles_into_one_graph_with_the_same_gradients():
    data, settings = tiny_data(), PRESETS["paper"].changed(SMALL)
    plain = untrained(settings, *data)
    compiled = copy.deepcopy(plain)
    compiled.layer.compile(fullgraph=True, backend="aot_eager")
    step = next(iter(Loader(*data, 16, CPU)))
    for model in (plain, compiled):
        loss_of(model, settings.training, step).backward()
    gradients = ([each.grad for each in model.parameters()] for model in (plain, compiled))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("size", "workers", "resident"), [(1, 0, False), (2, 3, False), (3, 0, True)]
)
def test_a_team_loads_each_question_once_an_epoch(data, size, workers, resident):
    examples, targets = data
    numbered = replace(targets, slot_QS=torch.arange(81)[:, None])
    members = [
        Loader(examples, numbered, 16, CPU, Team(rank, size), workers, resident)
        for rank in range(size)
    ]
    rows = []
    for shares in zip(*members, strict=True):
        assert sum(share.weights_B.sum() for share in shares) == pytest.approx(size)
        for batch, slots, _, weights in shares:
            rows += slots[weights > 0, 0].tolist()
            assert batch.regions_BNF.equal(examples.batch(slots[:, 0]).regions_BNF)
    assert sorted(rows) == list(range(81))
