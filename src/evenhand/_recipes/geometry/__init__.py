"""`geometry`: the first stage of Yu et al. (2024), "Biases Mitigation and Expressiveness
Preservation in Language Models: A Comprehensive Pipeline"."""

from dataclasses import replace

from evenhand._recipes.contexts import collect
from evenhand._recipes.geometry import search
from evenhand._recipes.geometry.objective import GeometryObjective
from evenhand._recipes.geometry.settings import ADAPTER_DEFAULTS, GeometrySettings
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources, digest


def check(sources: Sources, settings: GeometrySettings) -> str:
    settings.check_terms()
    return digest(collect(sources, settings.stereotypes, settings.reach).uses)


def set_up(inputs: Inputs, settings: GeometrySettings) -> Setup:
    contexts = collect(inputs.sources, settings.stereotypes, settings.reach)
    seed = inputs.sources.seed
    model = settings.attach(inputs.base, seed=seed, bf16=inputs.bf16)
    objective = GeometryObjective(inputs.base, contexts, settings, seed)
    return Setup(model, objective, contexts.texts, contexts.words)


RECIPE = Recipe(
    "geometry",
    "Yu et al.'s first stage: groups equally near stereotype words, and neighbours kept.",
    GeometrySettings,
    check,
    set_up,
    adapter_defaults=ADAPTER_DEFAULTS,
    benchmarks=("seat",),
)
SEARCH_RECIPE = replace(
    RECIPE,
    settings=search.SearchSettings,
    check=search.check,
    set_up=search.set_up,
    kinds=("embedder",),
    several_axes=True,
)
