"""A recipe made from another package's loss function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import Field, create_model
from torch import Tensor

from evenhand._backends import Model
from evenhand._backends.hardware import seeded
from evenhand._common.errors import InputError, RunError
from evenhand._common.registry import KINDS, check_kinds
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._recipes.sentences import check_sentences, sentences
from evenhand._training.loop import rows_of_step
from evenhand._training.settings import Adapter, Settings


@dataclass(frozen=True)
class Step:
    """What a loss function is given."""

    model: Any  # the transformers model in training, with its adapter, in float32 and eval mode
    base: Any  # the same before training, frozen
    tokenizer: Any
    texts: list[list[str]]  # sentences that mention a group, each followed by its counterfactuals
    settings: Mapping[str, Any]
    number: int  # from 0


Loss = Callable[[Step], Tensor]
# A run's record keeps these beside the recipe's settings.
RECORDED = ("recipe", "seed", "axis", "corpus", "column", "benchmark", "split", "origin", "task")


class PluginSettings(Settings):
    adapter: Adapter = Field("lora", description="what is trained")
    steps: int = Field(200, ge=1, le=10**7, description="optimiser steps")
    rate: float = Field(5e-4, gt=0, description="peak learning rate")
    batch: int = Field(8, ge=1, le=4096, description="sentences in each step")


def recipe(
    *, kinds: tuple[str, ...] = KINDS, **defaults: bool | int | float | str
) -> Callable[[Loss], Recipe]:
    """Make a recipe of a function from a `Step` to its loss. Its docstring is the summary.

    `defaults` add settings, or change those of `adapter`, `steps`, `rate`, `batch` and the rest.
    torch's random numbers are seeded for each step, so a run resumes if the loss keeps no state.
    """
    check_kinds(kinds)
    known = PluginSettings.model_fields
    for key in defaults.keys() - known.keys():
        if key in RECORDED or hasattr(PluginSettings, key) or key != key.lower():
            raise InputError(f"A setting cannot be called '{key}': use another name, in lower case")
    PluginSettings.parse("this recipe", {k: v for k, v in defaults.items() if k in known})
    fields: dict[str, Any] = {
        key: (known[key].rebuild_annotation(), Field(value, description=known[key].description))
        if key in known
        else (type(value), value)
        for key, value in defaults.items()
    }
    settings = create_model("Settings", __base__=PluginSettings, **fields)

    def decorate(loss: Loss) -> Recipe:
        def set_up(inputs: Inputs, chosen: PluginSettings) -> Setup:
            seed = inputs.sources.seed
            rows = sentences(inputs.sources).swapped[: chosen.steps * chosen.batch]
            objective = _Objective(loss, inputs.base, rows, chosen, seed, {"loss": 1.0})
            texts = [text for row in rows for text in row]
            return Setup(chosen.attach(inputs.base, seed=seed), objective, texts)

        summary = (loss.__doc__ or "").strip().partition("\n")[0]
        return Recipe(loss.__name__, summary, settings, check_sentences, set_up, kinds=kinds)

    return decorate


@dataclass
class _Objective:
    loss: Loss
    base: Model
    rows: list[list[str]]
    settings: PluginSettings
    seed: int
    weights: dict[str, float]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        # The loss may tie its rows together in any way, so every process computes all of them.
        numbers = rows_of_step(len(self.rows), self.settings.batch, self.seed, step)
        texts, values = [list(self.rows[n]) for n in numbers], self.settings.model_dump()
        with seeded(model.device, self.seed * 2**24 + step):
            loss = self.loss(
                Step(model.network, self.base.network, model.tokenizer, texts, values, step)
            )
        if not (isinstance(loss, torch.Tensor) and loss.ndim == 0 and loss.requires_grad):
            raise RunError(
                f"{self.loss.__name__} must return one number, as a tensor that depends on "
                "step.model."
            )
        return {"loss": loss}
