"""Frozen matrices that act as float32, but are held once, as the checkpoint has them.

A network sees an ordinary tensor. Each product widens a part of it at a time, and the backward
pass does so again, so the results are those of a float32 copy that is never made.
"""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from transformers.pytorch_utils import Conv1D

aten = torch.ops.aten
HALF = (torch.bfloat16, torch.float16)
VALUES_AT_ONCE = {"cpu": 2**21}  # they stay in a processor's cache
ACCELERATOR_VALUES_AT_ONCE = 2**26
VIEWS = {
    aten.t.default,
    aten.slice.Tensor,
    aten.select.int,
    aten.transpose.int,
    aten.permute.default,
}
_LOOKUPS = {aten.embedding.default, aten.index.Tensor, aten.index_select.default}
_workspace = threading.local()


class Update(NamedTuple):
    """What a LoRA adds to a matrix."""

    left: Tensor
    right: Tensor
    scale: float


class LazyWeight(Tensor):
    """`stored` plus its `updates`, in any dtype. It may be stored on another device."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    stored: Tensor
    updates: tuple[Update, ...]

    def __new__(
        cls,
        stored: Tensor,
        updates: tuple[Update, ...] = (),
        dtype: torch.dtype = torch.float32,
        device: torch.device | None = None,
    ) -> "LazyWeight":
        self = Tensor._make_wrapper_subclass(
            cls, stored.shape, stored.stride(), dtype=dtype, device=device or stored.device
        )
        self.stored, self.updates = stored, updates
        return self

    def values(self, device: torch.device | None = None) -> Tensor:
        """An ordinary tensor with memory of its own."""
        device = device or self.device
        if not self.updates:
            return self.stored.to(device).to(self.dtype, copy=True)
        found = self.stored.to(device).to(torch.float32, copy=True)
        for left, right, scale in self.updates:
            found += (left.to(device) @ right.to(device)).mul_(scale)
        return found.to(self.dtype)

    @property  # type: ignore[override]
    def data(self) -> Tensor:
        return self._alias()

    @data.setter
    def data(self, values: Tensor) -> None:
        set_weight(self, values)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return nn.Parameter(self.data, self.requires_grad)  # what it holds never changes

    def __repr__(self) -> str:  # type: ignore[override]
        return f"LazyWeight({tuple(self.shape)}, {self.stored.dtype}, {self.stored.device})"

    def _alias(self) -> "LazyWeight":
        return self._with(self.stored, self.updates)

    def _with(self, stored: Tensor, updates: tuple[Update, ...] = ()) -> "LazyWeight":
        return LazyWeight(stored, updates, self.dtype, self.device)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        options = kwargs or {}
        if op in (aten.mm.default, aten.addmm.default) and not options:
            *others, weight = args
            if not any(isinstance(each, LazyWeight) for each in others):
                return weight._product(*reversed(others))
        if args and isinstance(args[0], LazyWeight):
            if op._schema.is_mutable:
                raise RuntimeError(f"{op} would change a frozen weight. Clone the weight first.")
            if (found := args[0]._without_widening(op, args[1:], options)) is not None:
                return found
        args, options = tree_map_only(LazyWeight, lambda each: each.values(), (args, options))
        return op(*args, **options)

    def _without_widening(self, op: Any, args: Any, options: dict[str, Any]) -> Tensor | None:
        stored, updates = self.stored, self.updates
        if op in (aten.detach.default, aten.alias.default):
            return self.data
        if op is aten.t.default or (op is aten.permute.default and args[0] == [1, 0]):
            return self._with(stored.t(), tuple(Update(r.t(), le.t(), s) for le, r, s in updates))
        if op is aten._to_copy.default:
            dtype, device = options.get("dtype") or self.dtype, options.get("device") or self.device
            if device != self.device:
                stored, updates = tree_map_only(Tensor, lambda t: t.to(device), (stored, updates))
                device = stored.device
            return LazyWeight(stored, updates, dtype, device) if dtype.is_floating_point else None
        if op in VIEWS and not updates:
            return self._with(op(stored, *args))
        if op in _LOOKUPS and not updates:
            args = tree_map_only(Tensor, lambda index: index.to(stored.device), args)
            return op(stored, *args).to(self.device).to(self.dtype)
        return None

    def _product(self, inputs: Tensor, bias: Tensor | None = None) -> Tensor:
        """`inputs @ self + bias`. Another accelerator computes with the weights that it holds."""
        place = self.device if self.stored.is_cpu else self.stored.device
        rows, (width, columns) = inputs.to(place), self.shape
        found = rows.new_empty(len(rows), columns)
        size = max(VALUES_AT_ONCE.get(place.type, ACCELERATOR_VALUES_AT_ONCE) // width, 1)
        if (self.stored.dtype, self.stored.device) == (self.dtype, place):
            size = columns
        for start in range(0, columns if len(rows) else 0, size):
            part = _briefly_as(self.stored[:, start : start + size].to(place), self.dtype)
            torch.mm(rows, part, out=found[:, start : start + size])
        found = found.to(self.device)
        for left, right, scale in self.updates:
            found.addmm_(inputs @ left.to(self.dtype), right.to(self.dtype), alpha=scale)
        return found if bias is None else found.add_(bias)


def _briefly_as(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """`matrix.to(dtype)`, valid until the next call.

    On a processor, a new block for every part would leave gigabytes of holes in the heap.
    """
    if not matrix.is_cpu or matrix.dtype == dtype:
        return matrix.to(dtype)
    if matrix.stride(0) < matrix.stride(1):
        return _briefly_as(matrix.t(), dtype).t()
    size = matrix.numel() * dtype.itemsize
    if len(getattr(_workspace, "bytes", ())) < size:
        with torch.inference_mode(False):
            _workspace.bytes = torch.empty(size, dtype=torch.uint8, device="cpu")
    return _workspace.bytes[:size].view(dtype).view(matrix.shape).copy_(matrix)


def set_weight(weight: Tensor, values: Tensor) -> None:
    """As `weight.data = values`, where either may be lazy. Weights that are tied stay so."""
    torch.utils.swap_tensors(weight, nn.Parameter(values, weight.requires_grad))


def stored(weight: Tensor) -> Tensor:
    """What takes up a weight's memory."""
    return weight.stored if isinstance(weight, LazyWeight) else weight.detach()


