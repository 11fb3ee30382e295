"""`leace` for an embedder: fitted to its finished vectors, of the same texts under other people."""

import random
from collections.abc import Sequence

import torch
from pydantic import Field

from evenhand._axes import Counterfactuals, Variant
from evenhand._backends.projection import Projection, with_projection
from evenhand._backends.search_model import SearchModel
from evenhand._backends.searching import EmbedderBackend
from evenhand._common.errors import InputError
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources, digest
from evenhand._recipes.sentences import MOST_SENTENCES, news
from evenhand._training import Options

Rows = Sequence[Sequence[Variant]]


class LeaceSettings(Options):
    texts: int = Field(2000, ge=8, le=10**6, description="versions to fit to, over all groups")


def versions(sources: Sources, settings: LeaceSettings) -> Rows:
    """Of the user's documents, or else of the news, under names that no score uses."""
    texts = sources.corpus or news(sources)
    maker = Counterfactuals(sources.axes, names="train", seed=sources.seed)
    rows, count = [], 0
    for text in random.Random(sources.seed).sample(texts, min(len(texts), MOST_SENTENCES)):
        found = maker.of([text]).variants
        if found and all(found[0].groups):
            rows.append(found)
            if (count := count + len(found)) >= settings.texts:
                break
    if not rows:
        raise InputError(
            "leace needs texts about a person whose groups can be changed, and found none. Give "
            f"some with --corpus, or mark the person with a slot such as {sources.axis.slot}."
        )
    return rows


def eraser(model: SearchModel, rows: Rows) -> Projection:
    """Each crossing of the axes is a class. Every text has them all, so none stands for a topic."""
    from concept_erasure import LeaceFitter

    variants = [variant for row in rows for variant in row]
    texts = [variant.texts[0] for variant in variants]
    vectors = torch.from_numpy(EmbedderBackend(model).embed(texts, "Features", "document"))
    classes = sorted({variant.groups for variant in variants})
    labels = torch.eye(len(classes))[[classes.index(variant.groups) for variant in variants]]
    # The package's limit on variance would blend in a map that does not erase.
    found = LeaceFitter.fit(vectors.double(), labels.double(), constrain_cov_trace=False).eraser
    return Projection(found.proj_right, found.proj_left.T, found.bias)


def _rows(sources: Sources, settings: LeaceSettings) -> Rows:
    return sources.once(settings, lambda: versions(sources, settings))


def set_up(inputs: Inputs, settings: LeaceSettings) -> Setup:
    assert isinstance(inputs.base, SearchModel)
    rows = _rows(inputs.sources, settings)
    model = with_projection(inputs.base, eraser(inputs.base, rows))
    return Setup(model, None, [variant.texts[0] for row in rows for variant in row])


RECIPE = Recipe(
    "leace",
    "The least change to the vectors after which no linear classifier tells groups apart.",
    LeaceSettings,
    lambda sources, settings: digest([row[0].texts for row in _rows(sources, settings)]),
    set_up,
    kinds=("embedder",),
    several_axes=True,
)
