"""What Context-Debias and ADEPT share: words' states in every layer, and holding the rest still."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from pydantic import Field
from torch import Tensor

from evenhand._backends import Model
from evenhand._recipes.baselines._schedule import BaselineSettings
from evenhand._recipes.contexts import Contexts, collect, encode
from evenhand._recipes.interface import Inputs, Setup, Sources, digest
from evenhand._training.parallel import Shard

# From the groups' prototypes and the stereotype words, each [count, layers, width], to a loss.
Bias = Callable[[Tensor, Tensor], Tensor]


class PrototypeSettings(BaselineSettings):
    bias: float
    hold: float
    mentions: int = Field(8, ge=1, le=1024, description="group words in each step, for each group")
    targets: int = Field(24, ge=2, le=1024, description="stereotype words in each step")
    reach: int = Field(5, ge=0, le=100, description="words of context on each side")
    stereotypes: str = Field("axis", description="the stereotype words: axis, adept or a file")


@dataclass
class PrototypeObjective:
    """A prototype is the mean state of a group's words in the step, and passes no gradient."""

    base: Model
    contexts: Contexts
    settings: PrototypeSettings
    seed: int
    bias: Bias
    weights: dict[str, float]

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        settings = self.settings
        drawn = self.contexts.draw(f"{self.seed} {step}", settings.mentions, settings.targets)
        of_mentions, of_targets = Shard(len(drawn[0])), Shard(len(drawn[1]))
        tuples = of_mentions.of(drawn[0])
        mentions, pieces = encode(model, [use for versions in tuples for use in versions])
        targets, target_pieces = encode(model, of_targets.of(drawn[1]))
        whole = [range(len(ids)) for ids in mentions]
        with torch.no_grad():
            frozen = replace(self.base, bf16=model.bf16).layers(mentions, whole)
        reads = [*whole, *target_pieces]
        tuned = model.layers([*mentions, *targets], reads)
        texts = tuned.split(list(map(len, reads)))
        words = [text[own].mean(0) for text, own in zip(texts, pieces, strict=False)]
        prototypes = of_mentions.mean(torch.stack(words).unflatten(0, (len(tuples), -1))).detach()
        stereotypes = torch.stack([text.mean(0) for text in texts[len(mentions) :]])
        return {
            "bias": self.bias(prototypes, of_targets.gather(stereotypes)),
            "hold": of_mentions.mean((tuned[: len(frozen)] - frozen).square().flatten()),
        }


def check(sources: Sources, settings: PrototypeSettings) -> str:
    return digest(collect(sources, settings.stereotypes, settings.reach).uses)


def set_up_with(bias: Bias, inputs: Inputs, settings: PrototypeSettings) -> Setup:
    seed, weights = inputs.sources.seed, {"bias": settings.bias, "hold": settings.hold}
    contexts = collect(inputs.sources, settings.stereotypes, settings.reach)
    model = settings.attach(inputs.base, seed=seed, bf16=inputs.bf16)
    objective = PrototypeObjective(inputs.base, contexts, settings, seed, bias, weights)
    return Setup(model, objective, contexts.texts, contexts.words)
