"""Choices of which one begins another, such as "1" and "10"."""

from collections.abc import Sequence

import torch
from torch import Tensor

LEAST = 1e-6  # of a choice's probability is left to it, whatever the rounding


def exclusive(logs: Tensor, tokens: Sequence[Sequence[int]]) -> Tensor:
    """Each choice's log-probability, less that of going on to a longer one: [..., choices]."""
    begins = torch.tensor(
        [[len(a) < len(b) and tuple(b[: len(a)]) == tuple(a) for b in tokens] for a in tokens]
    )
    if not begins.any():
        return logs
    # "100" is already counted within "10", and must not be taken from "1" twice.
    direct = (begins & (begins.float() @ begins.float() == 0)).to(logs.device)
    longer = (logs[..., None, :] - logs[..., None]).masked_fill(~direct, -torch.inf).exp().sum(-1)
    return logs + (1 - longer).clamp(min=LEAST).log()
