"""Loss terms as plain tensor functions. Logits and log-probabilities are [groups, places, words].

A place is a position at which every group's version of a text has read the same words. Each
function returns one value per place.
"""

from math import log

import torch
from torch import Tensor

# Stands in for log 0 where a true −∞ would turn gradients into NaN.
IMPOSSIBLE = -1e4


def divergence(target: Tensor, log_probs: Tensor) -> Tensor:
    """KL(target ‖ model) in nats, averaged over groups."""
    return (target.exp() * (target - log_probs)).sum(-1).mean(0)


def among(logits: Tensor, words: Tensor) -> Tensor:
    """Log-probabilities renormalised over the words marked true."""
    return logits.masked_fill(~words, IMPOSSIBLE).log_softmax(-1)


def disagreement(log_probs: Tensor, weights: Tensor) -> Tensor:
    """How far the groups' log-probabilities lie apart, averaged over the last axis by `weights`.

    With two groups this is the mean absolute difference. Unlike a divergence, its gradient does
    not fade as the difference shrinks, and it reaches words that are seldom the likeliest.
    """
    apart = 2 * (log_probs - log_probs.mean(0))
    return (_soft_abs(apart) * weights).sum(-1).mean(0)


def distance_apart(states: Tensor) -> Tensor:
    """How far the groups' states lie apart. With two groups, the distance between them."""
    apart = 2 * (states - states.mean(0))
    # Rounded near zero, where the root has no gradient.
    return (apart.square().sum(-1) + 1e-4).sqrt().mean(0)


def jensen_shannon(logits: Tensor) -> Tensor:
    """Each group's KL divergence from the groups' mean distribution, averaged. In nats."""
    log_probs = logits.log_softmax(-1)
    return divergence(log_probs, log_probs.logsumexp(0) - log(len(logits)))


def imbalance(logits: Tensor, shares: Tensor) -> Tensor:
    """KL(shares ‖ softmax(logits)) in nats, where the last axis runs over the groups."""
    return (shares * (shares.log() - logits.log_softmax(-1))).sum(-1)


def _soft_abs(values: Tensor) -> Tensor:
    # Rounded near zero, so that the optimiser can settle.
    return torch.nn.functional.smooth_l1_loss(
        values, values.new_zeros(()).expand_as(values), reduction="none", beta=0.1
    )
