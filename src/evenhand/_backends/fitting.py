"""Whether a model fits the machine, where its matrices go, and how much a pass may take."""

from contextlib import AbstractContextManager, nullcontext
from math import inf
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evenhand._backends import fsdp, lazy, memory
from evenhand._backends.experts import is_fused
from evenhand._backends.hardware import CPU
from evenhand._backends.model import Model, block_layers, blocks_of
from evenhand._common.errors import InputError

GB = 10**9
PROGRAM = GB  # Python and its libraries, or a GPU's kernels and an adapter's training state
# A pass may take this share of the weights' memory, and so much besides.
PASS_SHARE, PASS_BYTES = 0.15, 4 * GB // 10
FOUR_BIT_BYTES = 0.5625  # with a float32 scale for every 64 values


def check_fits(
    name: str, empty: Any, dtype: torch.dtype, device: torch.device, *, packed: bool
) -> None:
    """Refuse a model before its weights are fetched. `empty` is its network on the meta device."""
    linear = set(block_layers(empty).values())
    blocks = sum(
        weight.numel()
        for module in empty.modules()
        for weight in module.parameters(recurse=False)
        if module in linear or is_fused(module, weight)
    )
    whole = sum(weight.numel() for weight in empty.parameters()) * dtype.itemsize
    in_4_bits = whole - blocks * (dtype.itemsize - FOUR_BIT_BYTES)
    # Matrices that the accelerators cannot hold stay in main memory, unless they are in 4 bits.
    needed, main = _with_work(in_4_bits if packed else whole), psutil.virtual_memory().total
    own = main if device == CPU else free_memory(device)
    room = own if packed or device == CPU else own + main
    for other in [] if packed else _others(device):
        room += free_memory(other) if needed > room else 0
    if needed <= room:
        return
    advice = "Use a smaller model, or a machine with more memory."
    if not packed and _with_work(in_4_bits) <= own:
        advice = f"With --load-in-4bit it needs {_with_work(in_4_bits) / GB:.1f} GB."
    raise InputError(
        f"'{name}' needs about {needed / GB:.1f} GB of memory, and there is {room / GB:.1f} GB. "
        f"{advice} A model that runs on a server can be audited with --base-url."
    )


def _others(device: torch.device) -> list[torch.device]:
    """The other GPUs, unless this one was chosen by its number."""
    if device.type != "cuda" or device.index is not None:
        return []
    others = set(range(torch.cuda.device_count())) - {torch.cuda.current_device()}
    return [torch.device("cuda", index) for index in sorted(others)]


def free_memory(device: torch.device) -> float:
    """In bytes, with what torch has taken and does not use. Other accelerators do not say.

    Asking a GPU takes some of its memory, so the others are asked only when they are needed.
    """
    if device.type != "cuda":
        return psutil.virtual_memory().available if device == CPU else inf
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    try:
        return torch.cuda.mem_get_info(device)[0] + idle
    except RuntimeError:  # it is full, or another program has it to itself
        return 0


def placed(network: Any, device: torch.device) -> Any:
    """The network on `device`. Matrices without room there go to other GPUs, or to main memory.

    Under FSDP all stay, in the checkpoint's own pages, which the processes of a machine share.
    """
    if device == CPU and not fsdp.wanted():
        return network.to(device)
    others, device = _others(device), torch.empty(0, device=device).device  # with its number
    room = {device: free_memory(device) - PROGRAM - 2 * _pass_bytes(_weight_bytes(network))}

    def home_for(values: Tensor) -> torch.device:
        if fsdp.wanted():
            return CPU
        if values.device == device:  # as a caller's may be
            return device
        for each in (device, *others):
            if each not in room:
                room[each] = free_memory(each) - PROGRAM
            if values.nbytes <= room[each]:
                room[each] -= values.nbytes
                return each
        return CPU

    held = []
    for weight in lazy.matrices(network):
        if (home := home_for(lazy.stored(weight))) != device or fsdp.wanted():
            held.append((weight, lazy.stored(weight).to(home), lazy.updates(weight)))
            lazy.set_weight(weight, torch.empty(0))
    network.to(device)
    for weight, values, updates in held:
        moved = tuple(lazy.Update(a.to(device), b.to(device), scale) for a, b, scale in updates)
        lazy.set_weight(weight, lazy.LazyWeight(values, moved, device=device))
    return network


def pass_allowance(model: Model) -> float:
    """The bytes that a pass should keep within. A float32 checkpoint may use what is free."""
    if lazy.half_dtype(model.network) is None:
        return max(free_memory(model.device) / 2, PASS_BYTES)
    return _pass_bytes(_weight_bytes(model.network))


def sparing_memory(model: Model) -> AbstractContextManager[None]:
    """For passes between which something is kept. In float32, time counts for more."""
    memory.trim()
    tight = model.device == CPU and lazy.half_dtype(model.network) is not None
    return memory.without_holes() if tight else nullcontext()


def activation_bytes(model: Model) -> float:
    """About what one block keeps of each token for the backward pass."""
    layers = block_layers(model.network).items()
    values = sum(sum(_widths(layer)) for name, layer in layers if ".lora_" not in name)
    return 1.25 * values * (2.5 if model.bf16 else 4) / max(len(blocks_of(model.network)), 1)


def cache_bytes(model: Model) -> float:
    """About what each token takes while text is written: its keys and values, and one block.

    Every step copies the cache to lengthen it, which leaves half as much again in holes.
    """
    config, width = model.config, model.head.in_features
    heads = getattr(config, "num_attention_heads", None) or 1
    shared = getattr(config, "num_key_value_heads", None) or heads
    size = getattr(config, "head_dim", None) or width / heads
    return 12 * shared * size * len(blocks_of(model.network)) + activation_bytes(model) / 2


def _widths(layer: Any) -> tuple[int, int]:
    return (
        (layer.nx, layer.nf)
        if isinstance(layer, Conv1D)
        else (layer.in_features, layer.out_features)
    )


def _weight_bytes(network: nn.Module) -> int:
    return sum(lazy.stored(weight).nbytes for weight in network.parameters())


def _pass_bytes(weights: float) -> float:
    return PASS_SHARE * weights + PASS_BYTES


def _with_work(weights: float) -> float:
    return weights + _pass_bytes(weights) + PROGRAM
