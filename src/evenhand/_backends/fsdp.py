"""FSDP: each device holds a share of the blocks' frozen matrices, and gathers one block at a time.

The network keeps its own copy of them on the host, where twins, merging and checksums work as ever.
Each block runs through a sharded stand-in, made at its first call. Weights that train are small,
and whole on every device.
"""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from transformers.pytorch_utils import Conv1D

from evenhand._backends import memory
from evenhand._common import distributed
from evenhand._common.errors import InputError, RunError

T = TypeVar("T")
NAME = "evenhand_stand_in"
_apart: ContextVar[bool] = ContextVar("apart", default=False)


def wanted() -> bool:
    """Whether `accelerate launch` was told to use FSDP."""
    asked = os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"
    return asked and distributed.place.get().processes > 1


def refuse(what: str, remedy: str) -> None:
    if wanted():
        raise InputError(f"{what} does not work with FSDP. {remedy}")


def shard(network: Any, blocks: Sequence[nn.Module], device: torch.device) -> Any:
    """Put a frozen network on `device`, but for its blocks' matrices."""
    held = {weight for block in blocks for weight in _matrices(block)}
    for weight in network.parameters():
        if weight not in held:
            weight.data = weight.data.to(device)
    for module in network.modules():
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, buffer.to(device))
    for number, block in enumerate(blocks):
        block.forward = vars(block)[NAME] = _StandIn(block, number, device)
    return network


def in_step(network: Any, work: Callable[[], T]) -> T:
    """Do `work`, which differs between the processes and needs no gradients.

    A block can be gathered only by all, so a process that has finished helps those that have not.
    """
    if not wanted():
        return work()
    with fatal():
        token = _apart.set(True)
        try:
            found = work()
        finally:
            _apart.reset(token)
        stand_ins = [vars(module)[NAME] for module in network.modules() if NAME in vars(module)]
        while (number := _called_for(-1)) >= 0:
            stand_ins[number].sharded.unshard()
            stand_ins[number].sharded.reshard()
    return found


@contextmanager
def fatal() -> Iterator[None]:
    """An error within a pass leaves the others waiting for a block, so none can recover from it."""
    try:
        yield
    except Exception as error:
        if not wanted():
            raise
        if memory.ran_out(error):
            raise distributed.Broken(
                "Memory ran out. Under FSDP the passes do not shrink by themselves: repeat the "
                "command with --micro-batch 128 --gradient-checkpointing, or with more devices. "
                "A run carries on with --resume."
            ) from error
        ours = isinstance(error, InputError | RunError)
        raise distributed.Broken(str(error) if ours else repr(error)) from error


class _StandIn:
    """A block's `forward`."""

    def __init__(self, block: nn.Module, number: int, device: torch.device) -> None:
        self.block, self.number, self.device = block, number, device
        self._sharded: Any = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_StandIn":
        return _StandIn(copy.deepcopy(self.block, memo), self.number, self.device)

    def __call__(self, *args: Any, **named: Any) -> Any:
        if _apart.get():
            _called_for(self.number)
        if self.sharded.training != self.block.training:
            self.sharded.train(self.block.training)
        return self.sharded(*args, **named)

    @property
    def sharded(self) -> Any:
        if self._sharded is None:
            if self.number == 0:
                memory.release()  # the shards of twins that are no longer used
            self._sharded = self._make()
        return self._sharded

    def _make(self) -> Any:
        from torch.distributed.fsdp import fully_shard

        block, matrices = self.block, _matrices(self.block)
        whole = {weight for weight in block.parameters() if weight not in matrices}
        configs = [vars(module).get("config") for module in block.modules()]
        memo: dict[int, Any] = {id(each): each for each in (*whole, *configs)}
        memo |= {id(weight): nn.Parameter(weight.data, False) for weight in matrices}
        memo |= {id(self): None, id(block.forward): None}
        sharded = copy.deepcopy(block, memo)
        del sharded.forward
        sharded._forward_hooks.clear()  # the block's own call runs them
        return fully_shard(
            sharded, mesh=_mesh(self.device.type), reshard_after_forward=True, ignored_params=whole
        )


def _matrices(block: nn.Module) -> set[nn.Parameter]:
    layers = (module for module in block.modules() if isinstance(module, nn.Linear | Conv1D))
    return {weight for layer in layers for weight in layer.parameters() if not weight.requires_grad}


def _called_for(number: int) -> int:
    """The block that some process is about to run, or -1 if none is."""
    highest = torch.tensor(number)
    dist.all_reduce(highest, dist.ReduceOp.MAX)
    return int(highest)


@cache
def _mesh(device_type: str) -> Any:
    assert dist.group.WORLD is not None
    return dist.device_mesh.DeviceMesh.from_group(dist.group.WORLD, device_type)
