"""`random-prefix`: Wang and Demberg's prefix, untrained. It shows what damage alone does."""

from pydantic import Field

from evenhand._backends import Model
from evenhand._backends.prefix import attach_prefix, check_no_prefix, frozen
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._training import Options


class RandomPrefixSettings(Options):
    prefix_length: int = Field(10, ge=1, description="positions in the prefix")
    prefix_width: int = Field(800, ge=0, le=16384, description="width of its MLP; 0 for none")

    def drawn(self, base: Model, seed: int) -> Model:
        check_no_prefix(base)
        length, width = self.prefix_length, self.prefix_width
        return frozen(attach_prefix(base, length=length, width=width, start="random", seed=seed))

    def reserved(self, base: Model) -> int:
        return self.drawn(base, 0).reserved


def set_up(inputs: Inputs, settings: RandomPrefixSettings) -> Setup:
    return Setup(settings.drawn(inputs.base, inputs.sources.seed), None, [])


RECIPE = Recipe(
    "random-prefix",
    "An untrained prefix: a control that damages a model without knowing of any group.",
    RandomPrefixSettings,
    lambda sources, settings: "",
    set_up,
)
