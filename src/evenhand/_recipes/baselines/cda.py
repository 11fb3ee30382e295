"""`cda`: counterfactual data augmentation (Zmigrod et al. 2019; Webster et al. 2020)."""

from pydantic import Field

from evenhand._recipes.baselines._pretraining import PretrainingSettings, pretrain
from evenhand._recipes.baselines._schedule import ADAPTER_DEFAULTS
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._recipes.sentences import check_sentences, sentences


class CdaSettings(PretrainingSettings):
    sides: int = Field(2, ge=1, le=2, description="2 keeps each sentence beside its swapped copies")


def set_up(inputs: Inputs, settings: CdaSettings) -> Setup:
    seed, first = inputs.sources.seed, 0 if settings.sides == 2 else 1
    rows = [versions[first:] for versions in sentences(inputs.sources).swapped]
    return pretrain(settings.attach(inputs.base, seed=seed, bf16=inputs.bf16), rows, settings, seed)


RECIPE = Recipe(
    "cda",
    "More pre-training, on sentences with their group words swapped.",
    CdaSettings,
    check_sentences,
    set_up,
    adapter_defaults=ADAPTER_DEFAULTS,
)
