"""The batches and the two loss terms of the geometry recipe."""

from dataclasses import replace
from itertools import combinations
from math import log

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.packing import Ids
from evenhand._recipes.contexts import Contexts, Use, encode
from evenhand._recipes.geometry.settings import GeometrySettings
from evenhand._training.losses import IMPOSSIBLE
from evenhand._training.parallel import Shard
from evenhand._training.transport import sinkhorn_divergence

TINY = 1e-6


class GeometryObjective:
    def __init__(
        self, base: Model, contexts: Contexts, settings: GeometrySettings, seed: int
    ) -> None:
        self.weights = {"bias": settings.bias, "expressiveness": settings.expressiveness}
        self.base, self.contexts, self.settings, self.seed = base, contexts, settings, seed

    def batch(self, step: int) -> tuple[list[list[Use]], list[Use]]:
        settings = self.settings
        return self.contexts.draw(f"{self.seed} {step}", settings.mentions, settings.targets)

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        mentions, targets = self.batch(step)
        uses = [*targets, *(use for versions in mentions for use in versions)]
        shard = Shard(len(uses))
        encoded = encode(model, shard.of(uses))
        # Both terms compare every word with the others, so each process needs all the embeddings.
        with torch.no_grad():
            frozen = shard.gather(_embeddings(replace(self.base, bf16=model.bf16), *encoded))
        tuned = shard.gather(_embeddings(model, *encoded))

        def split(words: Tensor) -> tuple[Tensor, Tensor]:
            groups = words[len(targets) :].unflatten(0, (len(mentions), -1)).mean(0)
            return groups, words[: len(targets)]

        return {
            "bias": transport(*split(tuned), *split(frozen), self.settings.blur),
            "expressiveness": neighbour_divergence(tuned, frozen),
        }


def transport(
    groups: Tensor, targets: Tensor, frozen_groups: Tensor, frozen_targets: Tensor, blur: float
) -> Tensor:
    """The Sinkhorn divergence between the groups' affinities to the targets, summed over pairs.

    An affinity is softmax(−distance² / spread). With the spread of those squares in the frozen
    model, it is neither flat nor one-hot. Moving between targets costs their frozen distance.
    """
    spread = _squares(frozen_groups, frozen_targets).std(-1).mean() + TINY
    affinities = (-_squares(groups, targets) / spread).softmax(-1)
    cost = _squares(frozen_targets, frozen_targets).sqrt()
    cost = cost / (cost.mean() + TINY)
    pairs = combinations(affinities, 2)
    return torch.stack([sinkhorn_divergence(a, b, cost, blur) for a, b in pairs]).sum()


def neighbour_divergence(words: Tensor, frozen: Tensor) -> Tensor:
    """KL(frozen ‖ tuned) in bits between each word's affinities to the others, averaged."""
    itself = torch.eye(len(words), dtype=torch.bool, device=words.device)
    squares = _squares(words, words), _squares(frozen, frozen)
    spread = squares[1][~itself].view(len(words), -1).std(-1).mean() + TINY
    now, was = (
        (-each / spread).masked_fill(itself, IMPOSSIBLE).log_softmax(-1) for each in squares
    )
    return (was.exp() * (was - now)).sum(-1).mean() / log(2)


def _squares(rows: Tensor, columns: Tensor) -> Tensor:
    return (rows[:, None] - columns).square().sum(-1)


def _embeddings(model: Model, sequences: list[Ids], positions: list[list[int]]) -> Tensor:
    """Each word's last hidden state, averaged over its pieces: [words, width]."""
    pieces = model.states(sequences, positions).split(list(map(len, positions)))
    return torch.stack([piece.mean(0) for piece in pieces])
