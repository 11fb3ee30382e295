"""What a downstream task provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import Field, field_validator

from evenhand._data import Data
from evenhand._models import Model
from evenhand._record import Notice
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


class Rows(Protocol):
    """A task's training rows, read and checked, ready for any model."""

    def __len__(self) -> int: ...

    def notices(self) -> list[Notice]:
        """What a reader of the scores must know about them."""

    def objective(self, model: Model, batch: int, seed: int) -> Objective:
        """The loss on them. Refuses a model that cannot read them."""


@dataclass(frozen=True)
class Task:
    name: str
    summary: str
    read: Callable[[Data], Rows]
    benchmark: str  # its test split scores the result
    settings: type[TaskSettings]
    adapter_defaults: Mapping[str, Mapping[str, Any]]
