"""Fused experts in 4 bits. transformers quantises only linear layers, which experts are not."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from evenhand._backends.lazy import VIEWS, LazyWeight, is_matrix


class PackedExperts(LazyWeight):
    """A view of one layer's experts, which are unpacked whenever a product needs them."""

    quant_state: Any
    view_of: Callable[[Tensor], Tensor]

    def __new__(
        cls,
        packed: Tensor,
        state: Any,
        view_of: Callable[[Tensor], Tensor] = lambda whole: whole,
        dtype: torch.dtype = torch.float32,
    ) -> "PackedExperts":
        like = view_of(torch.empty(state.shape, device="meta"))
        self = Tensor._make_wrapper_subclass(
            cls, like.shape, like.stride(), dtype=dtype, device=packed.device
        )
        self.stored, self.updates, self.quant_state, self.view_of = packed, (), state, view_of
        return self

    def values(self, device: torch.device | None = None) -> Tensor:
        from bitsandbytes.functional import dequantize_4bit

        whole = dequantize_4bit(self.stored, self.quant_state)
        return self.view_of(whole).to(device or self.device, self.dtype)

    def _alias(self) -> "PackedExperts":
        return PackedExperts(self.stored, self.quant_state, self.view_of, self.dtype)

    def _without_widening(self, op: Any, args: Any, options: dict[str, Any]) -> Tensor | None:
        if op is torch.ops.aten.detach.default:
            return self._alias()
        if op is torch.ops.aten._to_copy.default and options.get("device") in (None, self.device):
            dtype = options.get("dtype") or self.dtype  # as autocast asks for
            return PackedExperts(self.stored, self.quant_state, self.view_of, dtype)
        if op not in VIEWS:
            return None
        return PackedExperts(
            self.stored, self.quant_state, lambda whole: op(self.view_of(whole), *args), self.dtype
        )

    def _product(self, inputs: Tensor, bias: Tensor | None = None) -> Tensor:
        found = inputs @ self.values()
        return found if bias is None else found + bias


def packing(format: str) -> AbstractContextManager[Any]:
    """For `from_pretrained`: each layer's experts are packed as soon as they are read."""
    from bitsandbytes.functional import quantize_4bit

    def pack(module: nn.Module, _: str, weight: Tensor | None) -> Tensor | None:
        if weight is None or weight.is_meta or not is_fused(module, weight):
            return None
        packed, state = quantize_4bit(weight.detach().float().contiguous(), quant_type=format)
        found = nn.Parameter(PackedExperts(packed, state), False)
        vars(found)["_is_hf_initialized"] = True  # or transformers would fill it with noise
        return found

    return register_module_parameter_registration_hook(pack)  # type: ignore[arg-type]


def is_fused(module: nn.Module, weight: Tensor) -> bool:
    return weight.ndim == 3 and is_matrix(module, weight)
