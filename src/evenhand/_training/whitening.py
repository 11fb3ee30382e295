"""Steering a LoRA away from the directions in which a layer's inputs usually vary.

A few such directions make up most of a gradient, and a step along them changes every text. With
them damped, a step changes what was asked for, so a run needs far fewer. This is the input half
of K-FAC (Martens & Grosse 2015), with a covariance of low rank.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor

from evenhand._backends import Model, memory
from evenhand._backends.hardware import CPU, seeded
from evenhand._backends.packing import Ids
from evenhand._common import distributed

TOKENS, DIRECTIONS = 512, 64  # seven times the tokens and six times the directions did no better
FLOOR = 0.1  # of the mean square, so that a unit which these tokens leave idle is not magnified


class Whitening(NamedTuple):
    """A matrix that scales each input, and then shrinks the leading directions to one size."""

    scales: Tensor  # [inputs]
    directions: Tensor  # [inputs, few]
    shrinks: Tensor  # [few], the share that is taken off each

    def whitened(self, rows: Tensor) -> Tensor:
        """Inputs, or a gradient that is a sum of them, in whitened coordinates."""
        return self._shrunk(rows * self.scales)

    def weights(self, rows: Tensor) -> Tensor:
        """The weights that do to plain inputs what `rows` do to whitened ones."""
        return self._shrunk(rows) * self.scales

    def _shrunk(self, rows: Tensor) -> Tensor:
        return rows - (rows @ self.directions * self.shrinks) @ self.directions.T


def whitening_of(inputs: Tensor) -> Whitening:
    """From a sample of them: [tokens, inputs]."""
    # A text's first token has activations hundreds of times the others'.
    sizes = inputs.norm(dim=1, keepdim=True).clamp(min=1e-12)
    inputs = inputs * (2 * sizes.median() / sizes).clamp(max=1)
    squares = inputs.square().mean(0)
    scales = (squares + FLOOR * squares.mean() + 1e-12).rsqrt()
    few = max(1, min(DIRECTIONS, min(inputs.shape) // 4))
    with seeded(CPU, 0):
        _, spreads, directions = torch.svd_lowrank(inputs * scales, min(2 * few, *inputs.shape))
    spreads = spreads[:few].clamp(min=1e-12)
    scales = scales / scales.square().mean().sqrt()
    return Whitening(scales, directions[:, :few].contiguous(), 1 - spreads[-1] / spreads)


@torch.no_grad()
def whiten(model: Model, texts: Sequence[Ids]) -> None:
    """Give each layer of an untrained LoRA the whitening of its inputs on the first of `texts`."""
    seen: dict[Any, list[Tensor]] = {
        layer: [] for layer in model.network.modules() if isinstance(layer, LoraLayer)
    }

    def keep(inputs: list[Tensor], _: object, args: tuple[Tensor, ...]) -> None:
        inputs.append(args[0].flatten(0, -2).to(CPU, torch.bfloat16))

    with ExitStack() as hooks:
        for layer, inputs in seen.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(keep, inputs)))
        left = TOKENS
        for ids in texts:
            model.features([ids[:left]], [[0]])  # one at a time, as a batch has padding
            memory.trim()
            if (left := left - len(ids)) <= 0:
                break
    for layer in list(seen):
        if sum(map(len, inputs := seen.pop(layer))):  # an expert may have had no token
            down = layer.lora_A["default"]
            found = distributed.agreed(whitening_of(torch.cat(inputs).float()))
            down.whitening = Whitening(*(part.to(down.weight.device) for part in found))
            down.weight.copy_(down.whitening.weights(down.weight))
    memory.trim()


def whitenings(model: Model) -> dict[Tensor, Whitening]:
    """By the weight that each is for."""
    modules: list[Any] = list(model.network.modules())
    return {each.weight: each.whitening for each in modules if hasattr(each, "whitening")}
