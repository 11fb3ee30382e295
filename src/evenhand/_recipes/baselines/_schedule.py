"""The schedule that all trained baselines share, so that none gets more steps than another."""

from pydantic import Field

from evenhand._training.settings import Adapter, StagedSettings


class BaselineSettings(StagedSettings):
    betas = (0.9, 0.999)

    adapter: Adapter = Field("full", description="what is trained")
    steps: int = Field(200, ge=1, le=10**7, description="optimiser steps")
    rate: float = Field(5e-5, gt=0, description="peak learning rate")


ADAPTER_DEFAULTS: dict[str, dict[str, object]] = {
    "lora": {"rate": 5e-4},
    "prefix": {"rate": 3e-4, "prefix_start": "text"},
}