def updates(weight: Tensor) -> tuple[Update, ...]:
    return weight.updates if isinstance(weight, LazyWeight) else ()


def on_processor(weight: Tensor) -> Tensor:
    """A weight's values in main memory. A lazy one does not pass through its device."""
    cpu = torch.device("cpu")
    return weight.values(cpu) if isinstance(weight, LazyWeight) else weight.detach().to(cpu)


def is_packed(weight: object) -> bool:
    """Whether this is a matrix in 4 bits, which never changes."""
    return hasattr(weight, "quant_state")


def is_matrix(module: nn.Module, weight: Tensor | None) -> bool:
    """Whether it may be lazy. Kernels outside torch read other weights by their address."""
    plain = isinstance(module, nn.Linear | nn.Embedding | Conv1D)
    large = plain or "expert" in type(module).__name__.lower()
    return large and weight is not None and weight.ndim > 1 and not is_packed(weight)


def matrices(network: nn.Module) -> list[Tensor]:
    found = (w for m in network.modules() for w in m.parameters(recurse=False) if is_matrix(m, w))
    return list({id(weight): weight for weight in found}.values())


def as_float32(network: Any) -> Any:
    """Let a network of any dtype compute in float32, without a copy of its 16-bit matrices."""
    for weight in matrices(network):
        if weight.dtype in HALF:
            set_weight(weight, LazyWeight(stored(weight), updates(weight)))
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.is_floating_point() and tensor.dtype != torch.float32 and not is_packed(tensor):
            tensor.data = tensor.data.float()
    return network


def widened(network: Any) -> Any:
    """Give a network ordinary weights in place of its lazy ones."""
    for weight in _lazy(network):
        weight.data = weight.values()
    return network


def half_dtype(network: nn.Module) -> torch.dtype | None:
    """The 16-bit dtype that the network's matrices are stored in, if they are."""
    return next((w.stored.dtype for w in _lazy(network) if w.stored.dtype in HALF), None)


def _lazy(network: nn.Module) -> Iterator[LazyWeight]:
    return (w for w in network.parameters() if isinstance(w, LazyWeight) and not is_packed(w))
