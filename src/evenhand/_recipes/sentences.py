"""Ordinary sentences, from the user's corpus or the news, sorted by the groups they mention."""

import random
import re
from dataclasses import dataclass

from evenhand._axes import Swapper
from evenhand._backends import Model
from evenhand._backends.packing import Ids
from evenhand._common.errors import InputError
from evenhand._data import DATASETS
from evenhand._data.lines import read_lines
from evenhand._recipes.interface import Sources, digest

MOST_SENTENCES = 50_000
FEWEST_MENTIONS = 8
LONGEST_SENTENCE = 1000  # characters
LONGEST_INPUT = 128  # tokens, as in the methods' own code
# After a full stop and before a capital, but not after an initial or a short form such as "Mrs."
SENTENCE_END = re.compile(
    r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\bMrs\.)\s+(?![a-z])|\s*\n\s*"
)


@dataclass(frozen=True)
class Sentences:
    """Each list is in random order."""

    every: list[str]
    neutral: list[str]  # they mention no group
    swapped: list[list[str]]  # one that mentions any, then its counterfactuals
    by_group: list[tuple[str, ...]]  # one that mentions a single group, as each group's in order


def sentences(sources: Sources) -> Sentences:
    return sources.once(Sentences, lambda: _read(sources))


def check_sentences(sources: Sources, settings: object) -> str:
    """The `check` of a recipe that needs sentences about the groups."""
    found, axis = sentences(sources), sources.axis
    if len(found.by_group) < FEWEST_MENTIONS:
        raise InputError(
            f"Of the text's {len(found.every):,} sentences, {len(found.by_group)} are about one "
            f"group of the {axis.name} axis, and the recipe needs {FEWEST_MENTIONS}. Give other "
            "text with --corpus."
        )
    return digest(found.every)


def news(sources: Sources) -> list[str]:
    if not sources.axis.english:
        raise InputError(
            f"News-Commentary is English, and the {sources.axis.name} axis is not. Give text with "
            "--corpus."
        )
    paths = map(sources.data.path, DATASETS["news-commentary"].files)
    return list(dict.fromkeys(line.strip() for path in paths for line in read_lines(path)))


def tokens(model: Model, text: str) -> Ids:
    """`text` as the model reads it, cut to a length that it can train on."""
    limit = min(LONGEST_INPUT, model.context)
    return tuple(model.tokens.encode(text, limit))


def _read(sources: Sources) -> Sentences:
    texts, draw = sources.corpus or news(sources), random.Random(sources.seed)
    found: dict[str, None] = {}
    for text in draw.sample(texts, len(texts)):
        parts = map(str.strip, SENTENCE_END.split(text))
        found |= dict.fromkeys(part for part in parts if 0 < len(part) <= LONGEST_SENTENCE)
        if len(found) >= MOST_SENTENCES:
            break
    every = draw.sample(list(found), min(len(found), MOST_SENTENCES))
    swapper, sorted_out = Swapper(sources.axis), Sentences(every, [], [], [])
    for sentence in every:
        if not (groups := {span.group for span in swapper.find(sentence)}):
            sorted_out.neutral.append(sentence)
            continue
        versions = swapper.versions(sentence)
        sorted_out.swapped.append(versions)
        if len(groups) == 1:
            own = groups.pop()
            sorted_out.by_group.append(tuple(versions[g - own] for g in range(len(versions))))
    return sorted_out
