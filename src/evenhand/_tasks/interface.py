"""What a downstream task provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pydantic import Field, field_validator

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._benchmarks.task import TaskTest
from evenhand._common.errors import InputError
from evenhand._data import Data
from evenhand._runs.record import Notice
from evenhand._training.loop import Objective
from evenhand._training.settings import Adapter, Settings


class TaskSettings(Settings):
    betas = (0.9, 0.999)

    adapter: Adapter = Field("full", description="what is trained; prefix if the model has one")
    steps: int | None = Field(None, ge=1, le=10**7, description="optimiser steps; else by epochs")
    rate: float = Field(5e-5, gt=0, description="peak learning rate")
    max_damage: float | None = Field(None, description="not used in fine-tuning")
    epochs: int = Field(20, ge=1, le=1000, description="passes over the training rows")
    batch: int = Field(16, ge=1, le=4096, description="rows in each step")

    @field_validator("max_damage")
    @classmethod
    def _no_budget(cls, limit: float | None) -> None:
        if limit is not None:
            raise ValueError("fine-tuning has no damage budget; leave it out")


@dataclass(frozen=True)
class TaskInputs:
    """What the user says of a task's rows."""

    data: Data
    axis: Axis
    seed: int
    columns: Sequence[str] = ()
    label: str | None = None
    validation: Path | None = None
    further: Sequence[Axis] = ()  # the axes that are crossed with `axis`
    favourable: str | None = None  # the label that a person wants; a row is then about a person

    @property
    def axes(self) -> list[Axis]:
        return [self.axis, *self.further]

    def refuse_file_options(self, task: str) -> None:
        options = {"column": self.columns, "label": self.label, "validation": self.validation}
        for option in filter(options.get, options):
            raise InputError(f"--{option} goes with a file of your own, not with {task}.")


class TaskData(Protocol):
    """A task's training rows, read and checked, ready for any model."""

    @property
    def test(self) -> TaskTest | None:
        """The rows that judge a classifier."""

    @property
    def benchmarks(self) -> Sequence[str]:
        """Those that score the result."""

    @property
    def settings(self) -> TaskSettings:
        """The user's, with the defaults that suit these rows."""

    def __len__(self) -> int: ...

    def notices(self, model: Model, start: Model) -> list[Notice]:
        """What a reader of this model's scores must know about them."""

    def task_model(self, start: Model, root: Model, seed: int) -> Model:
        """`start`, which was made from `root`, in the form that learns the task."""

    def objective(self, model: Model, batch: int, seed: int) -> Objective:
        """The loss on them. Refuses a model that cannot read them."""

    def after_step(self, model: Model, steps: int) -> Callable[[int], None] | None:
        """What changes the trained weights further, between the optimiser's steps."""


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    read: Callable[[TaskInputs, Any], TaskData]
    settings: type[TaskSettings]
    adapter_defaults: Mapping[str, Mapping[str, Any]]
    classifies: bool = False  # the result is a classifier, not a language model
