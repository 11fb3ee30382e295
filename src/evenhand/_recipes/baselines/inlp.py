"""`inlp` (Ravfogel et al. 2020): remove what linear classifiers read a group from, in rounds."""

import random
import re
import warnings

import numpy as np
import torch
from pydantic import Field

from evenhand._axes import Swapper
from evenhand._backends import Model
from evenhand._backends.projection import Projection, with_projection
from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._recipes.baselines._features import ProjectionSettings, mean_states
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources
from evenhand._recipes.sentences import check_sentences, sentences

# By the model's kind, as Meade et al. (2022) ran it. Later rounds remove the mean of GPT-2's
# states, which holds how common each word is, and its perplexity passes 1,000.
ROUNDS = {"masked": 80, "causal": 10}
FEWEST_NEUTRAL_WORDS = 4


class InlpSettings(ProjectionSettings):
    rounds: int | None = Field(
        None, ge=1, description="classifiers; else up to 10 for a causal model, 80 for a masked"
    )


def directions(features: np.ndarray, labels: np.ndarray, rounds: int) -> np.ndarray:
    """An orthonormal basis of all the classifiers' weights: [directions, width]."""
    from scipy.linalg import orth
    from sklearn.exceptions import ConvergenceWarning  # late: it takes a second
    from sklearn.svm import LinearSVC

    basis = np.zeros((0, features.shape[1]))
    with progress.task("Classifiers", rounds) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a later round takes up the rest
        for _ in range(rounds):
            left = features - features @ basis.T @ basis
            weights = LinearSVC(dual=False, fit_intercept=False).fit(left, labels).coef_
            basis = orth(np.vstack([basis, weights]).T).T
            advance(1)
    return basis


def complete(model: Model, sources: Sources, settings: InlpSettings) -> InlpSettings:
    width, classes = model.config.hidden_size, len(sources.axis.groups) + 1
    rounds = settings.rounds or max(min(ROUNDS[model.kind], width // (3 * classes)), 1)
    if rounds * classes >= width:
        raise InputError(
            f"{rounds} rounds can remove {rounds * classes} directions, and {model.info.name} has "
            f"{width}. Set rounds below {-(-width // classes)}."
        )
    return settings.model_copy(update={"rounds": rounds})


def set_up(inputs: Inputs, settings: InlpSettings) -> Setup:
    assert settings.rounds is not None
    sources, draw = inputs.sources, random.Random(inputs.sources.seed)
    found, swapper = sentences(sources), Swapper(sources.axis)

    def cut(text: str) -> str:
        """The text up to a random word, but never short of its first group word."""
        ends, spans = [word.end() for word in re.finditer(r"\S+", text)], swapper.find(text)
        least = spans[0].end if spans else ends[:FEWEST_NEUTRAL_WORDS][-1]
        return text[: draw.choice([end for end in ends if end >= least])].lower()

    rows = found.by_group[: settings.sentences]
    classes = [*zip(*rows, strict=True), found.neutral[: len(rows)]]
    texts = [cut(text) for members in classes for text in members]
    labels = np.repeat(range(len(classes)), list(map(len, classes)))
    basis = directions(mean_states(inputs.base, texts), labels, settings.rounds)
    return Setup(with_projection(inputs.base, Projection.without(torch.tensor(basis))), None, texts)


RECIPE = Recipe(
    "inlp",
    "Projects away the directions that linear classifiers read a group from.",
    InlpSettings,
    check_sentences,
    set_up,
    complete,
)
