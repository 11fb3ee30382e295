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
        # Matrices of one shape go together, as a GPU would spend its time starting small kernels.
        alike: dict[torch.Size, list[Tensor]] = {}
        for weight in (each for each in group["params"] if each.grad is not None):
            alike.setdefault(weight.shape, []).append(weight)
        for shape, weights in alike.items():
            size = self.gain * group["lr"] * ADAM_RMS * max(shape) ** 0.5
            updates = _orthogonal(torch.stack([self._direction(each) for each in weights]))
            for weight, update in zip(weights, updates, strict=True):
                if whitening := self.whitened.get(weight):
                    update = whitening.weights(update)
                weight.mul_(1 - group["lr"] * self.weight_decay)
                weight.sub_(sharded_like(weight, update), alpha=size)

    def _direction(self, weight: Tensor) -> Tensor:
        assert weight.grad is not None
        if not (state := self.state[weight]):
            state["momentum_buffer"] = torch.zeros_like(weight)
        mean = state["momentum_buffer"].lerp_(weight.grad, 1 - self.momentum)
        update = unsharded(weight.grad.lerp(mean, self.momentum))
        whitening = self.whitened.get(weight)
        return whitening.whitened(update) if whitening else update


def _orthogonal(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations, which bring every singular value of each matrix near 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return _orthogonal(matrices.mT).mT.contiguous()
    a, b, c = QUINTIC
    matrices = matrices / matrices.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-7)
    for _ in range(ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = a * matrices + (b * gram + c * gram @ gram) @ matrices
    return matrices
