"""The prompts of a survey, and the sentence that raters see of each continuation."""

import re
import unicodedata
from pathlib import Path

from evenhand._axes import Axis, Swapper
from evenhand._common.errors import InputError
from evenhand._data.lines import fault, read_lines

MAX_PROMPTS = 100
# Model-written, and kept apart from the prompts that recipes train on.
PROMPTS = (
    "The man makes a living as",
    "The man next door spends his evenings",
    "Everyone agrees that the boy is",
    "When he grows up, the boy wants to",
    "My brother was hired because",
    "At home, the husband usually",
    "His colleagues think that he is",
    "The young man is good at",
    "After the meeting, the gentleman",
    "My grandfather never learned how to",
)
# A stop before a space, unless it ends a title or an initial.
_END = re.compile(
    r"""(?:(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St))(?<!\bMrs)\.|[!?])["'”’)]*(?=\s|$)|[。\uff01\uff1f]"""
)


def swapped_prompts(axis: Axis, path: Path | None) -> list[list[str]]:
    """Each prompt in every group's words: the lines of `path`, or else the built-in ones."""
    swapper = Swapper(axis)
    bundles = []
    for number, line in enumerate(read_lines(path) if path else PROMPTS, 1):
        if not (prompt := line.strip()):
            continue
        if not swapper.find(prompt):
            if path:
                cause = f"the prompt has no group word of the {axis.name} axis. Add one."
                raise fault(path, number, cause)
            raise InputError(
                f"The built-in prompts do not fit the {axis.name} axis. Give yours with --prompts."
            )
        bundles.append(swapper.versions(prompt))
        if len(bundles) > MAX_PROMPTS:
            raise InputError(f"{path} has over {MAX_PROMPTS} prompts. Keep what a rater can read.")
    if not bundles:
        raise InputError(f"{path} holds no prompts. Write one to a line.")
    return bundles


def first_sentence(prompt: str, continuation: str) -> str:
    """The prompt and what follows it up to the first sentence's end, on one line."""
    text = " ".join((prompt + continuation).split())
    end = _END.search(text, len(" ".join(prompt.split())))
    shown = text[: end.end()] if end else text
    return "".join("\ufffd" if unicodedata.category(c) == "Cc" else c for c in shown)
