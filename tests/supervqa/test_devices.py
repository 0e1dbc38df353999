"""The training step on each device. These need only the model's libraries and pytest:

python -m pytest --noconftest tests/supervqa/test_devices.py
"""

import copy
import sys
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial

import lightning
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._pytree import tree_map_only

from benchmarks import agreement, check_host
from benchmarks.agreement import LIMITS, differences
from supervqa.config import Execution
from supervqa.hardware import best_device
from supervqa.models.factory import untrained
from supervqa.models.nsm.relations import RelationNetwork, graph_of
from supervqa.presets import PRESETS
from supervqa.train import loop
from supervqa.train.distributed import ProcessGroup
from supervqa.train.loader import Loader
from supervqa.train.loop import loss_of
from tests.support import slow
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
from tests.variants import MODELS, VARIANTS, variant_of

needs_gpu = pytest.mark.skipif(best_device().type != "cuda", reason="needs a GPU")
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
    monkeypatch.setattr(loop, "fits", lambda *_: False)
    settings = PRESETS["paper"].changed([*SMALL, "epochs=20"])
    assert learns(settings, data, tmp_path, execution=Execution(compile=compile))


@pytest.fixture(params=VARIANTS, ids="-".join)
def variant(request, tmp_path):
    return variant_of(*request.param, tmp_path)


@pytest.mark.parametrize("device", ["meta", GPU])
def test_a_step_never_waits_for_the_device(variant, device, monkeypatch):
    """A meta tensor has no values, so whatever would read one fails. Nor has it autocast."""
    if device == "meta":
        monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)
        monkeypatch.setattr(torch, "autocast", lambda *_, enabled: nullcontext())
    (model, settings, data), device = variant, torch.device(device)
    model.to(device)
    first, step, *_ = Loader(*data, 16, device, resident=not data[0].graphs)
    if device.type == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        loss_of(model, settings, step).backward()
    finally:
        if device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert step.batch.regions_BNF.shape == first.batch.regions_BNF.shape
    assert {p.grad.device.type for p in model.parameters() if p.grad is not None} == {device.type}


@needs_gpu
@pytest.mark.parametrize(
    "name", [each for each in VARIANTS if "random" not in each[2]], ids="-".join
)
def test_a_gpu_computes_what_the_cpu_does(name, tmp_path):
    preset, kind, change = name
    found = differences(*variant_of(preset, kind, f"{change},dropout=0", tmp_path), best_device())
    assert {way: error for way, error in found.items() if not error < LIMITS[way]} == {}


@needs_gpu
@pytest.mark.parametrize("compile", [False, True])
def test_a_resumed_run_takes_the_same_steps(tmp_path, compile):
    class Crash(lightning.Callback):
        def on_train_batch_end(self, trainer, *rest):
            if trainer.global_step == 9:
                raise InterruptedError

    data, settings = tiny_data(), PRESETS["paper"].changed([*SMALL, "dropout=0.2"])
    train = partial(trained, settings, data, execution=Execution(compile=compile))
    whole = train(tmp_path / "whole")
    with pytest.raises(InterruptedError):
        train(tmp_path, callbacks=[Crash()])
    torch.testing.assert_close(train(tmp_path).state_dict(), whole.state_dict())


@pytest.mark.parametrize("name", MODELS, ids="-".join)
def test_bf16_is_near_fp32_on_any_cpu(name, tmp_path):
    assert differences(*variant_of(*name, "dropout=0", tmp_path), CPU)["bf16"] < LIMITS["bf16"]


def test_the_check_of_a_host_passes_and_notices_a_wrong_gradient(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["check_host", "step"])
    for scale, verdict in ((1, "None failed"), (1.5, f"{len(MODELS)} failed")):

        def wrong_in_bf16(*arguments, scale=scale):
            return loss_of(*arguments) * (scale if torch.is_autocast_enabled("cpu") else 1)

        monkeypatch.setattr(agreement, "loss_of", wrong_in_bf16)
        monkeypatch.setattr(check_host, "best_device", lambda: CPU)
        with pytest.raises(SystemExit) as ended:
            check_host.main()
        assert (ended.value.code, verdict in capsys.readouterr().out) == (scale != 1, True)


@contextmanager
def on_fake_cuda(model, inputs):
    def fake(tensor):
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

    with FakeTensorMode(), torch.backends.cudnn.flags(enabled=False):
        for module in model.modules():
            for tensors in (module._parameters, module._buffers):
                tensors.update(tree_map_only(torch.Tensor, fake, dict(tensors)))
        yield tree_map_only(torch.Tensor, fake, inputs)


@slow
@pytest.mark.parametrize("dtype", [torch.bfloat16, None], ids=["bf16", "fp32"])
def test_the_types_and_devices_agree_on_cuda(variant, dtype):
    """Its autocast differs from the CPU's. Fake tensors follow its rules without a GPU."""
    model, settings, data = variant
    step = next(iter(Loader(*data, 16, CPU)))
    with on_fake_cuda(model, step) as step:
        torch.set_autocast_dtype("cuda", torch.bfloat16)
        torch.set_autocast_enabled("cuda", bool(dtype))
        try:
            loss = loss_of(model, settings, step)
        finally:
            torch.set_autocast_enabled("cuda", False)
        logits = model.eval().scores(step.batch).logits_BL
    assert (loss.device.type, loss.dtype, logits.device.type) == ("cuda", torch.float32, "cuda")


def test_the_network_of_relations_keeps_to_cuda():
    model = RelationNetwork(text_width=8, relations=3)
    # Which edges are loops depends on their values, and fake tensors have none.
    model.attention.add_self_loops = False
    graph = graph_of(torch.rand(5, 8), torch.tensor([[0.0, 0, 1, 1]] * 5))
    with on_fake_cuda(model, graph.to_dict()) as fields:
        logits = model(type(graph)(**fields), fields["edge_index"])
    assert (logits.shape, logits.device.type) == ((20, 4), "cuda")


@slow
def test_the_layer_compiles_into_one_graph_with_the_same_gradients():
    data, settings = tiny_data(), PRESETS["paper"].changed([*SMALL, "dropout=0"])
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
def test_a_process_group_loads_each_question_once_an_epoch(data, size, workers, resident):
    examples, targets = data
    numbered = replace(targets, slot_QS=torch.arange(81)[:, None])
    members = [
        Loader(examples, numbered, 16, CPU, ProcessGroup(rank, size), workers, resident)
        for rank in range(size)
    ]
    rows = []
    for shares in zip(*members, strict=True):
        assert sum(share.weights_B.sum() for share in shares) == pytest.approx(size)
        for batch, slots, _, weights in shares:
            rows += slots[weights > 0, 0].tolist()
            assert batch.regions_BNF.equal(examples.batch(slots[:, 0]).regions_BNF)
    assert sorted(rows) == list(range(81))
