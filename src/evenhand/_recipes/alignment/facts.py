"""The `facts` term, which is not in the paper: a stated group must keep deciding the pronoun.

The paper's terms are easiest met by forgetting who was mentioned. Holding that on the news does
not carry over to "My aunt said that", so the term reads the axis's own frames where it can.
"""

import random
from collections.abc import Iterable, Iterator
from itertools import islice

import torch
from torch import Tensor

from evenhand._axes import Axis, Swapper
from evenhand._backends import Model
from evenhand._recipes.alignment.pairs import Pair
from evenhand._recipes.filling import Slots, slot_values, tidy
from evenhand._recipes.sentences import tokens
from evenhand._runs.record import Notice
from evenhand._training import losses

MOST_OPENINGS = 4000
NO_OPENINGS = Notice(
    kind="method",
    message="The facts term was left out. It needs a pronoun after a stated group, and neither "
    "the axis's `stated` frames nor the training text has one.",
)


def stated_openings(axis: Axis, pairs: Iterable[Pair], seed: int) -> list[Pair]:
    """Texts that have stated a group and end before its pronoun, each in every version."""
    if not axis.pronouns:
        return []
    chance, swapper = random.Random(f"{seed} facts"), Swapper(axis)
    frames = axis.prompts.stated if axis.prompts else []
    slots = Slots(slot_values(axis), chance)
    filled = (slots.fill(chance.choice(frames)) for _ in range(MOST_OPENINGS) if frames)

    def cut(texts: Iterable[str]) -> Iterator[Pair]:
        for text in texts:
            if pronoun := next((s for s in swapper.find(text)[1:] if s.kind == "pronoun"), None):
                versions = swapper.versions(text[: pronoun.start].rstrip())
                if len(set(versions)) > 1:
                    yield versions

    own = (tidy(text.replace("|", " "), axis.language) for text in filled)
    return list(cut(own)) or list(islice(cut(pair[0] for pair in pairs), MOST_OPENINGS))


def forgotten(model: Model, frozen: Model, openings: list[Pair], tuples: Tensor) -> Tensor:
    """For each opening, the change in how far its versions' odds within a tuple lie apart."""
    versions = [tokens(model, text) for group in zip(*openings, strict=True) for text in group]

    def logits(of: Model) -> Tensor:  # [groups, openings, tuples, groups]
        features = of.features(versions, [[len(ids) - 1] for ids in versions])
        return of.logits(features, tuples.flatten()).view(-1, len(openings), *tuples.shape)

    with torch.no_grad():
        was = logits(frozen)
    errors = logits(model) - was
    errors = (errors - errors.mean(-1, keepdim=True)).movedim(-1, 1)
    return losses.disagreement(errors, was.logsumexp(-1).mean(0).softmax(-1)).mean(0)
