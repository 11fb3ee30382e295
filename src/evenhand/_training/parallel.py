"""Data-parallel training: each process computes the loss of its own rows of a step, and
accelerate's DDP or FSDP averages the gradients."""

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, FullyShardedDataParallelPlugin
from accelerate.utils import fsdp2_prepare_model, reduce
from torch import Tensor, nn

from evenhand._backends import Model, fsdp, lazy
from evenhand._backends.model import blocks_of
from evenhand._common import distributed

T = TypeVar("T")
Loss = tuple[Tensor, dict[str, Tensor]]  # the total, and its terms


class Shard:
    """This process's rows of a batch, and reductions over the rows of all the processes.

    A reduction has the value that one process would find, so a loss may go on to do anything with
    it. A batch with fewer rows than processes is not divided: each computes all of it.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.processes = distributed.count() if size >= distributed.count() else 1
        self.own = slice(distributed.rank() % self.processes, None, self.processes)

    def of(self, rows: Sequence[T]) -> list[T]:
        return list(rows[self.own])

    def total(self, value: Tensor) -> Tensor:
        """The sum of each process's `value`."""
        if self.processes == 1:
            return value
        # The gradient reaches this process's rows alone, and is later averaged with the others'.
        return reduce(value.detach(), "sum") + self.processes * (value - value.detach())

    def mean(self, values: Tensor, dim: int = 0) -> Tensor:
        """The mean along an axis of which each process has a part, or 0 if all parts are empty."""
        count = self.total(torch.tensor(values.shape[dim], device=values.device))
        return self.total(values.sum(dim)) / count.clamp(min=1)

    def gather(self, values: Tensor) -> Tensor:
        """A value for every row of the batch, from those of this process's rows."""
        if self.processes == 1:
            return values
        every = values.new_zeros(self.size, *values.shape[1:])
        every[self.own] = values
        return self.total(every)


class Step(nn.Module):
    """A step's loss as one forward pass, which is how DDP and FSDP must see it."""

    def __init__(self, model: Model, loss: Callable[[Model, int], Loss], held: nn.Module) -> None:
        super().__init__()
        self.model, self.loss = model, loss
        self.held = held  # the weights that DDP or FSDP looks after

    def forward(self, step: int) -> Loss:
        return self.loss(self.model, step)


def trainable(model: Model) -> dict[str, nn.Parameter]:
    return {name: w for name, w in model.network.named_parameters() if w.requires_grad}


def prepare(model: Model, loss: Callable[[Model, int], Loss]) -> tuple[Model, nn.Module]:
    """The model to optimise, which under FSDP is a sharded copy, and its `Step`."""
    step = Step(model, loss, nn.ParameterList(trainable(model).values()))
    if distributed.count() == 1:
        return model, step
    plugin = _fsdp_plugin(model) if fsdp.wanted() else None
    accelerator = Accelerator(
        cpu=model.device.type == "cpu",
        mixed_precision="no",  # the model autocasts its body, and keeps the loss in float32
        dynamo_backend="no",
        fsdp_plugin=plugin,
        # A loss need not reach every weight: one on hidden states leaves the head out.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    if plugin is None:
        return model, accelerator.prepare(step)
    sharded = model.twin()
    trained = trainable(model)
    in_blocks = {
        id(weight) for block in blocks_of(sharded.network) for weight in block.parameters()
    }
    for name, weight in sharded.network.named_parameters():
        if isinstance(weight, lazy.LazyWeight):  # FSDP moves a block at a time to the device
            as_stored = name not in trained and not weight.updates
            if model.bf16:  # where FSDP widens nothing
                as_stored &= id(weight) in in_blocks and weight.stored.dtype == torch.bfloat16
            weight.data = weight.stored if as_stored else lazy.on_processor(weight)
        weight.requires_grad_(name in trained)
    # This is what `prepare` calls on GPUs. On processors it would turn to DDP without a word.
    accelerator.state.fsdp_plugin = plugin
    return sharded, fsdp2_prepare_model(accelerator, Step(sharded, loss, sharded.network))


def _fsdp_plugin(model: Model) -> FullyShardedDataParallelPlugin:
    """FSDP2, block by block. The head stays gathered for the whole step, as losses read it."""
    from torch.distributed.fsdp import MixedPrecisionPolicy

    return FullyShardedDataParallelPlugin(
        fsdp_version=2,
        # It widens what it gathers. Autocast would narrow that again, into a copy that is kept.
        mixed_precision_policy=MixedPrecisionPolicy(None if model.bf16 else torch.float32),
        # None takes the launcher's choice, which FSDP1's configuration spells in another way.
        reshard_after_forward=None if os.environ.get("FSDP_VERSION") == "2" else True,
        auto_wrap_policy="transformer_based_wrap",
        transformer_cls_names_to_wrap=[type(each).__name__ for each in blocks_of(model.network)],
        ignored_modules=[],
        cpu_offload=False,
        cpu_ram_efficient_loading=False,
    )


def take_back(model: Model, sharded: dict[str, nn.Parameter]) -> None:
    """Give `model` what its sharded copy has learnt. A matrix goes back to main memory."""
    for name, weight in trainable(model).items():
        values = unsharded(sharded[name].detach())
        if isinstance(weight, lazy.LazyWeight):
            values = lazy.LazyWeight(values.cpu(), device=weight.device)
        weight.data = values


def unsharded(tensor: Any) -> Tensor:
    """All of a tensor that FSDP may have sharded. Every process must ask."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def sharded_like(weight: Any, tensor: Tensor) -> Tensor:
    """As much of `tensor` as this process holds of `weight`."""
    if not (hasattr(weight, "placements") and tensor.ndim):
        return tensor
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, weight.device_mesh, weight.placements, src_data_rank=None)
