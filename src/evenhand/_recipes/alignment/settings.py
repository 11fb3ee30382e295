"""The settings of the alignment recipe. The defaults are the paper's."""

from typing import Literal

from pydantic import Field, field_validator

from evenhand._common.errors import unknown
from evenhand._training.settings import Adapter, StagedSettings

TERMS = ("lm", "neutralise", "equalise_token", "equalise_sequence")
PREFIX_DROPOUT = 0.1
WARM_UP = 500  # steps, or a seventh of a shorter run


class AlignmentSettings(StagedSettings):
    betas = (0.9, 0.999)

    adapter: Adapter = Field("prefix", description="what is trained")
    steps: int | None = Field(None, ge=1, le=10**7, description="optimiser steps; else by epochs")
    rate: float = Field(5e-5, gt=0, description="peak learning rate")
    weight_decay: float = Field(0.01, ge=0, description="AdamW's weight decay")
    epochs: int = Field(5, ge=1, le=1000, description="passes over the pairs")
    batch: int = Field(16, ge=1, le=4096, description="pairs in each step")
    lm: float = Field(1, ge=0, description="weight of language modelling")
    neutralise: float = Field(50, ge=0, description="weight of agreeing on stereotype words")
    equalise_token: float = Field(200, ge=0, description="weight of even odds for group words")
    equalise_sequence: float = Field(250, ge=0, description="weight of even odds for sentences")
    facts: float = Field(0, ge=0, description="weight of keeping a stated group; not in the paper")
    terms: str = Field("all", description="those switched on, joined by +, such as lm+neutralise")
    temperature: float = Field(8, gt=0, description="divisor of the logits in the bias terms")
    sequence: Literal["token", "sentence"] = Field(
        "token", description="compare sentences by mean or by summed log-probability"
    )
    positions: Literal["all", "next"] = Field(
        "all", description="use every eligible position, or those before a word of the term's kind"
    )
    dropout: bool = Field(True, description="train with the model's dropout, and on a prefix")
    words: str | None = Field(None, description="a folder of word lists, paper or axis")

    @field_validator("terms")
    @classmethod
    def _known(cls, terms: str) -> str:
        names = [name.strip() for name in terms.lower().replace("-", "_").split("+")]
        for name in names:
            if name not in (*TERMS, "all"):
                raise unknown("term", name, (*TERMS, "all"))
        return "all" if "all" in names else "+".join(name for name in TERMS if name in names)

    @property
    def weights(self) -> dict[str, float]:
        on = TERMS if self.terms == "all" else self.terms.split("+")
        papers = {name: getattr(self, name) if name in on else 0 for name in TERMS}
        return papers | {"facts": self.facts} if self.facts else papers


ADAPTER_DEFAULTS: dict[str, dict[str, float]] = {
    "full": {"neutralise": 200.0, "equalise_token": 150.0, "equalise_sequence": 200.0},
    "lora": {"rate": 5e-4},
}
