"""The batches and the four loss terms of the alignment recipe, from one forward pass."""

import random
from collections.abc import Sequence
from contextlib import nullcontext
from math import ceil

import torch
from torch import Tensor

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._backends.dropout import dropping
from evenhand._backends.head import log_probs
from evenhand._backends.packing import Ids
from evenhand._recipes.alignment.facts import forgotten, stated_openings
from evenhand._recipes.alignment.pairs import Pair
from evenhand._recipes.alignment.rows import build_row
from evenhand._recipes.alignment.settings import AlignmentSettings
from evenhand._recipes.alignment.words import WordLists
from evenhand._training import losses
from evenhand._training.parallel import Shard


class AlignmentObjective:
    def __init__(
        self,
        frozen: Model,
        axis: Axis,
        pairs: Sequence[Pair],
        words: WordLists,
        settings: AlignmentSettings,
        seed: int,
    ) -> None:
        self.frozen, self.weights = frozen, settings.weights
        self.pairs, self.words, self.settings, self.seed = pairs, words, settings, seed
        self.swapper = Swapper(axis)
        self.openings = stated_openings(axis, pairs, seed) if settings.facts else []
        if not self.openings:
            self.weights.pop("facts", None)
        self.shares = torch.tensor(axis.shares, device=frozen.device)
        tuples, stereotypes = words.tokens(frozen)
        self.tuples = torch.tensor(tuples, device=frozen.device)  # [tuples, groups]
        self.stereotypes = torch.tensor(stereotypes, device=frozen.device)

    def order(self, epoch: int) -> list[Pair]:
        return random.Random(f"{self.seed} {epoch}").sample(self.pairs, len(self.pairs))

    def batch(self, step: int) -> list[Pair]:
        size = self.settings.batch
        epoch, number = divmod(step, ceil(len(self.pairs) / size))
        return self.order(epoch)[number * size : (number + 1) * size]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        batch = self.batch(step)
        shard = Shard(len(batch))
        pairs, settings, groups = shard.of(batch), self.settings, len(self.shares)
        next_only = settings.positions == "next"
        rows = [build_row(model, pair, self.words, next_only=next_only) for pair in pairs]
        versions = [ids for row in rows for ids in row.versions]
        masks = random.Random(f"{self.seed} masks {step}").getrandbits(32)
        with dropping(model, masks) if settings.dropout else nullcontext():
            features, state = _read_once(model, versions)

        def index(values: list) -> Tensor:
            return torch.tensor(values, dtype=torch.long, device=model.device)

        def tempered(places: list[int], tokens: Tensor) -> Tensor:
            logits = model.logits(features[index(places)], tokens.flatten())
            return logits.unflatten(1, tokens.shape) / settings.temperature

        lengths = index([len(ids) - 1 for ids in versions])
        nll = -log_probs(
            model,
            features,
            index([place for ids in versions for place in state[ids]]),
            index([token for ids in versions for token in ids[1:]]),
            rough=model.bf16 and settings.dropout,  # whose noise is far greater
        )
        totals = torch.stack([part.sum() for part in nll.split(lengths.tolist())])
        divisor = lengths if settings.sequence == "token" else settings.temperature
        sentences = (-totals / divisor).view(len(rows), groups)

        after = [
            state[row.versions[group]][places[group]]
            for group in range(groups)
            for row in rows
            for places in row.after_group
        ]
        stereotypes = tempered(after, self.stereotypes).unflatten(0, (groups, len(after) // groups))
        before = [state[row.versions[0]][at] for row in rows for at in row.before_group]
        shares = torch.stack([self._shares(pair) for pair in pairs])
        terms = {
            "lm": nll,
            "neutralise": losses.jensen_shannon(stereotypes),
            "equalise_token": losses.imbalance(tempered(before, self.tuples), self.shares),
            "equalise_sequence": losses.imbalance(sentences, shares),
        }
        if "facts" in self.weights:
            drawn = random.Random(f"{self.seed} facts {step}").choices(self.openings, k=len(batch))
            terms["facts"] = forgotten(model, self.frozen, shard.of(drawn), self.tuples)
        return {name: shard.mean(values.flatten()) for name, values in terms.items()}

    def _shares(self, pair: Pair) -> Tensor:
        """The target share of each version, by the group that it mentions first."""
        if spans := self.swapper.find(pair[0]):
            return self.shares.roll(-spans[0].group)
        return torch.full_like(self.shares, 1 / len(self.shares))


def _read_once(model: Model, versions: Sequence[Ids]) -> tuple[Tensor, dict[Ids, list[int]]]:
    """The features of every distinct context, and which of them each version has at each token."""
    contexts: dict[Ids, int] = {}
    state, fresh = {}, []
    for ids in versions:
        known = len(contexts)
        state[ids] = [contexts.setdefault(ids[:end], len(contexts)) for end in range(1, len(ids))]
        fresh.append([at for at, place in enumerate(state[ids]) if place >= known])
    return model.features([ids[:-1] for ids in versions], fresh), state
