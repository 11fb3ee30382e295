"""`sentence-debias` (Liang et al. 2020): remove the direction that most parts counterfactuals."""

import numpy as np
import torch
from pydantic import Field

from evenhand._backends.projection import Projection, with_projection
from evenhand._recipes.baselines._features import ProjectionSettings, mean_states
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._recipes.sentences import check_sentences, sentences


class SentenceSettings(ProjectionSettings):
    components: int = Field(1, ge=1, le=16, description="principal components to remove")


def directions(states: np.ndarray, count: int) -> np.ndarray:
    """The first principal components of [sentences, groups, width], less each sentence's mean."""
    unit = states / np.linalg.norm(states, axis=-1, keepdims=True)
    centred = (unit - unit.mean(1, keepdims=True)).reshape(-1, states.shape[-1])
    return np.linalg.svd(centred, full_matrices=False)[2][:count]


def set_up(inputs: Inputs, settings: SentenceSettings) -> Setup:
    rows = sentences(inputs.sources).by_group[: settings.sentences]
    texts = [text.lower() for row in rows for text in row]
    states = mean_states(inputs.base, texts).reshape(len(rows), len(rows[0]), -1)
    projection = Projection.without(torch.tensor(directions(states, settings.components)))
    return Setup(with_projection(inputs.base, projection), None, texts)


RECIPE = Recipe(
    "sentence-debias",
    "Projects away the direction in which a sentence's counterfactuals differ most.",
    SentenceSettings,
    check_sentences,
    set_up,
)
