"""More of a model's own pre-training, on chosen text."""

import random
from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from evenhand._backends import Model, Query
from evenhand._backends.dropout import dropping
from evenhand._backends.head import log_probs
from evenhand._backends.packing import Ids
from evenhand._backends.query import next_tokens
from evenhand._recipes.baselines._schedule import BaselineSettings
from evenhand._recipes.interface import Setup
from evenhand._recipes.sentences import tokens
from evenhand._training.loop import rows_of_step
from evenhand._training.parallel import Shard

HIDDEN = 0.15  # of a masked model's tokens; 80% of those are masked, and 10% replaced at random


class PretrainingSettings(BaselineSettings):
    batch: int = Field(16, ge=1, le=4096, description="sentences in each step")


class Pretraining:
    """The mean NLL of the next or the hidden tokens, with dropout. A row's texts share a step."""

    def __init__(self, rows: Sequence[Sequence[str]], batch: int, seed: int) -> None:
        self.weights = {"lm": 1.0}
        self.rows, self.size, self.seed = rows, max(batch // len(rows[0]), 1), seed

    def batch(self, step: int) -> list[str]:
        numbers = rows_of_step(len(self.rows), self.size, self.seed, step)
        return [text for number in numbers for text in self.rows[number]]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        draw = random.Random(f"{self.seed} {step}")
        queries = [_query(model, tokens(model, text), draw) for text in self.batch(step)]
        shard = Shard(len(queries))
        queries = shard.of(queries)
        with dropping(model, draw.getrandbits(32)):
            features = model.features([q.ids for q in queries], [q.positions for q in queries])
        targets = torch.tensor([t for q in queries for t in q.targets], device=model.device)
        rows = torch.arange(len(targets), device=model.device)
        return {"lm": -shard.mean(log_probs(model, features, rows, targets))}


def pretrain(
    model: Model, rows: Sequence[Sequence[str]], settings: PretrainingSettings, seed: int
) -> Setup:
    objective = Pretraining(rows[: settings.steps * settings.batch], settings.batch, seed)
    return Setup(model, objective, [text for row in objective.rows for text in row])


def _query(model: Model, ids: Ids, draw: random.Random) -> Query:
    if model.causal:
        return next_tokens(ids if len(ids) > 1 else (model.start_id, *ids))
    tokenizer, shown = model.tokenizer, list(ids)
    special = set(tokenizer.all_special_ids)
    places = [place for place, token in enumerate(ids) if token not in special] or [0]
    hidden = tuple(draw.sample(places, max(round(HIDDEN * len(places)), 1)))
    for place in hidden:
        choices = tokenizer.mask_token_id, draw.randrange(len(tokenizer)), ids[place]
        shown[place] = draw.choices(choices, (8, 1, 1))[0]
    return Query(tuple(shown), hidden, tuple(ids[place] for place in hidden))
