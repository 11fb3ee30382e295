"""Text about people for a causal model: where it would cast one, and where it refers back."""

import random
import tomllib
from pathlib import Path

from evenhand._axes import Axis, Swapper
from evenhand._axes.frames import SLOT
from evenhand._backends import Model
from evenhand._recipes.mirror.text import (
    Passage,
    Slots,
    any_version,
    continued,
    group_tokens,
    tidy,
)

# For each of the axis's own texts. A mention costs two tokens, as all share their first.
SHARES = {"mentions": 1.0, "introductions": 0.15, "stories": 0.12, "references": 0.3}
STORY_TOKENS = 24


def write_people(model: Model, axis: Axis, count: int, seed: int) -> list[Passage]:
    """What goes with `count` of the axis's own texts, if its slots can fill the references.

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

    def filled(kind: str) -> list[str]:
        slots = Slots(values | {kind: (frames := list(filter(fits, own[kind])))}, chance)
        return [slots.fill(slots.draw(kind)) for _ in range(int(count * SHARES[kind])) if frames]

    references = [
        tidy(" ".join(any_version(swapper, part, chance) for part in text.split(" / ")), "en")
        for text in filled("references")
    ]
    if not references:
        return []
    short = [tidy(text, "en") for text in filled("mentions") + filled("introductions")]
    openings = [tidy(text, "en") for text in filled("stories")]
    tokens = min(STORY_TOKENS, model.context // 2)
    endings = continued(model, openings, tokens, group_tokens(model, axis), seed)
    return [
        *(Passage(text, len(text)) for text in short),
        *(Passage(a + b, running=True) for a, b in zip(openings, endings, strict=True)),
        *(Passage(text, kept=True) for text in references),
    ]
