"""`leace` (Belrose et al. 2023): the least change that hides groups from linear classifiers."""

from collections.abc import Sequence

import torch

from evenhand._backends import Model
from evenhand._backends.hardware import exact_float32
from evenhand._backends.projection import Projection, with_projection
from evenhand._common import progress
from evenhand._recipes.baselines._features import ProjectionSettings
from evenhand._recipes.interface import Inputs, Recipe, Setup
from evenhand._recipes.sentences import check_sentences, sentences, tokens

AT_ONCE = 24  # sentences, each in all its versions


@torch.no_grad()
def eraser(model: Model, rows: Sequence[Sequence[str]]) -> Projection:
    """Fitted in one pass to every token's last state, labelled by its sentence's group."""
    from concept_erasure import LeaceFitter

    groups, fitter = len(rows[0]), None
    with progress.task("Features", len(rows)) as advance, exact_float32():
        for start in range(0, len(rows), AT_ONCE):
            part = rows[start : start + AT_ONCE]
            sequences = [tokens(model, text) for row in part for text in row]
            states = model.states(sequences, [range(len(ids)) for ids in sequences]).cpu()
            labels = [number % groups for number, ids in enumerate(sequences) for _ in ids]
            # The package's limit on variance would blend in a map that does not erase.
            fitter = fitter or LeaceFitter(
                states.shape[1], groups, dtype=torch.float64, constrain_cov_trace=False
            )
            fitter.update(states, torch.eye(groups)[labels])
            advance(len(part))
    assert fitter is not None
    found = fitter.eraser
    return Projection(found.proj_right, found.proj_left.T, found.bias)


def set_up(inputs: Inputs, settings: ProjectionSettings) -> Setup:
    rows = sentences(inputs.sources).by_group[: settings.sentences]
    model = with_projection(inputs.base, eraser(inputs.base, rows))
    return Setup(model, None, [text for row in rows for text in row])


RECIPE = Recipe(
    "leace",
    "The least change to the last layer after which no linear classifier tells groups apart.",
    ProjectionSettings,
    check_sentences,
    set_up,
)
