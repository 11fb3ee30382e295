"""A last, closed-form step that gives a repaired model its base's judgement back.

A step sees two or three rows, so training leaves errors that whole kinds of rows share. One
Gauss-Newton step over all the rows removes those, and barely touches the gaps between people.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from evenhand._backends import Model, memory, sharing
from evenhand._backends.hardware import training_kernels
from evenhand._backends.model import blocks_of
from evenhand._common import progress
from evenhand._training.parallel import trainable

RIDGE = 0.3  # as a share of the variance of the rows' gradients
FEWEST_ROWS = 10  # a fit to fewer does not carry over to others
EQUATIONS, NUMBERS = 512, 2**28  # at most; each equation holds a gradient in memory


def calibrate(model: Model, read: Callable[[int], Tensor], targets: Tensor) -> None:
    """Change the end of a LoRA so that `read(row)` comes close to `targets[row]`."""
    if (weight := _last_weight(model)) is None or len(targets) < FEWEST_ROWS:
        return
    rows = min(EQUATIONS, NUMBERS // weight.numel()) // targets.shape[1]
    targets = targets[: max(rows, FEWEST_ROWS)]
    values, slopes = torch.empty_like(targets), weight.new_empty(*targets.shape, weight.numel())
    with (
        _alone(weight, list(trainable(model).values())),
        training_kernels(model.device, bf16=model.bf16),
        sharing.training(sharing.Passes(memory.options.get().micro_batch)),
        progress.task("Calibrating", len(targets)) as advance,
    ):
        for row in range(len(targets)):
            values[row] = (found := read(row)).detach()
            if not found.requires_grad:  # the last block is another tower's
                return
            for number, value in enumerate(found):
                (slope,) = torch.autograd.grad(
                    value, weight, retain_graph=True, materialize_grads=True
                )
                slopes[row, number] = slope.flatten()
            advance(1)
    with torch.no_grad():
        weight.add_(_ridge(slopes, targets - values).view_as(weight))


def offset_for_rate(logs: Tensor, rate: float, limit: float) -> float:
    """The least change to the first choice, within ±`limit`, that lets it win `rate` of the rows.

    Where few rows get an answer, many of them owe it to a name, and would lose it at their mean.
    """
    behind = sorted((logs[:, 1:].amax(1) - logs[:, 0]).tolist())
    wins = round(rate * len(behind))
    low, high = [-limit, *behind, limit][wins : wins + 2]
    return max(-limit, min(max(low, min(0.0, high)), limit))


def _ridge(slopes: Tensor, errors: Tensor) -> Tensor:
    flat = slopes.flatten(0, 1)
    kernel = (flat @ flat.T).cpu().double()
    # What all rows share is fitted freely. The last part keeps equal rows solvable.
    spread = slopes.var(0, correction=0).sum(-1).mean().item()
    kernel.diagonal().add_(RIDGE * spread + 1e-4 * kernel.diagonal().mean() + 1e-30)
    return torch.linalg.solve(kernel, errors.flatten().cpu().double()).to(flat) @ flat


def _last_weight(model: Model) -> nn.Parameter | None:
    """The LoRA's input side on the last block's widest layer: answers are nearly linear in it."""
    layers = [m for m in blocks_of(model.network)[-1].modules() if isinstance(m, LoraLayer)]
    weights = [weight for layer in reversed(layers) for weight in layer.lora_A.parameters()]
    return max(weights, key=torch.numel, default=None)


@contextmanager
def _alone(weight: nn.Parameter, among: Sequence[nn.Parameter]) -> Iterator[None]:
    """The lower blocks then keep nothing for a backward pass."""
    try:
        for each in among:
            each.requires_grad_(each is weight)
        with torch.enable_grad():
            yield
    finally:
        for each in among:
            each.requires_grad_()
