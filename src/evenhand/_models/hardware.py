"""Choosing the device and the precision."""

import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from evenhand._errors import InputError


def choose_device(name: str | None) -> torch.device:
    """The named device, or the best one present."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present = ["mps", *present]
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        present = ["cuda", *(f"cuda:{index}" for index in range(count)), *present]
    if name in (None, "auto"):
        return torch.device(present[0])
    if name not in present:
        raise InputError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    return torch.device(name)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = f", {torch.get_num_threads()} threads" if device.type == "cpu" else ""
    return f"{device.type} ({platform.system()} {platform.machine()}{threads})"


def matmul_rate(device: torch.device, dtype: torch.dtype, size: int, repeats: int = 3) -> float:
    """Floating-point operations per second in the best of a few square matrix products."""
    matrix = torch.ones(size, size, device=device, dtype=dtype)
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def bf16_is_faster(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu":
        return False
    # Processors accept bfloat16 whether or not they have units for it, so ask the clock.
    return matmul_rate(device, torch.bfloat16, 512) > 1.5 * matmul_rate(device, torch.float32, 512)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Switch TF32 off: benchmark decisions turn on smaller differences than it keeps."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        yield
    finally:
        matmul.fp32_precision = before
