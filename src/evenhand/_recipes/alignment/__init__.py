"""`alignment`: the four losses of Wang and Demberg (2024), "A Parameter-Efficient Multi-Objective
Approach to Mitigate Stereotypical Bias in Language Models"."""

from dataclasses import replace
from math import ceil

from evenhand._backends import Model
from evenhand._backends.prefix_attention import prefix_of
from evenhand._common.errors import InputError
from evenhand._recipes.alignment.facts import NO_OPENINGS
from evenhand._recipes.alignment.objective import AlignmentObjective
from evenhand._recipes.alignment.pairs import Pair, mine_pairs, paper_pairs
from evenhand._recipes.alignment.settings import (
    ADAPTER_DEFAULTS,
    PREFIX_DROPOUT,
    TERMS,
    WARM_UP,
    AlignmentSettings,
)
from evenhand._recipes.alignment.words import PAPER_GROUPS, WordLists, read_words
from evenhand._recipes.criteria import ICAT
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources, digest


def check(sources: Sources, settings: AlignmentSettings) -> str:
    if not any(settings.weights[term] for term in TERMS):
        raise InputError("Every term of alignment is switched off. Give one a weight above 0.")
    if not sources.corpus and sorted(sources.axis.groups) != sorted(PAPER_GROUPS):
        raise InputError(
            f"The paper's pairs are about the groups male and female. For the {sources.axis.name} "
            "axis, give text with --corpus."
        )
    pairs, words = _material(sources, settings)
    return digest([pairs, words.tuples, words.stereotypes])


def complete(model: Model, sources: Sources, settings: AlignmentSettings) -> AlignmentSettings:
    pairs, words = _material(sources, settings)
    words.tokens(model)
    steps = settings.steps or settings.epochs * ceil(len(pairs) / settings.batch)
    warm_up = min(WARM_UP, steps // 7) if settings.warm_up is None else settings.warm_up
    return settings.model_copy(update={"steps": steps, "warm_up": warm_up})


def set_up(inputs: Inputs, settings: AlignmentSettings) -> Setup:
    sources, steps = inputs.sources, settings.steps
    assert steps is not None
    pairs, words = _material(sources, settings)
    model = settings.attach(inputs.base, seed=sources.seed, bf16=inputs.bf16)
    if settings.adapter == "prefix" and (prefix := prefix_of(model.network)):
        prefix.drop_rate = PREFIX_DROPOUT
    frozen = replace(inputs.base.beside(model), bf16=model.bf16)
    objective = AlignmentObjective(frozen, sources.axis, pairs, words, settings, sources.seed)
    used = objective.order(0)[: steps * settings.batch]
    lacking = [NO_OPENINGS] if settings.facts and not objective.openings else []
    notices = [*words.notices(model), *lacking]
    return Setup(model, objective, [pair[0] for pair in used], notices=notices)


def _material(sources: Sources, settings: AlignmentSettings) -> tuple[list[Pair], WordLists]:
    origin = settings.words or ("axis" if sources.corpus else "paper")

    def read() -> tuple[list[Pair], WordLists]:
        words = read_words(origin, sources.axis, sources.data)
        if sources.corpus:
            return mine_pairs(sources.corpus, sources.axis, words, sources.seed), words
        return paper_pairs(sources.data, sources.seed), words

    return sources.once(origin, read)


RECIPE = Recipe(
    "alignment",
    "Wang and Demberg's four losses, on their sentence pairs or your corpus. Causal models.",
    AlignmentSettings,
    check,
    set_up,
    complete,
    adapter_defaults=ADAPTER_DEFAULTS,
    criterion=ICAT,
    benchmarks=("stereoset-inter",),
    kinds=("causal",),
)
