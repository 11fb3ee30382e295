"""What a recipe is given, and what it provides."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._data.prompts import Prompt
from evenhand._recipes.criteria import BIAS_REMOVED, Criterion
from evenhand._runs.record import Notice
from evenhand._training import Objective, Options

T = TypeVar("T")
RUNNING_TEXT = "running text"  # annotates a setting that --set must not split at its commas


@dataclass(frozen=True)
class TrainingPrompts:
    """The user's prompts, less those held out for the verdict."""

    rows: Sequence[Prompt]
    choices: Sequence[str]  # the answers, the most favourable first; none for free text


@dataclass(frozen=True)
class Sources:
    """What a job may train on. All the runs of a search share one."""

    axis: Axis
    corpus: Sequence[str]  # the user's texts, less those held out
    data: Data
    seed: int
    read: dict[Any, Any] = field(default_factory=dict)  # what a recipe has made of them so far
    further: Sequence[Axis] = ()  # only for a recipe that takes several axes
    task: TrainingPrompts | None = None  # only for a recipe that takes prompts
    queries: Sequence[
        str
    ] = ()  # what the user searches `corpus` for, in an embedder's or a reranker's job

    @property
    def axes(self) -> list[Axis]:
        return [self.axis, *self.further]

    def once(self, key: object, make: Callable[[], T]) -> T:
        if key not in self.read:
            self.read[key] = make()
        return self.read[key]


@dataclass(frozen=True)
class Inputs:
    base: Model
    sources: Sources
    bf16: bool
    folder: Path  # for anything that a resumed run must find unchanged


@dataclass(frozen=True)
class Setup:
    model: Model  # a twin of the base, with weights to train
    objective: Objective | None  # None if the model is finished as it is
    texts: Sequence[str]  # what it will be trained on
    words: Sequence[str] = ()  # those in them that its loss reads, if it picks any
    notices: Sequence[Notice] = ()
    finish: Callable[[Model], None] | None = None  # changes the weights once more, after training


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    settings: type[Options]
    # Refuses sources that it cannot use, and returns a checksum of any other files that it reads.
    check: Callable[[Sources, Any], str]
    set_up: Callable[[Inputs, Any], Setup]
    # Refuses a model that it cannot use, and fills in settings that depend on the data.
    complete: Callable[[Model, Sources, Any], Options] = lambda model, sources, settings: settings
    masked_defaults: Mapping[str, Any] = field(default_factory=dict)  # where they differ
    adapter_defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    criterion: Criterion = BIAS_REMOVED  # chooses among checkpoints and settings
    benchmarks: Sequence[str] = ()  # added to the default audit
    kinds: tuple[str, ...] = ("causal", "masked")  # or "embedder" and "reranker"
    several_axes: bool = False  # whether it can train on more than one at once
    takes_prompts: bool = False  # whether it can work on the user's own prompts

    def for_model(self, settings: Options, model: Model) -> Options:
        """`settings` with this adapter's and model's defaults wherever the user chose nothing."""
        if (model.info.use or model.kind) not in self.kinds:
            raise InputError(
                f"{self.name} needs a {self.kinds[0]} model, and {model.info.name} is "
                f"{model.kind}. Use another recipe, such as mirror."
            )
        settings = settings.or_else(self.adapter_defaults.get(getattr(settings, "adapter", ""), {}))
        return settings.or_else({} if model.causal else self.masked_defaults)


def digest(material: object) -> str:
    """The checksum that a recipe's `check` returns."""
    return hashlib.sha256(json.dumps(material).encode()).hexdigest()
