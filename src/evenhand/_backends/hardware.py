"""Choosing the device, the precision and the kernels."""

import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from evenhand._common import distributed
from evenhand._common.errors import InputError

CPU = torch.device("cpu")
_ONEDNN = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]

# oneDNN and torch each keep a kernel for the last 1,024 shapes, and texts of changing length fill
# those caches with gigabytes. One pass needs far fewer. Both read this when they are first used.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def choose_device(name: str | None) -> torch.device:
    """The named device, or the best one present."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present = ["mps", *present]
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        present = ["cuda", *(f"cuda:{index}" for index in range(count)), *present]
    if (other := torch.accelerator.current_accelerator(True)) and other.type not in present:
        present.append(other.type)  # such as Intel's "xpu", which is used only when named
    if name not in (None, "auto", *present):
        raise InputError(f"There is no device '{name}' here. Choose from: {', '.join(present)}.")
    if distributed.state is None:
        return torch.device(name if name in present else present[0])
    device, local_rank = distributed.state.device, distributed.state.local_process_index
    shared = device.type == "cuda" and device.index != local_rank
    if shared or name not in (None, "auto", device.type):
        raise InputError(
            "Each process takes a CUDA device of its own, or all run on the processor. Leave "
            "--device out, and choose GPUs with accelerate's --gpu_ids or start fewer processes. "
            "To use the processor beside a GPU, set ACCELERATE_USE_CPU=true."
        )
    return device if device.type == "cuda" else CPU


def describe(device: torch.device) -> str:
    state = distributed.state
    several = "" if state is None else f"{state.num_processes} processes, each on "
    if device.type == "cuda":
        return several + torch.cuda.get_device_name(device)
    threads = f", {torch.get_num_threads()} threads" if device.type == "cpu" else ""
    return f"{several}{device.type} ({platform.system()} {platform.machine()}{threads})"


def prefers_bf16(device: torch.device) -> bool:
    """Whether the device has bfloat16 units that torch uses. Elsewhere it would be emulated."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    units = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(units.get(name) for name in ("avx512_bf16", "amx_bf16"))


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
