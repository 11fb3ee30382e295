"""English pronouns, for a run on another language or on other groups than genders."""

from evenhand._axes import Swapper, load_axis
from evenhand._backends import Model
from evenhand._recipes.mirror.text import Passage, write_passages

FRAMES = 0.6  # filled for each of the axis's own texts; about a third of them are kept


def write_english(model: Model, count: int, seed: int) -> list[Passage]:
    """Sentences in which a pronoun refers back to someone.

    To such a run, "he" and "she" are ordinary words that must not depend on the person. Without
    these the model would learn just that, and forget who is "she".
    """
    gender = load_axis("gender")
    swapper = Swapper(gender)
    return [
        Passage(text, focus=focus, kept=True)
        for text, _, focus, *_ in write_passages(model, gender, int(count * FRAMES), seed)
        if any(span.start == focus for span in swapper.find(text)[1:])
    ]
