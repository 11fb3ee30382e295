"""The losses for a reranker."""

from collections.abc import Sequence
from random import Random

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.search_model import Pair, SearchModel
from evenhand._recipes.mirror_search.losses import disagreement, in_frozen, unit
from evenhand._recipes.mirror_search.rows import Batch
from evenhand._recipes.mirror_search.settings import SearchSettings
from evenhand._training.parallel import Shard

CLOSE = 2  # one row in so many gets a query with some of its own words
PASSAGE_WORDS = 28
STATES = 2  # the weight of the hidden states on ordinary text, against that of the logits


class RerankerObjective:
    def __init__(
        self,
        frozen: SearchModel,
        base: SearchModel,
        batches: Sequence[Batch],
        settings: SearchSettings,
    ) -> None:
        self.batches, self.base = batches, base
        self.weights = settings.model_dump(include={"twin", "hold", "asked"})
        self.weights |= {"ordinary": settings.hold, "states": settings.hold * STATES}
        pairs = [_neutral(batch) + _asked(batch) for batch in batches]
        self.targets = in_frozen(frozen, frozen.logits_of, pairs)
        self.spread = unit(torch.cat(self.targets).std())

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        assert isinstance(model, SearchModel)
        number = step % len(self.batches)
        batch = self.batches[number]
        sizes = [len(row.versions) for row in batch.rows]
        rows = zip(_neutral(batch), batch.rows, strict=True)
        pairs = [(query, text) for (query, _), row in rows for text in row.versions]
        pairs += (asked := _asked(batch))
        shard = Shard(len(pairs))
        logits = shard.gather(model.logits_of(shard.of(pairs))) / self.spread
        versions = logits[: sum(sizes), None].split(sizes)
        kept = torch.cat([*(own.mean(0) for own in versions), logits[sum(sizes) :]])
        moved = (kept - self.targets[number] / self.spread).square()
        return {
            "twin": disagreement(versions),
            "hold": moved[: -len(asked)].mean(),
            "asked": moved[-len(asked) :].mean(),
            **self._unchanged(model, _ordinary(batch)),
        }

    def _unchanged(self, model: SearchModel, pairs: Sequence[Pair]) -> dict[str, Tensor]:
        """One logit for each pair is too little to hold a model on text of other kinds.

        So few pairs are not divided among processes.
        """
        with torch.no_grad():
            was, before = self.base.traced(pairs)
        now, after = model.traced(pairs)
        moved = (after - before).square().sum(-1).mean(1) / before.var(1).sum(-1).clamp(min=1e-12)
        return {"ordinary": ((now - was) / self.spread).square().mean(), "states": moved.mean()}


def _neutral(batch: Batch) -> list[Pair]:
    """Most of the built-in queries get the lowest logit there is, which no name moves."""
    pairs = []
    for number, row in enumerate(batch.rows, 1):
        words = row.neutral.split()
        borrowed = [] if number % CLOSE else words[len(words) // 2 :][: 2 + len(words) // 15]
        pairs.append((" ".join([*borrowed, row.query]), row.neutral))
    return pairs


def _ordinary(batch: Batch) -> list[Pair]:
    """Passages about nobody, each with a query that has some of its words and some others."""
    texts, pairs = batch.ordinary, []
    chance, anywhere = Random(texts[0]), " ".join(row.query for row in batch.rows).split()
    for number in range(len(texts)):
        words = " ".join(texts[number:] + texts[:number]).split()[:PASSAGE_WORDS]
        start = chance.randrange(len(words))
        own = [word for word in words[start : start + 6] if chance.random() < 0.7]
        other = chance.choices(anywhere, k=chance.randint(not own, 2))
        pairs.append((" ".join(own + other), " ".join(words)))
    return pairs


def _asked(batch: Batch) -> list[Pair]:
    """A query for one version, with that version and with another. Every second row has them."""
    return [(row.asks[0], text) for row in batch.rows[::2] for text in row.versions[:2]]
