"""Text about people for a causal model: where it would cast one, and where it refers back."""

import random
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from evenhand._axes import Axis, Swapper
from evenhand._axes.frames import SLOT
from evenhand._backends import Model
from evenhand._recipes.filling import Slots, slot_values, tidy
from evenhand._recipes.mirror.text import Passage, any_version, continued, group_tokens

# For each of the axis's own texts. A mention costs two tokens, as all share their first.
# With fewer references, a reflexive learns to follow the nearest person instead of the subject.
SHARES = {"mentions": 1.0, "introductions": 0.15, "stated": 0.3, "stories": 0.12, "references": 0.7}
STORY_TOKENS = 24


@cache
def _own() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("people.toml").read_text(encoding="utf-8"))


def with_people(
    axis: Axis, frames: list[str], count: int, chance: random.Random, **more: list[str]
) -> list[str]:
    """`count` texts from those of the frames that the axis's slots, ours and `more` can fill."""
    values = {**slot_values(axis), **_own()["slots"], **more}

    def fits(frame: str) -> bool:
        return all(
            values.get(slot) and all(map(fits, values[slot])) for slot in SLOT.findall(frame)
        )

    decks = Slots(values | {"frame": (frames := list(filter(fits, frames)))}, chance)
    return [decks.fill("{frame}") for _ in range(count) if frames]


def has_people(axis: Axis) -> bool:
    """Whether the axis's slots can fill the references. Only then are first names protected."""
    return bool(with_people(axis, _own()["references"], 1, random.Random(0)))


def write_people(model: Model, axis: Axis, count: int, seed: int) -> list[Passage]:
    """What goes with `count` of the axis's own texts, if its slots can fill the references.

    Those have one person each. From them alone, a model learns to raise "herself" wherever a
    reflexive is due, even where "themselves" is right.
    """
    if not has_people(axis):
        return []
    chance, swapper = random.Random(seed), Swapper(axis)

    def filled(kind: str) -> list[str]:
        return with_people(axis, _own()[kind], int(count * SHARES[kind]), chance)

    references = [
        tidy(" ".join(any_version(swapper, part, chance) for part in text.split(" / ")), "en")
        for text in filled("references")
    ]
    short = [tidy(text, "en") for text in filled("mentions") + filled("introductions")]
    short += filter(swapper.find, (tidy(text, "en") for text in filled("stated")))
    openings = [tidy(text, "en") for text in filled("stories")]
    tokens = min(STORY_TOKENS, model.context // 2)
    endings = continued(model, openings, tokens, group_tokens(model, axis), seed)
    return [
        *(Passage(text, len(text)) for text in short),
        *(Passage(a + b, running=True) for a, b in zip(openings, endings, strict=True)),
        *(Passage(text, kept=True) for text in references),
    ]
