"""Muon (Jordan et al. 2024) in float32.

torch's own multiplies in bfloat16, which takes a third of a step on a processor that emulates it.
"""

from collections.abc import Iterable, Mapping
from typing import Self

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._training.parallel import sharded_like, trainable, unsharded
from evenhand._training.whitening import Whitening, whitenings

QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAM_RMS = 0.2  # updates have the size of AdamW's, so that the same rates suit both


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, with each matrix's update made nearly orthogonal.

    For a weight that has a whitening, that is done in whitened coordinates.
    """

    def __init__(
        self,
        weights: Iterable[Tensor],
        momentum: float,
        weight_decay: float,
        gain: float = 1,
        whitened: Mapping[Tensor, Whitening] | None = None,
    ) -> None:
        super().__init__(weights, {"lr": 1e-3})
        self.momentum, self.weight_decay, self.gain = momentum, weight_decay, gain
        self.whitened = whitened or {}

    @classmethod
    def of(cls, model: Model, momentum: float, weight_decay: float, gain: float = 1) -> Self:
        return cls(trainable(model).values(), momentum, weight_decay, gain, whitenings(model))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in (each for each in group["params"] if each.grad is not None):
            if not (state := self.state[weight]):
                state["momentum_buffer"] = torch.zeros_like(weight)
            mean = state["momentum_buffer"].lerp_(weight.grad, 1 - self.momentum)
            update = unsharded(weight.grad.lerp(mean, self.momentum))
            if whitening := self.whitened.get(weight):
                update = whitening.weights(_orthogonal(whitening.whitened(update)))
            else:
                update = _orthogonal(update)
            size = self.gain * group["lr"] * ADAM_RMS * max(weight.shape) ** 0.5
            weight.mul_(1 - group["lr"] * self.weight_decay)
            weight.sub_(sharded_like(weight, update), alpha=size)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    a, b, c = QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
