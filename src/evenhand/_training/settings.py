"""What every recipe and task sets. Each adds its own fields, and its defaults for these."""

from collections.abc import Mapping
from math import ceil
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from evenhand._backends import Model, adapters
from evenhand._backends.full import check_full
from evenhand._backends.prefix_attention import prefix_of
from evenhand._common.errors import InputError, invalid, unknown
from evenhand._training.parallel import trainable

Adapter = Literal["lora", "prefix", "full"]


class Options(BaseModel):
    """The settings of a method, whether or not it trains."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, owner: str, values: Mapping[str, Any]) -> Self:
        """Settings as a user gives them, for the recipe or task called `owner`."""
        chosen = {
            # Neither TOML nor a command line has a null, and an infinite limit is none.
            cls.field(owner, key): None if str(value).lower() in ("none", "inf") else value
            for key, value in values.items()
        }
        try:
            return cls.model_validate(chosen)
        except ValidationError as error:
            raise invalid(f"Bad setting for {owner}", error) from error

    @classmethod
    def field(cls, owner: str, key: str) -> str:
        if (name := key.lower().replace("-", "_")) not in cls.model_fields:
            raise unknown(f"{owner} setting", key, cls.model_fields)
        return name

    def or_else(self, defaults: Mapping[str, Any]) -> Self:
        """These settings, with `defaults` wherever nothing has been chosen yet."""
        unset = defaults.keys() & type(self).model_fields.keys() - self.model_fields_set
        return self.model_copy(update={key: defaults[key] for key in unset})

    def on_top_of(self, base: Model) -> Self:
        return self

    @property
    def ignored(self) -> set[str]:
        return set()

    @property
    def stops(self) -> list[int]:
        """The steps whose checkpoints are chosen among. With fewer than two, the last is kept."""
        return []

    @property
    def budget(self) -> float | None:
        return None

    def reserved(self, base: Model) -> int:
        """The positions that the result will keep from the text. Refuses a model that is unfit."""
        return base.reserved


class Settings(Options):
    """The settings of a method that trains."""

    betas: ClassVar[tuple[float, float]] = (0.9, 0.95)

    adapter: Adapter
    steps: int | None  # None only until the recipe has counted its data
    rate: float
    max_damage: float | None = Field(None, ge=0, description="largest rise in perplexity, percent")
    warm_up: int | None = Field(None, ge=0, description="steps of rising rate; else a fixed share")
    weight_decay: float = Field(0, ge=0, description="decoupled weight decay")
    rank: int = Field(16, ge=1, le=1024, description="LoRA rank")
    prefix_length: int = Field(10, ge=1, description="positions in a prefix")
    prefix_width: int = Field(800, ge=0, le=16384, description="width of its MLP; 0 for none")
    prefix_start: Literal["random", "text"] = Field("random", description="its first value")

    def on_top_of(self, base: Model) -> Self:
        """These settings for a model that may have a prefix, which a new one would continue."""
        if self.adapter != "prefix" or (prefix := prefix_of(base.network)) is None:
            return self
        if (
            fitted := self.or_else({"prefix_length": prefix.length})
        ).prefix_length != prefix.length:
            raise InputError(
                f"The model has a prefix of {prefix.length} already, which is trained further. "
                "Leave prefix_length out."
            )
        return fitted

    @property
    def ignored(self) -> set[str]:
        """The settings that belong to other adapters."""
        own = {"lora": {"rank"}, "prefix": {"prefix_length", "prefix_width", "prefix_start"}}
        return {key for adapter, keys in own.items() if adapter != self.adapter for key in keys}

    @property
    def budget(self) -> float | None:
        return self.max_damage

    def reserved(self, base: Model) -> int:
        # Any architecture can be fine-tuned in full, and trying it would copy every weight.
        whole = self.adapter == "full" and prefix_of(base.network) is None
        if whole:
            check_full(base)
        return base.reserved if whole else self.attach(base, seed=0).reserved

    def make_optimiser(self, model: Model) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            trainable(model).values(),
            betas=self.betas,
            weight_decay=self.weight_decay,
            fused=model.device.type != "mps",
        )

    def attach(self, base: Model, *, seed: int, bf16: bool = False) -> Model:
        """A twin of `base` with the chosen adapter, ready to train."""
        return adapters.attach(
            base,
            self.adapter,
            seed=seed,
            bf16=bf16,
            rank=self.rank,
            prefix_length=self.prefix_length,
            prefix_width=self.prefix_width,
            prefix_start=self.prefix_start,
        )


class StagedSettings(Settings):
    """The settings of a method whose checkpoint is chosen on the dev splits."""

    checkpoints: int = Field(5, ge=1, le=1000, description="evenly spaced ones to choose from")

    @property
    def stops(self) -> list[int]:
        steps, count = self.steps or 0, self.checkpoints
        return sorted({ceil(steps * number / count) for number in range(1, count + 1)})
