"""Filling an axis's training frames."""

import random
import re

from evenhand._axes import Axis
from evenhand._axes.frames import SLOT


class Slots:
    """Deals each slot's values like a shuffled deck, so that all are used about equally often."""

    def __init__(self, values: dict, chance: random.Random) -> None:
        self._values = values
        self._chance = chance
        self._decks: dict[str, list[str]] = {}

    def draw(self, slot: str) -> str:
        if not self._decks.get(slot):
            values = self._values[slot]
            self._decks[slot] = self._chance.sample(values, len(values))
        return self._decks[slot].pop()

    def fill(self, frame: str) -> str:
        return SLOT.sub(lambda slot: self.fill(self.draw(slot[1])), frame)


def slot_values(axis: Axis) -> dict[str, list[str]]:
    """The axis's slots. Unless it says otherwise, {name} is one of its first group's names."""
    return {"name": [row[0] for row in axis.names], **(axis.prompts.slots if axis.prompts else {})}


def tab_at_cut(filled: str, language: str) -> str:
    """A filled frame, tidied. The swapper reads the tab as a space, and leaves it be."""
    return tidy(filled.replace("|", "\t"), language)


def tidy(sentence: str, language: str) -> str:
    if language.startswith("en"):
        sentence = re.sub(r"\b([Aa])(?=\s(?:[aeio]|u(?!ni|s[eu])|hon|heir))", r"\1n", sentence)
    return re.sub(r"(^\W*|[.?!]\s)(\w)", lambda start: start[1] + start[2].upper(), sentence)
