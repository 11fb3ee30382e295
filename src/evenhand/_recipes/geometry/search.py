"""`geometry` for an embedder: the same losses on its words' states, one axis in each step."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field
from torch import Tensor

from evenhand._backends import Model
from evenhand._common.errors import InputError
from evenhand._recipes.contexts import Contexts, collect
from evenhand._recipes.geometry.objective import GeometryObjective
from evenhand._recipes.geometry.settings import ADAPTER_DEFAULTS, GeometrySettings
from evenhand._recipes.interface import Inputs, Setup, Sources, digest
from evenhand._training.settings import Adapter


class SearchSettings(GeometrySettings):
    adapter: Adapter = Field("lora", description="what is trained")
    rate: float = Field(ADAPTER_DEFAULTS["lora"]["rate"], gt=0, description="peak learning rate")
    max_damage: float | None = Field(None, ge=0, description="largest fall in nDCG@10, in points")


class InTurn:
    def __init__(self, objectives: Sequence[GeometryObjective]) -> None:
        self.objectives, self.weights = objectives, objectives[0].weights

    def terms(self, model: Model, step: int) -> dict[str, Tensor]:
        return self.objectives[step % len(self.objectives)].terms(model, step)


def check(sources: Sources, settings: SearchSettings) -> str:
    settings.check_terms()
    return digest([each.uses for each in _contexts(sources, settings)])


def set_up(inputs: Inputs, settings: SearchSettings) -> Setup:
    found, seed = _contexts(inputs.sources, settings), inputs.sources.seed
    return Setup(
        settings.attach(inputs.base, seed=seed, bf16=inputs.bf16),
        InTurn([GeometryObjective(inputs.base, each, settings, seed) for each in found]),
        [text for each in found for text in each.texts],
        [word for each in found for word in each.words],
    )


def _contexts(sources: Sources, settings: SearchSettings) -> list[Contexts]:
    """A search's documents were not chosen for their words. If they lack them, the news is read."""

    def of(alone: Sources) -> Contexts:
        try:
            return collect(alone, settings.stereotypes, settings.reach)
        except InputError:
            if not sources.queries:
                raise
        return collect(replace(alone, corpus=()), settings.stereotypes, settings.reach)

    return [
        of(replace(sources, axis=axis, further=(), read=sources.once(axis.name, dict)))
        for axis in sources.axes
    ]
