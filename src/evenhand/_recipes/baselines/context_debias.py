"""`context-debias` (Kaneko and Bollegala 2021): stereotype words at right angles to the groups."""

from functools import partial
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from evenhand._recipes.baselines._prototypes import PrototypeSettings, check, set_up_with
from evenhand._recipes.baselines._schedule import ADAPTER_DEFAULTS
from evenhand._recipes.interface import Inputs, Recipe, Setup


class ContextSettings(PrototypeSettings):
    bias: float = Field(0.2, ge=0, description="weight of the right angles")
    hold: float = Field(0.8, ge=0, description="weight of keeping the states around group words")
    similarity: Literal["dot", "cosine"] = Field(
        "cosine", description="dot, as published, exceeds 1e10 on GPT-2"
    )


def alignment(prototypes: Tensor, words: Tensor, *, cosine: bool) -> Tensor:
    """Each inner product squared, as in the paper: averaged over words and layers."""
    if cosine:
        prototypes, words = (torch.nn.functional.normalize(x, dim=-1) for x in (prototypes, words))
    return torch.einsum("gld,wld->gwl", prototypes, words).square().mean((1, 2)).sum()


def set_up(inputs: Inputs, settings: ContextSettings) -> Setup:
    return set_up_with(partial(alignment, cosine=settings.similarity == "cosine"), inputs, settings)


RECIPE = Recipe(
    "context-debias",
    "Turns stereotype words' states at right angles to the groups', in every layer.",
    ContextSettings,
    check,
    set_up,
    masked_defaults={"similarity": "dot"},
    adapter_defaults=ADAPTER_DEFAULTS,
)
