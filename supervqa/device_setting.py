"""KGVQA_DEVICE, which can be read without importing PyTorch."""

import os
import re

from supervqa.errors import SuperVqaError


def device_setting() -> str:
    setting = os.environ.get("KGVQA_DEVICE", "").strip().lower() or "auto"
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", setting):
        raise SuperVqaError(f"KGVQA_DEVICE must be auto, cpu, cuda or cuda:N, not {setting!r}.")
    return setting
