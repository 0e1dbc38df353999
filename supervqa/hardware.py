"""The device and the number format that suit this machine."""

import logging
import os
import re
import warnings
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from supervqa.device_setting import device_setting
from supervqa.errors import SuperVqaError


def best_device() -> torch.device:
    """Each of a host's training processes gets a GPU of its own."""
    if not (gpus := usable_gpus(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))):
        return torch.device("cpu")
    if "LOCAL_WORLD_SIZE" in os.environ:
        index = gpus[int(os.environ["LOCAL_RANK"])]
        torch.cuda.set_device(index)
    else:
        index = torch.cuda.current_device() if torch.cuda.current_device() in gpus else gpus[0]
    return torch.device("cuda", index)


def usable_gpus(processes: int = 1) -> list[int]:
    """The numbers of those that KGVQA_DEVICE allows: none, or enough for the processes."""
    if (setting := device_setting()) == "cpu":
        return []
    count, number = torch.cuda.device_count() * torch.cuda.is_available(), setting[len("cuda:") :]
    faults = {n: _lack_of_kernels(n) for n in range(count) if n == int(number or n)}
    gpus = [index for index, fault in faults.items() if not fault]
    if not gpus:
        cause = next(
            iter(faults.values()), f"PyTorch finds {count or 'no'} GPU{'s' * (count > 1)}."
        )
        if setting != "auto":
            raise SuperVqaError(f"KGVQA_DEVICE is {setting}. {cause} Or set it to cpu.")
        if faults:
            _say_once(f"Using the CPU. {cause}")
    elif len(gpus) < processes:
        raise SuperVqaError(
            f"{processes} processes need as many GPUs, and {len(gpus)} can be used here. "
            "Start fewer, or check KGVQA_DEVICE."
        )
    elif os.environ.get("TORCH_DISABLE_NATIVE_JIT") != "0":
        _disable_native_jit()
    return gpus


def _disable_native_jit() -> None:
    """Those kernels are compiled at their first use, which needs gcc (pytorch issue 196977).

    The variable that disables them is read only while torch is imported.
    """
    with suppress(ImportError):  # a GPU host's own PyTorch may be from before them
        from torch.backends import python_native

        for language in python_native.available_dsls:  # type: ignore[attr-defined]
            getattr(python_native, language).enabled = False


def _lack_of_kernels(index: int) -> str | None:
    """Machine code runs on later GPUs of its own generation, and PTX on all later ones."""
    with warnings.catch_warnings(action="ignore"):
        major, minor = torch.cuda.get_device_capability(index)
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built or any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    ):
        return None
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)} "
        f"(compute capability {major}.{minor}). To use it, install a build that has them, from "
        "https://pytorch.org/get-started/locally/."
    )


@cache
def _say_once(message: str) -> None:
    logging.getLogger("kgvqa").warning(message)


def best_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def moved[T](tensors: T, device: torch.device) -> T:
    result: T = tree_map_only(Tensor, lambda each: each.to(device, non_blocking=True), tensors)
    return result
