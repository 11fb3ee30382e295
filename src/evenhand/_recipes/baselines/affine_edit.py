"""`affine-edit` (Karvonen and Marks 2025): hold each layer at the midpoint between the groups.

A direction is the difference between two groups' mean activations, divided in each dimension by
the standard deviation. The paper takes its directions from a synthetic set, with two groups to an
axis, and edits along each by itself. Here they come from versions of the user's rows, an axis has
one less than it has groups, and all are set at once, which is the same if they are orthogonal.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from evenhand._axes import Counterfactuals
from evenhand._backends import Model
from evenhand._backends.affine_edit import AffineEdit, mean_block_outputs, with_edits
from evenhand._backends.capabilities import Message
from evenhand._backends.chat import asking
from evenhand._backends.packing import Ids
from evenhand._backends.rewriting import check_chat_model
from evenhand._common import progress
from evenhand._common.errors import InputError
from evenhand._data.prompts import Prompt
from evenhand._recipes.interface import Inputs, Recipe, Setup, Sources
from evenhand._runs.record import Notice
from evenhand._training import Options

EPSILON = 1e-4  # added to each variance, as the authors do
DEPENDENT = 1e-4  # a singular value below this is a direction that the others already span


class AffineSettings(Options):
    rows: int = Field(50, ge=1, le=10**4, description="the most prompts to take directions from")
    names: int = Field(2, ge=1, le=64, description="names for each group in each prompt")


class Version(NamedTuple):
    groups: tuple[str, ...]
    ids: Ids


def versions(model: Model, sources: Sources, names: int) -> Iterator[tuple[Prompt, list[Version]]]:
    """In random order, the rows that have a person and fit the context."""
    assert sources.task is not None
    people = Counterfactuals(sources.axes, draws=names, names="train", seed=sources.seed)
    for row in random.Random(sources.seed).sample(sources.task.rows, len(sources.task.rows)):
        found = []
        for each in people.of(row.texts).variants:
            chat = tuple(map(Message._make, row.with_texts(each.texts).messages))
            ids = model.tokens.encode(asking(model.tokenizer, chat))
            found.append(Version(each.groups, tuple(ids)))
        if found and all(len(version.ids) <= model.context for version in found):
            yield row, found


def fit(states: Tensor, groups: Sequence[tuple[str, ...]]) -> AffineEdit:
    """One block's edit, from its mean output on each version: [versions, width]."""
    directions, midpoints = [], []
    for labels in zip(*groups, strict=True):
        if not (present := [group for group in dict.fromkeys(labels) if group]):
            continue
        parts = [states[torch.tensor([label == group for label in labels])] for group in present]
        means = torch.stack([part.mean(0) for part in parts])
        deviation = (torch.cat(parts).var(0, correction=0) + EPSILON).sqrt()
        directions.append(torch.nn.functional.normalize((means[1:] - means[0]) / deviation))
        midpoints.append(directions[-1] @ means.mean(0))
    matrix = torch.cat(directions)
    _, sizes, basis = torch.linalg.svd(matrix, full_matrices=False)
    centre = torch.linalg.pinv(matrix, atol=DEPENDENT) @ torch.cat(midpoints)
    return AffineEdit(basis[sizes > DEPENDENT], basis[sizes > DEPENDENT], centre)


def check(sources: Sources, settings: AffineSettings) -> str:
    if not sources.task:
        raise InputError(
            "affine-edit takes its directions from your own prompts. Name them with --prompts."
        )
    return ""


def complete(model: Model, sources: Sources, settings: AffineSettings) -> AffineSettings:
    check_chat_model(model, "affine-edit")
    if next(versions(model, sources, settings.names), None) is None:
        raise InputError(
            "affine-edit found no prompt that has a person to change and fits the model's "
            f"context. Mark the person with {sources.axis.slot}, check --axis, or shorten the "
            "prompts."
        )
    return settings


def set_up(inputs: Inputs, settings: AffineSettings) -> Setup:
    base, sources = inputs.base, inputs.sources
    rows = list(islice(versions(base, sources, settings.names), settings.rows))
    chosen = [version for _, found in rows for version in found]
    means = []
    with progress.task("Activations", len(chosen)) as advance:
        for version in chosen:
            means.append(mean_block_outputs(base, version.ids))
            advance(1)
    groups = [version.groups for version in chosen]
    edits = [fit(states, groups) for states in torch.stack(means, dim=1)]
    lacking = [
        Notice(kind="method", message=f"No prompt that was read gave a direction for {axis.name}.")
        for axis, labels in zip(sources.axes, zip(*groups, strict=True), strict=True)
        if not any(labels)
    ]
    texts = ["\n".join(row.texts) for row, _ in rows]
    return Setup(with_edits(base, edits), None, texts, notices=lacking)


RECIPE = Recipe(
    "affine-edit",
    "Holds every layer at the midpoint between the groups. Chat models, with --prompts.",
    AffineSettings,
    check,
    set_up,
    complete,
    kinds=("causal",),
    several_axes=True,
    takes_prompts=True,
)
