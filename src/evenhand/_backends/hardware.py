"""Choosing the device, the precision and the kernels."""

import platform
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from evenhand._common import distributed
from evenhand._common.errors import InputError, unknown

_ONEDNN = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


def choose_device(name: str | None) -> torch.device:
    """The named device, or the best one present."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present = ["mps", *present]
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        present = ["cuda", *(f"cuda:{index}" for index in range(count)), *present]
    if name not in (None, "auto", *present):
        raise InputError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    device = torch.device(name if name in present else present[0])
    place = distributed.place.get()
    if place.processes == 1 or device.type == "cpu":
        return device
    if device != torch.device("cuda") or place.local_rank >= torch.cuda.device_count():
        raise InputError(
            f"Each of the {place.processes} processes needs a CUDA device of its own. Start fewer, "
            "choose devices with accelerate's --gpu_ids and not --device, or use --device cpu."
        )
    return torch.device("cuda", place.local_rank)


def describe(device: torch.device) -> str:
    processes = distributed.place.get().processes
    several = f"{processes} processes, each on " if processes > 1 else ""
    if device.type == "cuda":
        return several + torch.cuda.get_device_name(device)
    threads = f", {torch.get_num_threads()} threads" if device.type == "cpu" else ""
    return f"{several}{device.type} ({platform.system()} {platform.machine()}{threads})"


def matmul_rate(device: torch.device, dtype: torch.dtype, size: int, repeats: int = 3) -> float:
    """Floating-point operations per second in the best of a few square matrix products."""
    matrix = torch.ones(size, size, device=device, dtype=dtype)
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def asks_for_bf16(precision: str | None) -> bool | None:
    """Whether `--precision` asks to train in bfloat16. None leaves it to the device."""
    choices = {"auto": None, "bf16": True, "fp32": False}
    if precision is not None and precision not in choices:
        raise unknown("precision", precision, choices)
    return choices[precision or "auto"]


@distributed.once
def prefers_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    if device.type != "cpu":
        return False
    units = torch.cpu.get_capabilities()
    if not any(units.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16")):
        return False
    # torch does not put every such unit to use, so ask the clock.
    return matmul_rate(device, torch.bfloat16, 512) > 1.5 * matmul_rate(device, torch.float32, 512)


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Random numbers that depend on `seed` alone. The caller's are restored afterwards."""
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type if devices else "cuda"):
        (torch.manual_seed if devices else torch.default_generator.manual_seed)(seed)
        yield


@contextmanager
def exact_float32() -> Iterator[None]:
    """Float32 by the quickest exact route. Benchmark decisions turn on less than TF32 keeps."""
    with _precision(torch.backends.cuda.matmul, "ieee"), _quickest_on_cpu():
        yield


@contextmanager
def training_kernels(device: torch.device, *, bf16: bool = False) -> Iterator[None]:
    """The quickest kernels for a forward and a backward pass."""
    with _quickest_on_cpu(), ExitStack() as stack:
        if device.type == "cpu" and (bf16 or _onednn_is_quicker()):
            # The fused attention calls the slower library itself. In bfloat16, its backward pass
            # on short texts takes ten times as long as its forward pass.
            stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


def _quickest_on_cpu() -> AbstractContextManager[None]:
    return _precision(_ONEDNN, "bf16" if _onednn_is_quicker() else "ieee")


@cache
def _onednn_is_quicker() -> bool:
    """Whether oneDNN multiplies in float32 far faster than torch's default, and as exactly.

    The default, MKL, leaves AVX-512 unused on AMD processors. torch turns to oneDNN only when it
    is allowed to round to bfloat16, and oneDNN then rounds only if it has matrix units to do so.
    Timing the two would let a busy machine change a run's last digits.
    """
    cpu = torch.cpu.get_capabilities()
    if not (cpu.get("avx512_f") and "AMD" in cpu.get("cpu_name", "")):
        return False
    matrix = torch.rand(512, 512, generator=torch.Generator().manual_seed(0)) - 0.5
    with torch.autocast("cpu", enabled=False):
        with _precision(_ONEDNN, "ieee"):
            expected = matrix @ matrix
        with _precision(_ONEDNN, "bf16"):
            return torch.allclose(matrix @ matrix, expected, rtol=0, atol=1e-4)


@contextmanager
def _precision(backend: Any, precision: str) -> Iterator[None]:
    before, backend.fp32_precision = backend.fp32_precision, precision
    try:
        yield
    finally:
        backend.fp32_precision = before
