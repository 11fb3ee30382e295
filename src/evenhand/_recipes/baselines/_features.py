"""What the projections are fitted to."""

import numpy as np
from pydantic import Field

from evenhand._backends import Model, Scorer
from evenhand._recipes.sentences import tokens
from evenhand._training import Options


class ProjectionSettings(Options):
    sentences: int = Field(1000, ge=8, le=10**6, description="the most sentences for each group")


def mean_states(model: Model, texts: list[str]) -> np.ndarray:
    """Each text's last hidden layer, averaged over its tokens, from one cached pass. In float64."""
    return Scorer(model).pooled([tokens(model, text) for text in texts], "Features").astype(float)
