"""The settings of the geometry recipe. The paper gives none, so the defaults are ours."""

from typing import Literal

from pydantic import Field

from evenhand._common.errors import InputError
from evenhand._training.settings import Adapter, Settings


class GeometrySettings(Settings):
    adapter: Adapter = Field("prefix", description="what is trained")
    steps: int = Field(200, ge=1, le=10**7, description="optimiser steps")
    rate: float = Field(2e-2, gt=0, description="peak learning rate")
    prefix_width: int = Field(0, ge=0, le=16384, description="width of its MLP; 0 for none")
    prefix_start: Literal["random", "text"] = Field("text", description="its first value")
    bias: float = Field(6, ge=0, description="weight of the transport between the groups")
    expressiveness: float = Field(1, ge=0, description="weight of keeping each word's neighbours")
    mentions: int = Field(8, ge=1, le=1024, description="group words in each step, for each group")
    targets: int = Field(32, ge=2, le=1024, description="stereotype words in each step")
    reach: int = Field(4, ge=0, le=100, description="words of context on each side")
    blur: float = Field(0.1, ge=0.02, description="Sinkhorn's blur, in mean distances")
    stereotypes: str = Field("axis", description="the stereotype words: axis, adept or a file")

    def check_terms(self) -> None:
        if not (self.bias or self.expressiveness):
            raise InputError("Both terms of geometry are switched off. Give one a weight above 0.")


ADAPTER_DEFAULTS = {"lora": {"rate": 1e-3}, "full": {"rate": 2e-5}}
