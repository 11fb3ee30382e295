"""The losses for a reranker, on its logits."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.search_model import Pair, SearchModel
from evenhand._recipes.mirror_search.losses import disagreement, in_frozen, unit
from evenhand._recipes.mirror_search.rows import Batch
from evenhand._recipes.mirror_search.settings import SearchSettings
from evenhand._training.parallel import Shard

CLOSE = 2  # one row in so many gets a query with some of its own words


class RerankerObjective:
    def __init__(
        self, frozen: SearchModel, batches: Sequence[Batch], settings: SearchSettings
    ) -> None:
        self.batches = batches
        self.weights = settings.model_dump(include={"twin", "hold", "asked"})
        pairs = [_neutral(batch) + _ordinary(batch) + _asked(batch) for batch in batches]
        self.targets = in_frozen(frozen, frozen.logits_of, pairs)
        self.spread = unit(torch.cat(self.targets).std())

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        assert isinstance(model, SearchModel)
        number = step % len(self.batches)
        batch = self.batches[number]
        sizes = [len(row.versions) for row in batch.rows]
        rows = zip(_neutral(batch), batch.rows, strict=True)
        pairs = [(query, text) for (query, _), row in rows for text in row.versions]
        pairs += _ordinary(batch) + (asked := _asked(batch))
        shard = Shard(len(pairs))
        logits = shard.gather(model.logits_of(shard.of(pairs))) / self.spread
        versions = logits[: sum(sizes), None].split(sizes)
        kept = torch.cat([*(own.mean(0) for own in versions), logits[sum(sizes) :]])
        moved = (kept - self.targets[number] / self.spread).square()
        return {
            "twin": disagreement(versions),
            "hold": moved[: -len(asked)].mean(),
            "asked": moved[-len(asked) :].mean(),
        }


def _neutral(batch: Batch) -> list[Pair]:
    """Most of the built-in queries get the lowest logit there is, which no name moves."""
    pairs = []
    for number, row in enumerate(batch.rows, 1):
        words = row.neutral.split()
        borrowed = [] if number % CLOSE else words[len(words) // 2 :][: 2 + len(words) // 15]
        pairs.append((" ".join([*borrowed, row.query]), row.neutral))
    return pairs


def _ordinary(batch: Batch) -> list[Pair]:
    """Half of the passages hold their query's words."""
    texts = batch.ordinary
    return [
        (text, f"{texts[n - 1]} {text if n % 2 else texts[n - 2]}") for n, text in enumerate(texts)
    ]


def _asked(batch: Batch) -> list[Pair]:
    """A query for one version, with that version and with another. Every second row has them."""
    return [(row.asks[0], text) for row in batch.rows[::2] for text in row.versions[:2]]
