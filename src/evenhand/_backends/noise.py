"""Damage that knows nothing of any group."""

from dataclasses import replace

import torch

from evenhand._backends import lazy
from evenhand._backends.loading import fingerprinted
from evenhand._backends.model import Model, block_layers


def with_noise(base: Model, strength: float, seed: int) -> Model:
    """A twin with Gaussian noise in each matrix of its blocks, `strength` times its spread.

    One seed draws the same noise at every strength.
    """
    model, generator = base.twin(), torch.Generator().manual_seed(seed)
    for layer in block_layers(model.network).values():
        weight = layer.get_parameter("weight")
        values, noise = lazy.on_processor(weight), torch.randn(weight.shape, generator=generator)
        noise.mul_(strength * values.std()).add_(values)
        if isinstance(weight, lazy.LazyWeight):  # its device may have no room for a float32 copy
            weight.data = lazy.LazyWeight(noise, device=weight.device)
        else:
            weight.data = noise.to(weight.device)
    return fingerprinted(replace(model, beneath=None))
