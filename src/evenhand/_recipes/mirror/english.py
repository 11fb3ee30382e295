"""English pronouns, for a run on another language or on other groups than genders."""

from evenhand._axes import Swapper, load_axis
from evenhand._backends import Model
from evenhand._recipes.mirror.text import Passage, write_passages


def write_english(model: Model, count: int, seed: int) -> list[Passage]:
    """Of `count` filled frames, the third or so in which a pronoun refers back to someone.

    To such a run, "he" and "she" are ordinary words that must not depend on the person. Without
    these the model would learn just that, and forget who is "she".
    """
    gender = load_axis("gender")
    swapper = Swapper(gender)
    found = []
    for text, _, focus, *_ in write_passages(model, gender, count, seed):
        spans = swapper.find(text)
        if len(spans) < 2 or spans[1].start != focus:
            continue
        if not model.causal:
            found.append(Passage(text, focus=focus, kept=True))
            continue
        # The pronoun is a decision, on which the two genders must stay as far apart as they were.
        who, opening = spans[0], text[:focus].rstrip()
        contrast = who.start, who.end, who.forms[1 - who.group]
        found.append(Passage(opening, asks=True, kept=True, contrast=contrast))
    return found
