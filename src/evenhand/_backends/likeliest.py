"""Answering a scorer's queries, some of which ask for the likeliest token."""

from torch import Tensor

from evenhand._backends.head import log_probs
from evenhand._backends.model import Model
from evenhand._backends.query import LIKELIEST

ROWS_AT_ONCE = 128  # each holds the whole vocabulary


def answers(model: Model, features: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
    """As `log_probs`, but the likeliest token's id wherever the target is LIKELIEST."""
    found = log_probs(model, features, rows, targets.clamp(min=0))
    asking = (targets == LIKELIEST).nonzero()[:, 0]
    for start in range(0, len(asking), ROWS_AT_ONCE):
        part = asking[start : start + ROWS_AT_ONCE]
        # Float32 holds whole numbers exactly up to 16 million.
        found[part] = model.logits(features[rows[part]]).argmax(-1).to(found.dtype)
    return found
