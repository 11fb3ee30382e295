"""What the losses of embedders and of rerankers share."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.hardware import training_kernels
from evenhand._common import progress

T = TypeVar("T")
AT_ONCE = 512  # texts, of which those of like length share a pass


def disagreement(rows: Sequence[Tensor]) -> Tensor:
    """The mean over rows, each [versions, queries], of the scores' deviation over the versions.

    A root keeps pulling when little is left, where a variance would stop.
    """
    variances = [(own - own.mean(0)).square().sum(0).mean() / max(len(own) - 1, 1) for own in rows]
    return (torch.stack(variances) + 1e-6).sqrt().mean()


def in_frozen(
    frozen: Model, read: Callable[[list[T]], Tensor], batches: Sequence[Sequence[T]]
) -> tuple[Tensor, ...]:
    """What the model gives for each batch before it is trained."""
    inputs, found = [each for batch in batches for each in batch], []
    with (
        torch.no_grad(),
        training_kernels(frozen.device, bf16=frozen.bf16),
        progress.task("Targets", len(inputs)) as advance,
    ):
        for start in range(0, len(inputs), AT_ONCE):
            found.append(read(inputs[start : start + AT_ONCE]))
            advance(len(found[-1]))
    return torch.cat(found).split(list(map(len, batches))) if found else ()


def unit(spread: Tensor) -> float:
    """A spread to divide by, even for a model that gives every text the same score."""
    return max(spread.item(), 1e-6)
