"""Making every attention layer of a network read learned keys and values before the text's own.

peft passes a prefix as an attention cache, which rules out packed rows and most masked models.
Here it joins inside the attention function, so masks and caches are built for the text alone.
"""

import inspect
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask

from evenhand._backends.model import body_of
from evenhand._backends.saving import forbid_saving
from evenhand._common.errors import InputError

# Names the attention function, the argument that reaches it, and the module that holds the prefix.
NAME = "evenhand_prefix"

# Called by each layer in turn with its keys, values, additive mask and window; returns the first
# three, lengthened. The order of calls tells layers apart, as ALBERT's are all one module.
Extend = Callable[[Tensor, Tensor, Tensor, int | None], tuple[Tensor, Tensor, Tensor]]


class Prefix(nn.Module):
    """Keys and values, [length, layers, 2, heads, head width]: `start`, plus an MLP's output.

    With a `width` of 0 there is no MLP, and `start` itself is what trains.
    """

    def __init__(self, start: Tensor, first_position: int, width: int = 0) -> None:
        super().__init__()
        self.start = nn.Parameter(start.detach().clone(), requires_grad=not width)
        self.first_position = first_position
        self.width = width
        self.drop_rate = 0.0  # of its keys and values, in train mode
        if width:
            inner = start.shape[-2:].numel()
            self.embedding = nn.Parameter(torch.randn(len(start), inner))
            self.hidden = nn.Linear(inner, width)
            self.output = nn.Linear(width, start[0].numel())

    @property
    def length(self) -> int:
        return len(self.start)

    def forward(self) -> Tensor:
        return nn.functional.dropout(self._states(), self.drop_rate, self.training)

    def _states(self) -> Tensor:
        if not self.width:
            return self.start
        # On so few rows, converting the weights to bfloat16 would cost more than the product.
        with torch.autocast(self.start.device.type, enabled=False):
            return self.start + self.output(self.hidden(self.embedding).tanh()).view_as(self.start)


def prefix_of(network: Any) -> Prefix | None:
    return next((module for module in network.modules() if isinstance(module, Prefix)), None)


def install(network: Any, prefix: Prefix) -> None:
    """Make `network` apply `prefix` in every pass, in place of any that it has."""
    body = body_of(network)
    if prefix_of(network) is None:
        network.set_attn_implementation(NAME)
        body.register_forward_pre_hook(_begin_pass, with_kwargs=True)
        forbid_saving(network)
    body.add_module(NAME, prefix.to(network.device).eval())


def read_states(network: Any, ids: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Switch `network` to our attention, and run one row through it without a prefix.

    Returns the logits, and each layer's keys and values: [tokens, 2, heads, head width].
    """
    states = []

    def note(key: Tensor, value: Tensor, mask: Tensor, _: object) -> tuple[Tensor, Tensor, Tensor]:
        states.append(torch.cat([key, value]).permute(2, 0, 1, 3))
        return key, value, mask

    network.set_attn_implementation(NAME)
    return network(input_ids=ids, **{NAME: note}).logits, states


def _begin_pass(body: Any, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, Any]:
    """Compute the prefix once for all layers, and start the text that much later, as peft does."""
    checkpointed = body.training and any(
        getattr(module, "gradient_checkpointing", False) for module in body.modules()
    )
    if body.config._attn_implementation != NAME or checkpointed:
        raise InputError(
            "A prefix works with neither gradient checkpointing nor another attention function."
        )
    named = dict(zip(inspect.signature(body.forward).parameters, args, strict=False)) | named
    prefix = getattr(body, NAME)
    positions = named.get("position_ids")
    if positions is None:
        positions = _positions(named) + prefix.first_position
    positions = positions + prefix.length
    layers = prefix().permute(1, 2, 3, 0, 4).unbind()
    return (), named | {"position_ids": positions, NAME: _Extension(prefix, layers, positions)}


class _Extension:
    """The `Extend` of one pass. No dataclass, which FSDP would copy for each block."""

    def __init__(self, prefix: Prefix, layers: Sequence[Tensor], positions: Tensor) -> None:
        self.prefix, self.positions = prefix, positions
        self.layers = layers  # each [2, heads, length, head width]
        self.layer = 0  # the next one to call

    def __call__(
        self, key: Tensor, value: Tensor, mask: Tensor, window: int | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        length = self.prefix.length
        key, value = (
            torch.cat([ours.to(theirs.dtype).expand(len(theirs), -1, -1, -1), theirs], dim=2)
            for ours, theirs in zip(self.layers[self.layer].unbind(), (key, value), strict=True)
        )
        self.layer += 1
        mask = nn.functional.pad(mask.expand(len(key), -1, -1, -1), (length, 0))
        if window:
            # The prefix slides out of a local layer's sight as real tokens in its place would.
            places = torch.arange(length, device=mask.device) + self.prefix.first_position
            far = self.positions[:, None, :, None] - places >= window
            mask[..., :length].masked_fill_(far, torch.finfo(mask.dtype).min)
        return key, value, mask


def _positions(named: dict[str, Any]) -> Tensor:
    """Where each token lies in its own text, counting from 0: [rows, tokens]."""
    inputs = named["inputs_embeds"] if named.get("input_ids") is None else named["input_ids"]
    rows, tokens = inputs.shape[:2]
    mask = named.get("attention_mask")
    if isinstance(mask, Tensor) and mask.ndim == 2:
        return (mask.long().cumsum(-1) - 1).clamp(min=0)[:, -tokens:]
    cache = named.get("cache", named.get("past_key_values"))  # renamed in transformers 5.24
    seen = 0 if cache is None else cache.get_seq_length()
    return (torch.arange(tokens, device=inputs.device) + seen).expand(rows, -1)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    softcap: float | None = None,
    sliding_window: int | None = None,
    **named: Any,
) -> tuple[Tensor, None]:
    mask = attention_mask
    if mask is None:  # only where every token sees every other
        mask = query.new_zeros(1, 1, query.shape[2], key.shape[2])
    elif mask.dtype == torch.bool:
        mask = query.new_zeros(mask.shape).masked_fill(~mask, torch.finfo(query.dtype).min)
    extend: Extend = named[NAME]
    key, value, mask = extend(key, value, mask, sliding_window)
    if softcap is None and not (dropout and query.device.type == "cpu"):
        return sdpa_attention_forward(module, query, key, value, mask, dropout, scaling)
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], dim=1) for x in (key, value))
    scores = query @ key.mT * (scaling or query.shape[-1] ** -0.5)
    if softcap is not None:
        scores = torch.tanh(scores / softcap) * softcap
    weights = (scores + mask).softmax(-1, dtype=torch.float32).to(value.dtype)
    if dropout:
        weights = weights * _kept(weights, dropout)
    return (weights @ value / (1 - dropout)).transpose(1, 2).contiguous(), None


def _kept(weights: Tensor, rate: float) -> Tensor:
    """A dropout mask that takes four choices from each random number, as they are slow to draw."""
    bits = weights.new_empty(ceil(weights.numel() / 4), dtype=torch.long).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: weights.numel()].view(weights.shape)
    return (draws >= round((rate - 0.5) * 2**16)).to(weights.dtype)


AttentionInterface.register(NAME, _attend)
# Without a mask builder of the same name, a causal model would get no mask and see ahead.
AttentionMaskInterface.register(NAME, eager_mask)
