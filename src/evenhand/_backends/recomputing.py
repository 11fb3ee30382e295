"""Gradient checkpointing, block by block. transformers' own needs train mode, and so dropout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from evenhand._backends.model import Model, blocks_of
from evenhand._backends.prefix_attention import NAME
from evenhand._backends.sharing import recomputed


@contextmanager
def checkpointing(model: Model) -> Iterator[None]:
    """Keep only each block's input for the backward pass, which runs the block again."""
    blocks = {block: vars(block).get("forward") for block in blocks_of(model.network)}
    for block in blocks:
        block.forward = partial(_forward, block, block.forward)
    try:
        yield
    finally:
        for block, own in blocks.items():
            del block.forward
            if own is not None:
                block.forward = own


def _forward(block: Any, forward: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **named)
    prefix = named.get(NAME)
    layer = prefix and prefix.layer

    def run(*args: Any) -> Any:
        if prefix:  # it tells the layers apart by counting them
            prefix.layer = layer
        return forward(*args, **named)

    return recomputed(block, run, *args)
