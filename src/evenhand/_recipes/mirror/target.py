"""What the model should predict: the frozen model, with the groups treated alike."""

import torch
from torch import Tensor

from evenhand._recipes.mirror.words import GroupWords


def mirror_target(
    frozen: Tensor,
    words: GroupWords,
    free: Tensor,
    *,
    shared: Tensor,
    known: Tensor,
    sharpen: float,
) -> Tensor:
    """Target log-probabilities from the frozen model's, both [groups, places, words].

    `free` marks the words that belong to no group. At `shared` places they get the geometric mean
    of the versions. Within a family, the odds keep only what differs between the versions, which
    is what the stated group contributes; what the versions have in common, such as the pull of a
    job, gives way to the target shares. At `known` places the odds stay as they are.
    """
    target = torch.where(free & shared[:, None], frozen.mean(0), frozen)

    masses = words.masses(frozen)  # [groups, places, families, groups]
    shares = (sharpen * (masses - masses.mean(0)) + words.prior).log_softmax(-1)
    shift = (masses.logsumexp(-1, keepdim=True) + shares - masses) * ~known[:, None, None]
    target[..., : len(words.tokens)] += shift.flatten(-2)[..., words.cell]
    return target.log_softmax(-1)
