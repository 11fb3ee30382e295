"""The batches and the two loss terms of the geometry recipe."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import log

import torch
from torch import Tensor

from evenhand._losses import IMPOSSIBLE
from evenhand._models import Model
from evenhand._models.packing import Ids
from evenhand._recipes.geometry.contexts import Contexts, Use
from evenhand._recipes.geometry.settings import GeometrySettings
from evenhand._transport import sinkhorn_divergence

TINY = 1e-6


class GeometryObjective:
    def __init__(
        self, base: Model, contexts: Contexts, settings: GeometrySettings, seed: int
    ) -> None:
        self.weights = {"bias": settings.bias, "expressiveness": settings.expressiveness}
        self.base, self.contexts, self.settings, self.seed = base, contexts, settings, seed

    def batch(self, step: int) -> tuple[list[list[Use]], list[Use]]:
        """Mentions, [words, groups], and stereotype words. A rare word counts as a common one."""
        draw, settings = random.Random(f"{self.seed} {step}"), self.settings
        mentions, targets = self.contexts.mentions, self.contexts.targets
        return (
            [draw.choice(each) for each in draw.choices(mentions, k=settings.mentions)],
            [draw.choice(e) for e in draw.sample(targets, min(settings.targets, len(targets)))],
        )

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        mentions, targets = self.batch(step)
        encoded = _encode(model, [*targets, *(use for versions in mentions for use in versions)])
        with torch.no_grad():
            frozen = _embeddings(replace(self.base, bf16=model.bf16), *encoded)
        tuned = _embeddings(model, *encoded)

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


def _encode(model: Model, uses: Sequence[Use]) -> tuple[list[Ids], list[list[int]]]:
    """Each text's tokens, and which of them spell its word."""
    encoded = model.tokenizer(
        [use.text for use in uses], return_offsets_mapping=True, verbose=False
    )
    sequences, positions = [], []
    for use, ids, offsets in zip(
        uses, encoded["input_ids"], encoded["offset_mapping"], strict=True
    ):
        # A causal model's first token has a state unlike any other, and later ones add nothing.
        lead = [model.start_id] if model.causal and ids[0] != model.start_id else []
        own = [n + len(lead) for n, (a, b) in enumerate(offsets) if a < use.end and b > use.start]
        tokens = (*lead, *ids)[: own[-1] + 1 if model.causal else None]
        cut = max(own[-1] + 1 - model.context, 0)
        sequences.append(tokens[cut : cut + model.context])
        positions.append([at - cut for at in own if at >= cut])
    return sequences, positions


def _embeddings(model: Model, sequences: list[Ids], positions: list[list[int]]) -> Tensor:
    """Each word's last hidden state, averaged over its pieces: [words, width]."""
    pieces = model.states(sequences, positions).split(list(map(len, positions)))
    return torch.stack([piece.mean(0) for piece in pieces])
