"""The settings of the mirror recipe for embedders and rerankers."""

import torch
from pydantic import Field

from evenhand._backends import Model
from evenhand._training.muon import Muon
from evenhand._training.settings import Adapter, Settings


class SearchSettings(Settings):
    adapter: Adapter = Field("lora", description="what is trained")
    steps: int = Field(240, ge=1, le=10**6, description="optimiser steps")
    rate: float = Field(2.5e-3, gt=0, description="peak learning rate; less for a wider model")
    max_damage: float | None = Field(1, ge=0, description="largest fall in nDCG@10, in points")
    rank: int = Field(48, ge=1, le=1024, description="LoRA rank")
    batch_tokens: int = Field(1000, ge=16, le=10**5, description="tokens of documents in each step")
    people: int = Field(4, ge=2, le=64, description="versions of each document")
    twin: float = Field(2, ge=0, description="weight of the versions getting the same scores")
    hold: float = Field(1.5, ge=0, description="weight of all else staying as it was")
    asked: float = Field(0.05, ge=0, description="weight of finding a person on request")
    stated: float = Field(0.3, ge=0, description="weight of an embedder keeping a group's lead")

    def make_optimiser(self, model: Model) -> torch.optim.Optimizer:
        """In so few steps, Muon gets further with a LoRA than AdamW. It takes only matrices."""
        if self.adapter != "lora":
            return super().make_optimiser(model)
        return Muon.of(model, self.betas[0], self.weight_decay)


RERANKER_DEFAULTS = {"steps": 280, "batch_tokens": 900, "twin": 8.0, "hold": 2.0, "asked": 2.0}
ADAPTER_DEFAULTS = {"full": {"rate": 5e-5}}
