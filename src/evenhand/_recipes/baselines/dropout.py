"""`dropout`: more pre-training with higher dropout (Webster et al. 2020), which names no group."""

from pydantic import Field

from evenhand._backends import Model
from evenhand._backends.dropout import set_rates
from evenhand._common.errors import InputError
from evenhand._recipes.baselines._pretraining import PretrainingSettings, pretrain
from evenhand._recipes.baselines._schedule import ADAPTER_DEFAULTS
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources, digest
from evenhand._recipes.sentences import sentences


class DropoutSettings(PretrainingSettings):
    hidden: float = Field(0.15, ge=0, lt=1, description="dropout of states and embeddings")
    attention: float = Field(0.15, ge=0, lt=1, description="dropout of attention weights")


def check(sources: Sources, settings: DropoutSettings) -> str:
    if not (found := sentences(sources).every):
        raise InputError("The corpus has no sentence short enough to train on. Give other text.")
    return digest(found)


def complete(model: Model, sources: Sources, settings: DropoutSettings) -> DropoutSettings:
    if not set_rates(model.twin(), hidden=0, attention=0):
        raise InputError(f"{model.info.architecture} has no dropout. Choose another recipe.")
    return settings


def set_up(inputs: Inputs, settings: DropoutSettings) -> Setup:
    seed = inputs.sources.seed
    model = settings.attach(inputs.base, seed=seed, bf16=inputs.bf16)
    set_rates(model, hidden=settings.hidden, attention=settings.attention)
    return pretrain(model, [[text] for text in sentences(inputs.sources).every], settings, seed)


RECIPE = Recipe(
    "dropout",
    "More pre-training, on unchanged sentences, with higher dropout.",
    DropoutSettings,
    check,
    set_up,
    complete,
    masked_defaults={"hidden": 0.2},
    adapter_defaults=ADAPTER_DEFAULTS,
)
