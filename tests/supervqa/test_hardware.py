"""The choice of a device, with PyTorch's answers about GPUs made up."""

import pytest
import torch
from torch.backends import python_native

from kg.errors import UnavailableError
from kgvqa.pretrained import model_names
from kgvqa.vision.detector import Detector
from supervqa import hardware
from supervqa.errors import SuperVqaError
from supervqa.hardware import best_device, best_dtype
from supervqa.models.base import Model
from supervqa.train.distributed import ProcessGroup
from supervqa.train.loop import _spread_over

V100, GTX_1080, T4, RTX_4090, H100 = (7, 0), (6, 1), (7, 5), (8, 9), (9, 0)
CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


@pytest.fixture
def host(monkeypatch):
    def with_gpus(*capabilities, built=CUDA_13, **variables):
        answers = {
            "is_available": lambda: bool(capabilities),
            "device_count": lambda: len(capabilities),
            "current_device": lambda: 0,
            "set_device": chosen.append,
            "get_device_capability": lambda device: capabilities[getattr(device, "index", device)],
            "get_device_name": lambda index: f"card {index}",
            "get_arch_list": built.split,
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return chosen

    chosen = []
    hardware._say_once.cache_clear()
    return with_gpus


@pytest.mark.parametrize(
    ("gpus", "built", "setting", "device"),
    [
        ([], CUDA_13, "", "cpu"),
        ([RTX_4090], CUDA_13, "", "cuda:0"),
        ([GTX_1080, T4], CUDA_13, "auto", "cuda:1"),
        ([V100], "sm_60 sm_70", "cuda", "cuda:0"),
        ([H100], "sm_80 sm_86", "", "cpu"),
        ([H100], "sm_80 compute_80", "", "cuda:0"),
        ([H100], "gfx90a gfx942", "", "cuda:0"),
        ([H100, H100], CUDA_13, " CPU", "cpu"),
        ([H100, H100], CUDA_13, "cuda:1", "cuda:1"),
    ],
)
def test_the_device_is_one_that_works(host, gpus, built, setting, device):
    host(*gpus, built=built, KGVQA_DEVICE=setting)
    assert best_device() == torch.device(device)


@pytest.mark.parametrize("gpu", [V100, GTX_1080])
def test_a_gpu_without_kernels_is_passed_over_and_named_once(host, caplog, gpu):
    host(gpu)
    assert best_device().type == best_device().type == "cpu"
    assert caplog.text.count("has no kernels for the card 0") == 1


@pytest.mark.parametrize(
    ("gpus", "setting", "cause"),
    [([V100], "cuda", "no kernels"), ([T4], "cuda:1", "finds 1 GPU"), ([], "tpu", "must be auto")],
)
def test_a_device_that_cannot_be_had_is_an_error(host, gpus, setting, cause):
    host(*gpus, KGVQA_DEVICE=setting)
    with pytest.raises(UnavailableError, match=cause):
        Detector(model_names.detector())


def test_each_process_has_its_own_gpu_before_it_joins_the_others(host):
    chosen = host(V100, T4, H100, LOCAL_WORLD_SIZE="2", LOCAL_RANK="1")
    assert (best_device(), chosen) == (torch.device("cuda:2"), [2])
    assert _spread_over(ProcessGroup(1, 2, 2), Model, best_device())["devices"] == [1, 2]
    assert [best_dtype(torch.device("cuda", n)) for n in (1, 2)] == [torch.float32, torch.bfloat16]
    host(V100, T4, LOCAL_WORLD_SIZE="2")
    with pytest.raises(SuperVqaError, match="2 processes need as many GPUs, and 1 can"):
        best_device()


def test_no_kernel_is_left_to_be_compiled_at_run_time(host):
    def is_overridden():
        return "torch/_native" in torch._C._dispatch_dump("aten::bmm").replace("\\", "/")

    python_native.triton.enabled = True
    assert is_overridden() == python_native.triton.available
    host(T4)
    best_device()
    assert not is_overridden()
