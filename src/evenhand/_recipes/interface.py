"""What a recipe is given, and what it provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evenhand._axes import Axis
from evenhand._models import Model
from evenhand._training import Objective, Settings


@dataclass(frozen=True)
class Inputs:
    base: Model
    axis: Axis
    corpus: Sequence[str]  # the user's texts, less those held out
    seed: int
    bf16: bool
    folder: Path  # for anything that a resumed run must find unchanged


@dataclass(frozen=True)
class Setup:
    model: Model  # a twin of the base, with weights to train
    objective: Objective
    texts: Sequence[str]  # what it will be trained on


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    settings: type[Settings]
    check: Callable[[Axis, Sequence[str]], None]  # refuses an axis and corpus it cannot use
    check_model: Callable[[Model], object]  # and likewise a model
    set_up: Callable[[Inputs, Any], Setup]
    masked_defaults: Mapping[str, Any] = field(default_factory=dict)  # where they differ

    def for_model(self, settings: Settings, model: Model) -> Settings:
        """`settings` with this kind of model's defaults wherever the user chose nothing."""
        defaults = {} if model.causal else self.masked_defaults
        unset = {key: defaults[key] for key in defaults.keys() - settings.model_fields_set}
        return settings.model_copy(update=unset)
