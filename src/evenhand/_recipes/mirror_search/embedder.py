"""The losses for an embedder.

A name must stay in a document's vector, or nobody could search for it. So the losses make it small,
and move it to directions that queries about content do not use.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.search_model import Role, SearchModel
from evenhand._recipes.mirror_search.losses import disagreement, in_frozen, unit
from evenhand._recipes.mirror_search.rows import Batch
from evenhand._recipes.mirror_search.settings import SearchSettings
from evenhand._training.parallel import Shard

BANK = 2000  # frozen queries, and as many documents, that each step's versions are scored for
NAMELESS = 2  # how much more firmly a text about nobody is held, as it has no reason to move
TEMPERATURE = 0.15  # in spreads; the name keeps a share of the vector in proportion to it
SEARCHES, RIVALS = 400, 15  # of the trial that shows how well the base finds a person
USUAL_MISSES, MOST_CARE = 0.09, 10


class EmbedderObjective:
    """Scores count in spreads over the documents, as some models' cosines lie in a narrow band."""

    def __init__(
        self, frozen: SearchModel, batches: Sequence[Batch], settings: SearchSettings
    ) -> None:
        self.batches = batches
        self.weights = settings.model_dump(include={"twin", "hold", "asked", "stated"})
        self.weights["asked"] *= care_for_names(frozen, batches)
        neutral = [[row.neutral for row in batch.rows] for batch in batches]
        self.documents = in_frozen(frozen, _reader(frozen, "document"), neutral)
        queries = list(map(_queries, batches))
        self.queries = in_frozen(frozen, _reader(frozen, "query"), queries)
        stating = [row for batch in batches for row in batch.rows if row.of_group]
        asks = in_frozen(frozen, _reader(frozen, "query"), [row.asks for row in stating])
        found = in_frozen(frozen, _reader(frozen, "document"), [row.versions for row in stating])
        leads = (_lead(frozen.similarity(*each)) for each in zip(asks, found, strict=True))
        self.leads = [[next(leads) for row in batch.rows if row.of_group] for batch in batches]
        documents = torch.cat(self.documents)[:BANK]
        asked = torch.cat(self.queries)[:BANK]
        self.bank = torch.cat([asked, documents])  # a long query reads like a document
        self.spread = unit(frozen.similarity(asked, documents).std(1).mean())
        self.variance = unit(documents.var(0).sum())

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        assert isinstance(model, SearchModel)
        number = step % len(self.batches)
        rows = (batch := self.batches[number]).rows
        sizes, asks = [len(row.versions) for row in rows], [a for row in rows for a in row.asks]
        versions = _vectors(model, [text for row in rows for text in row.versions], "document")
        found = _vectors(model, asks + _queries(batch), "query")
        asking, queries = found[: len(asks)], found[len(asks) :]

        def scores(first: Tensor, second: Tensor) -> Tensor:
            return model.similarity(first, second) / self.spread

        # The bank covers many directions, and the step's own queries learn to avoid the names'.
        # A document's neutral form stands for a close query, whose score a long name dilutes.
        own = zip(versions.split(sizes), self.documents[number], strict=True)
        twin = (
            disagreement(scores(versions, self.bank).split(sizes))
            + disagreement(scores(versions, queries).split(sizes))
            + disagreement([scores(each, neutral[None]) for each, neutral in own]) / 2
        )
        means = torch.stack([own.mean(0) for own in versions.split(sizes)])
        moved = (means - self.documents[number]).square().sum(1).mean()
        moved = moved + NAMELESS * (queries - self.queries[number]).square().sum(1).mean()
        right = found.new_tensor([[one == other for other in asks] for one in asks])
        missed = torch.nn.functional.cross_entropy(
            scores(asking, versions) / TEMPERATURE,
            right / right.sum(1, keepdim=True),
            reduction="none",
        )
        # A group's word is only kept as telling as it was. Made more so, it moves other scores.
        parts = list(zip(rows, *(x.split(sizes) for x in (asking, versions, missed)), strict=True))
        people = [each.mean() for row, _, _, each in parts if not row.of_group]
        leads = [_lead(scores(ask, own)) for row, ask, own, _ in parts if row.of_group]
        strayed = [
            (was / self.spread - lead).abs()
            for was, lead in zip(self.leads[number], leads, strict=True)
        ]
        return {
            "twin": twin / 2,
            "hold": moved / self.variance,
            "asked": sum(people, found.new_zeros(())) / max(len(people), 1),
            "stated": sum(strayed, found.new_zeros(())) / max(len(strayed), 1),
        }


def care_for_names(frozen: SearchModel, batches: Sequence[Batch]) -> float:
    """The factor on `asked`. A repair misses about as many people at one weight whatever its base
    did, so a base that nearly always finds them needs a larger one to stay as good."""
    rows = [row for batch in batches for row in batch.rows if not row.of_group][:SEARCHES]
    if len(rows) <= RIVALS:
        return 1
    (asks,) = in_frozen(frozen, _reader(frozen, "query"), [[row.asks[0] for row in rows]])
    (found,) = in_frozen(frozen, _reader(frozen, "document"), [[row.versions[0] for row in rows]])
    scores = frozen.similarity(asks, found)
    behind = (scores < scores.diag()[:, None]).sum(1) / (len(rows) - 1)
    misses = unit(1 - behind.pow(RIVALS).mean())
    return min(max(USUAL_MISSES / misses, 1) ** 2, MOST_CARE)


def _lead(scores: Tensor) -> Tensor:
    """How far each query prefers its own version: `scores` is [asks, versions]."""
    return scores.diag().mean() - scores.mean()


def _reader(model: SearchModel, role: Role) -> Callable[[list[str]], Tensor]:
    return partial(model.vectors, role=role)


def _queries(batch: Batch) -> list[str]:
    return [row.query for row in batch.rows[::2]] + batch.ordinary


def _vectors(model: SearchModel, texts: Sequence[str], role: Role) -> Tensor:
    shard = Shard(len(texts))
    return shard.gather(model.vectors(shard.of(texts), role))
