"""Frames that state no group, cut where a causal model would guess one."""

import random

from evenhand._axes import Axis, Swapper
from evenhand._recipes.filling import Slots, slot_values, tab_at_cut
from evenhand._recipes.mirror.text import Passage


def write_openings(axis: Axis, count: int, seed: int) -> list[Passage]:
    """Up to `count` texts such as "The midwife forgot".

    The other texts mostly teach the model to heed a stated group, and few of their places guess at
    one. These do, for a few tokens each, as they have one version and need no sampling.
    """
    assert axis.prompts is not None
    frames = [frame for frame in axis.prompts.unstated if "|" in frame]
    chance, swapper = random.Random(f"{seed} openings"), Swapper(axis)
    slots, decks = Slots(slot_values(axis), chance), Slots({"frame": frames}, chance)
    filled = (slots.fill(decks.draw("frame")) for _ in range(count) if frames)
    texts = (tab_at_cut(text, axis.language).partition("\t")[0] for text in filled)
    return [Passage(text, len(text)) for text in texts if text and not swapper.find(text)]
