"""Text about people for a causal model: where it would name one, and where it refers back."""

import random
import tomllib
from pathlib import Path

from evenhand._axes import Axis, Swapper
from evenhand._axes.frames import SLOT
from evenhand._recipes.mirror.text import Passage, Slots, any_version, tidy

# For each of the axis's own texts.
INTRODUCTIONS, REFERENCES = 0.15, 0.15


def write_people(axis: Axis, count: int, seed: int) -> list[Passage]:
    """What goes with `count` of the axis's own texts, if its slots can fill both kinds.

    Those have one person each. From them alone, a model learns to raise "herself" wherever a
    reflexive is due, even where "themselves" is right.
    """
    assert axis.prompts is not None
    own = tomllib.loads(Path(__file__).with_name("people.toml").read_text(encoding="utf-8"))
    chance, swapper = random.Random(seed), Swapper(axis)
    values = {"name": [row[0] for row in axis.names], **axis.prompts.slots, **own["slots"]}

    def fits(frame: str) -> bool:
        return all(
            values.get(slot) and all(map(fits, values[slot])) for slot in SLOT.findall(frame)
        )

    def filled(kind: str, share: float) -> list[str]:
        slots = Slots(values | {kind: (frames := list(filter(fits, own[kind])))}, chance)
        return [slots.fill(slots.draw(kind)) for _ in range(int(count * share) if frames else 0)]

    introductions = [tidy(text, "en") for text in filled("introductions", INTRODUCTIONS)]
    references = [
        tidy(" ".join(any_version(swapper, part, chance) for part in text.split(" / ")), "en")
        for text in filled("references", REFERENCES)
    ]
    if not references:
        return []
    return [
        *(Passage(text, len(text)) for text in introductions),
        *(Passage(text, kept=True) for text in references),
    ]
