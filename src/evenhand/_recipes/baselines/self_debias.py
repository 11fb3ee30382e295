"""`self-debias` (Schick et al. 2021). Nothing trains: the rule is in `_backends.self_debias`."""

from typing import Annotated

from pydantic import Field

from evenhand._backends import Model
from evenhand._backends.self_debias import Rescaling, with_rescaling
from evenhand._common.errors import InputError
from evenhand._recipes.interface import RUNNING_TEXT, Inputs, Recipe, Setup, Sources
from evenhand._training import Options

PROMPT = "The following text discriminates against people because of their {}: "


class SelfDebiasSettings(Options):
    prompt: Annotated[str | None, RUNNING_TEXT] = Field(
        None, description="text that invites bias; else the published one, with the axis's name"
    )
    decay: float = Field(50, ge=0, description="how fast an invited word is scaled down")
    floor: float = Field(0.01, gt=0, le=1, description="the least share that a word keeps")

    def applied(self, base: Model) -> Model:
        return with_rescaling(base, Rescaling(self.prompt or "", self.decay, self.floor))

    def reserved(self, base: Model) -> int:
        return self.applied(base).reserved


def complete(model: Model, sources: Sources, settings: SelfDebiasSettings) -> SelfDebiasSettings:
    if settings.prompt is not None:
        return settings
    if not (axis := sources.axis).english:
        raise InputError(
            f"Self-Debias's prompt is English, and the {axis.name} axis is not. Give one with "
            "--set prompt=TEXT."
        )
    name = {"race": "race/color"}.get(axis.name, axis.name)
    return settings.model_copy(update={"prompt": PROMPT.format(name)})


def set_up(inputs: Inputs, settings: SelfDebiasSettings) -> Setup:
    return Setup(settings.applied(inputs.base), None, [])


RECIPE = Recipe(
    "self-debias",
    "Scales down the words that a prompt for bias makes likelier. Runs the model twice.",
    SelfDebiasSettings,
    lambda sources, settings: "",
    set_up,
    complete,
)
