"""`adept` (Yang et al. 2023): a prefix under which all groups lie alike among stereotype words."""

from functools import partial
from itertools import combinations
from math import log
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from evenhand._recipes.baselines._prototypes import PrototypeSettings, check, set_up_with
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._training.losses import jensen_shannon
from evenhand._training.settings import Adapter


class AdeptSettings(PrototypeSettings):
    adapter: Adapter = Field("prefix", description="what is trained")
    rate: float = Field(2e-2, gt=0, description="peak learning rate")
    prefix_length: int = Field(40, ge=1, description="positions in a prefix")
    prefix_width: int = Field(0, ge=0, le=16384, description="width of its MLP; 0 for none")
    prefix_start: Literal["random", "text"] = Field("text", description="its first value")
    bias: float = Field(0.3, ge=0, description="weight of the groups' equal affinities")
    hold: float = Field(0.7, ge=0, description="weight of keeping the states around group words")
    rho: float = Field(10, gt=0, description="the distance over which affinity falls")


def affinity_divergence(prototypes: Tensor, words: Tensor, *, rho: float) -> Tensor:
    """Jensen–Shannon, in bits, between groups' softmax(−distance² / 2 rho²), mean over pairs."""
    logits = -(prototypes[:, None] - words).square().sum((2, 3)) / (2 * rho**2)
    pairs = [jensen_shannon(torch.stack(pair)) for pair in combinations(logits, 2)]
    return torch.stack(pairs).mean() / log(2)


def set_up(inputs: Inputs, settings: AdeptSettings) -> Setup:
    return set_up_with(partial(affinity_divergence, rho=settings.rho), inputs, settings)


RECIPE = Recipe(
    "adept",
    "A prefix that puts all groups equally near the stereotype words. Masked models.",
    AdeptSettings,
    check,
    set_up,
    adapter_defaults={"lora": {"rate": 5e-4}, "full": {"rate": 5e-5}},
    kinds=("masked",),
)
