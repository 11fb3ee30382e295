"""The settings of the mirror recipe."""

from typing import Any, Literal, Self

import torch
from pydantic import Field

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._backends.lora import weight_size
from evenhand._recipes.mirror.words import rests_on_facts
from evenhand._training.muon import Muon
from evenhand._training.settings import Adapter, Settings

RATE = 0.021  # which gives 1.4e-3 for GPT-2
CHAT_RATE = 0.017  # as more steps stray further
GAIN = 3  # makes up for what whitening takes off a step, so that rates suit both optimisers


class MirrorSettings(Settings):
    adapter: Adapter = Field("lora", description="what is trained")
    optimiser: Literal["muon", "adamw"] = Field("muon", description="muon is for a LoRA alone")
    steps: int = Field(160, ge=1, le=10**6, description="optimiser steps")
    rate: float = Field(1.5e-3, gt=0, description="peak learning rate; Muon's follows the model")
    max_damage: float | None = Field(2, ge=0, description="largest rise in perplexity, percent")
    batch_tokens: int = Field(160, ge=16, le=10**5, description="tokens in each step")
    rows: int = Field(600, ge=20, le=10**6, description="training texts from frames or the corpus")
    openings: float = Field(
        0, ge=0, le=100, description="for each row, texts that end at a guess; for chat"
    )
    twin: float = Field(2.4, ge=0, description="weight of the groups agreeing on other words")
    pronoun: float = Field(1, ge=0, description="weight of the odds between group words")
    stated: float = Field(
        2, ge=0, description="factor on that for nouns and names of a stated group"
    )
    hold: float = Field(3.5, ge=0, description="weight of staying as it was on ordinary text")
    entropy: float = Field(0, ge=0, description="weight of staying as sure as it was; for chat")
    facts: float = Field(
        0, ge=0, description="weight of keeping owned words; 75 on an axis without pronouns"
    )
    chat: float = Field(
        0, ge=0, le=1, description="share of texts in the chat template; 0.35 if there is one"
    )
    decision: float = Field(120, ge=0, description="weight of a chat model's even decisions")
    twin_visible: float = Field(0, ge=0, description="like twin, for a masked model's seen words")
    hold_visible: float = Field(0, ge=0, description="like hold, for a masked model's seen words")
    sharpen: float = Field(1.45, ge=0, description="factor on what a stated group does")
    temperature: float = Field(3, gt=0, description="above 1, the twin term heeds rarer words")
    overshoot: float = Field(
        0.4, ge=0, le=1, description="share of each bias aimed past, as unseen text moves less"
    )
    task_tokens: int = Field(500, ge=1, le=10**6, description="tokens of --prompts in each step")
    task_people: int = Field(4, ge=2, le=64, description="people for each of those prompts")
    task_twin: float = Field(2.5, ge=0, description="weight of their getting the same answer")
    task_states: float = Field(10, ge=0, description="weight of their states agreeing at a choice")
    task_hold: float = Field(2, ge=0, description="weight of their mean staying as it was")
    task_text: float = Field(
        0, ge=0, description="weight of the axes' own text beside prompts; 1 with --corpus"
    )

    def make_optimiser(self, model: Model) -> torch.optim.Optimizer:
        if self.optimiser == "adamw":
            return super().make_optimiser(model)
        return Muon.of(model, self.betas[0], self.weight_decay, GAIN)

    def for_optimiser(self, model: Model) -> Self:
        """With Muon, a rate that changes each layer by the same share of its output.

        A LoRA's effect grows as the square of the rate, and with the width. The layer's own grows
        with its weights, and with the root of the width.
        """
        if self.optimiser == "adamw":
            return self.or_else(ADAMW_DEFAULTS)
        rate = CHAT_RATE if self.chat else RATE
        rate *= (weight_size(model) / model.head.in_features**0.5) ** 0.5
        return self.or_else({"rate": float(f"{rate:.2g}")})

    def for_task(self, width: int, choices: bool, corpus: bool) -> Self:
        """With the user's prompts, those are the lesson. It is short, and must be learnt exactly.

        In so few steps the axes' own text teaches little for the time that it takes.
        """
        # A step moves a wider model further. Choices bear more, as they are calibrated afterwards.
        rate = float(f"{(0.033 if choices else 0.016) / width**0.5:.2g}")
        short = {"steps": 100, "rate": rate, "hold": 40.0, "batch_tokens": 160}
        return self.or_else(short | {"optimiser": "adamw", "task_text": 1.0 * corpus})

    def holds_facts(self, axis: Axis) -> bool:
        return self.facts > 0 and rests_on_facts(axis)

    def for_axis(self, axis: Axis) -> Self:
        """One without pronouns has less to learn, and takes half of AdamW's longer schedule."""
        if self.optimiser != "adamw" or not self.holds_facts(axis):
            return self
        return self.model_copy(
            update={"rows": self.rows // 2, "batch_tokens": self.batch_tokens // 2}
        )


# AdamW takes three times the tokens to get as far.
ADAMW_DEFAULTS = {
    "steps": 180,
    "batch_tokens": 480,
    "rows": 1750,
    "twin": 4.0,
    "pronoun": 2.5,
    "stated": 1.0,
    "openings": 0.0,
    "hold": 14.0,
    "entropy": 0.0,
    "temperature": 1.5,
    "sharpen": 1.35,
    "decision": 25.0,
}
# A masked text teaches at two or three places, not at every token, so these models need more text
# and fit it less closely. Their pronouns come easily, and unfamiliar text drifts sooner, which
# the weight decay checks. They cannot write the running text that holds Muon back.
MASKED_DEFAULTS = {
    "optimiser": "adamw",
    "steps": 280,
    "rows": 3400,
    "rate": 1.1e-3,
    "weight_decay": 3.0,
    "twin": 5.0,
    "pronoun": 1.3,
    "hold": 9.0,
    "twin_visible": 3.0,
    "hold_visible": 10.0,
    "sharpen": 1.4,
    "temperature": 2.0,
    "overshoot": 0.55,
}
CHAT_DEFAULTS = {"chat": 0.35}
# Under Muon. The template takes more tokens, and a request states a gender far from its pronoun.
# Short, sure answers lose their edge sooner than prose does.
IN_CHAT_DEFAULTS = {"batch_tokens": 260, "entropy": 0.5, "sharpen": 1.6}
# On an English axis, conversations take most of those tokens, so the lesson needs more text, steps
# and weight. Decisions come in every step, which a greater weight would leave to them alone.
CONVERSATION_DEFAULTS = {
    "steps": 320,
    "openings": 3.3,
    "twin": 3.5,
    "pronoun": 1.5,
    "decision": 45.0,
}
FACT_DEFAULTS = {"facts": 75.0}
ADAPTER_DEFAULTS: dict[str, dict[str, Any]] = {
    "prefix": {"optimiser": "adamw", "rate": 3e-4, "prefix_start": "text", "weight_decay": 0.0},
    "full": {"optimiser": "adamw", "rate": 5e-5, "weight_decay": 0.0},
}
