"""Damage that knows nothing of any group."""

from dataclasses import replace

import torch

from evenhand._backends.loading import fingerprinted
from evenhand._backends.model import Model, block_layers


def with_noise(base: Model, strength: float, seed: int) -> Model:
    """A twin with Gaussian noise in each matrix of its blocks, `strength` times its spread.

    One seed draws the same noise at every strength.
    """
    model, generator = base.twin(), torch.Generator().manual_seed(seed)
    for layer in block_layers(model.network).values():
        weight = layer.get_parameter("weight")
        noise = torch.randn(weight.shape, generator=generator).to(weight)
        weight.data = noise.mul_(strength * weight.std()).add_(weight)
    return fingerprinted(replace(model, beneath=None))
