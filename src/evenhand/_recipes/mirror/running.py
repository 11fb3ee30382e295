"""Running text that a causal model writes itself, and is then held to."""

import random

from evenhand._axes import Axis
from evenhand._backends import Model
from evenhand._recipes.filling import Slots, slot_values, tidy
from evenhand._recipes.mirror.text import Passage, continued

TOKENS = 32
TEXTS = 0.13  # for each of the axis's own
NAMED = 0.4  # of those, on an axis with pronouns, begin with a name, for them to refer back to


def write_running(model: Model, axis: Axis, count: int, seed: int) -> list[Passage]:
    """What goes with `count` of the axis's own texts.

    None begins like a frame that states a group. The model would be asked both to keep that
    stereotype and to drop it.
    """
    assert axis.prompts is not None
    chance = random.Random(seed)
    names = [name for row in axis.names for name in row] if axis.pronouns else []
    slots = Slots(slot_values(axis), chance)
    decks = Slots({"neutral": axis.prompts.neutral or [""], "name": names}, chance)
    openings = [
        decks.draw("name")
        if names and chance.random() < NAMED
        else tidy(slots.fill(decks.draw("neutral")).partition("|")[0], axis.language)
        for _ in range(int(count * TEXTS) + 1)
    ]
    endings = continued(model, openings, min(TOKENS, model.context // 2), [], seed)
    return [
        Passage((opening + ending).rstrip(), kept=True, running=True)
        for opening, ending in zip(openings, endings, strict=True)
    ]
