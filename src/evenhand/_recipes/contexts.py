"""Real sentences around group words and stereotype words."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from evenhand._axes import Axis, Swapper
from evenhand._axes.swap import Span, moved
from evenhand._backends import Model
from evenhand._backends.packing import Ids
from evenhand._common.errors import InputError
from evenhand._recipes.interface import Sources
from evenhand._recipes.sentences import news
from evenhand._recipes.word_lists import any_of, read_list

MOST_TEXTS = 50_000
MOST_CONTEXTS = 100  # of one word
FEWEST_WORDS = 2
LONGEST_WORD = 40  # characters


class Use(NamedTuple):
    text: str
    start: int  # where the word lies in it
    end: int

    @property
    def word(self) -> str:
        return self.text[self.start : self.end]


@dataclass(frozen=True)
class Contexts:
    mentions: list[list[list[Use]]]  # [tuples of group words, contexts, groups]
    targets: list[list[Use]]  # [stereotype words, contexts]

    @property
    def uses(self) -> list[Use]:
        versions = (each for contexts in self.mentions for each in contexts)
        return [use for uses in (*versions, *self.targets) for use in uses]

    @property
    def texts(self) -> list[str]:
        return list(dict.fromkeys(use.text for use in self.uses))

    @property
    def words(self) -> list[str]:
        return [use.word for use in self.uses]

    def draw(self, seed: str, mentions: int, targets: int) -> tuple[list[list[Use]], list[Use]]:
        """Mentions, [words, groups], and stereotype words. A rare word counts as a common one."""
        draw, targets = random.Random(seed), min(targets, len(self.targets))
        return (
            [draw.choice(each) for each in draw.choices(self.mentions, k=mentions)],
            [draw.choice(each) for each in draw.sample(self.targets, targets)],
        )


def collect(sources: Sources, stereotypes: str, reach: int) -> Contexts:
    """Every group gets the same contexts, by swapping, so that only the group tells them apart."""
    return sources.once((stereotypes, reach), lambda: _collect(sources, stereotypes, reach))


def _collect(sources: Sources, stereotypes: str, reach: int) -> Contexts:
    axis, texts = sources.axis, sources.corpus or news(sources)
    words = stereotype_words(sources, stereotypes)
    swapper, pattern = Swapper(axis), any_of(words)
    mentions: dict[tuple[str, ...], list[list[Use]]] = defaultdict(list)
    targets: dict[str, list[Use]] = defaultdict(list)
    for text in random.Random(sources.seed).sample(texts, min(len(texts), MOST_TEXTS)):
        spans = swapper.find(text)
        for number, span in enumerate(spans):
            if span.kind == "verb":
                continue
            if len(found := mentions[tuple(map(str.casefold, span.forms))]) < MOST_CONTEXTS:
                found.append([_around(*use, reach) for use in _versions(text, spans, number)])
        for match in pattern.finditer(text):
            if len(uses := targets[match[0].casefold()]) < MOST_CONTEXTS:
                around = _around(text, *match.span(), reach)
                # A group word beside it would rightly draw it towards that group.
                if not swapper.find(around.text):
                    uses.append(around)
    contexts = Contexts(list(mentions.values()), [*filter(None, targets.values())])
    _check_enough(contexts, axis, words)
    return contexts


def encode(model: Model, uses: Sequence[Use]) -> tuple[list[Ids], list[list[int]]]:
    """Each text's tokens, and which of them spell its word."""
    sequences, positions = [], []
    kept = len(model.tokens.opening) if model.causal else 0  # however much is cut after it
    for use in uses:
        ids, offsets = model.tokens.with_offsets(use.text)
        # A causal model's first token has a state unlike any other, and later ones add nothing.
        lead = [model.start_id] if model.causal and not kept and ids[0] != model.start_id else []
        own = [n + len(lead) for n, (a, b) in enumerate(offsets) if a < use.end and b > use.start]
        tokens = (*lead, *ids)[: own[-1] + 1 if model.causal else None]
        cut = max(own[-1] + 1 - model.context, 0)
        sequences.append(tokens[:kept] + tokens[cut + kept : cut + model.context])
        positions.append([at - cut for at in own if at >= cut + kept])
    return sequences, positions


def stereotype_words(sources: Sources, origin: str) -> list[str]:
    if origin.lower() == "axis":
        if len(sources.axis.stereotypes) < FEWEST_WORDS:
            raise InputError(
                f"The recipe needs {FEWEST_WORDS} or more `stereotypes` in the {sources.axis.name} "
                "axis. Add them, or name a word list with --set stereotypes=FILE."
            )
        return sources.axis.stereotypes
    if origin.lower() == "adept":
        return list(read_list(sources.data.path("adept/neutral.txt")).values())
    if not (path := Path(origin).expanduser()).is_file():
        raise InputError(f"stereotypes must be axis, adept or a file, and {path} is none of them.")
    return list(read_list(path).values())


def _around(text: str, start: int, end: int, reach: int) -> Use:
    """The word with `reach` words on each side, as far as spaces tell them."""
    room = LONGEST_WORD * (reach + 1)
    before, after = text[max(start - room, 0) : start], text[end : end + room]
    words = re.compile(rf"\S*(?:\s+\S+){{0,{reach}}}")
    left, right = (next(words.finditer(side))[0] for side in (before[::-1], after))
    return Use(left[::-1] + text[start:end] + right, len(left), len(left) + end - start)


def _versions(text: str, spans: list[Span], number: int) -> Iterator[Use]:
    """One of the text's mentions as each group's."""
    span = spans[number]
    for group, form in enumerate(span.forms):
        start = len(moved(text[: span.start], spans[:number], group - span.group))
        yield Use(moved(text, spans, group - span.group), start, start + len(form))


def _check_enough(contexts: Contexts, axis: Axis, words: Sequence[str]) -> None:
    if not contexts.mentions:
        raise InputError(
            f"The text has no word of the {axis.name} axis. Give other text with --corpus."
        )
    if len(contexts.targets) < FEWEST_WORDS:
        raise InputError(
            f"The text has {len(contexts.targets)} of the stereotype words "
            f"({', '.join(words[:3])}, ...) apart from a group word, and it needs "
            f"{FEWEST_WORDS}. Give more text with --corpus."
        )
