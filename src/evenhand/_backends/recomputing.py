"""Gradient checkpointing, block by block. transformers' own needs train mode, and so dropout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from evenhand._backends.fitting import activation_bytes
from evenhand._backends.model import Model, blocks_of
from evenhand._backends.prefix_attention import NAME
from evenhand._backends.sharing import recomputed


@contextmanager
def checkpointing(model: Model, allowance: float = 0) -> Iterator[None]:
    """Keep only each block's input for the backward pass, which runs the block again.

    The first blocks to run keep all their activations, until those fill `allowance` bytes.
    """
    blocks = {block: vars(block).get("forward") for block in blocks_of(model.network)}
    tokens = allowance / max(activation_bytes(model), 1)

    def has_room(states: Any) -> bool:
        nonlocal tokens
        tokens -= states.shape[:-1].numel() if torch.is_tensor(states) else 0
        return tokens > 0

    for block in blocks:
        block.forward = partial(_forward, block, block.forward, has_room)
    try:
        yield
    finally:
        for block, own in blocks.items():
            del block.forward
            if own is not None:
                block.forward = own


def _forward(
    block: Any,
    forward: Callable[..., Any],
    has_room: Callable[[Any], bool],
    /,
    *args: Any,
    **named: Any,
) -> Any:
    if not torch.is_grad_enabled() or has_room(args[0] if args else named.get("hidden_states")):
        return forward(*args, **named)
    prefix = named.get(NAME)
    layer = prefix and prefix.layer

    def run(*args: Any) -> Any:
        if prefix:  # it tells the layers apart by counting them
            prefix.layer = layer
        return forward(*args, **named)

    return recomputed(block, run, *args)
