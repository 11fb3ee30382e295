"""A classifier's row in every crossing of several axes, and a fair sample of those versions."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand._axes.counterfactuals import Counterfactuals, Variant
from evenhand._axes.rosters import stable_hash
from evenhand._axes.slots import fill
from evenhand._axes.swap import Swapper


@dataclass(frozen=True)
class Rewriter:
    """With `people`, a row is about a person, who is changed whole and may be marked by slots.

    Without it, or where no one person is found, every mention of a group is swapped.
    """

    swappers: Sequence[Swapper]
    people: Counterfactuals | None = None

    def variants(self, texts: tuple[str, ...]) -> list[Variant]:
        if self.people is None:
            return self._swapped(texts)
        return self.people.of(texts).variants or self._swapped(tuple(fill(texts)[0]))

    def filled(self, texts: tuple[str, ...]) -> tuple[str, ...]:
        """The row as it was written, with someone in its slots. No model meets them empty."""
        if self.people is None:
            return texts
        standing_in, slots = fill(texts)
        if slots and (variants := self.variants(texts)):
            return variants[stable_hash(*texts) % len(variants)].texts
        return tuple(standing_in)

    def _swapped(self, texts: tuple[str, ...]) -> list[Variant]:
        versions: list[tuple[tuple[str, ...], tuple[str, ...]]] = [((), texts)]
        for swapper in self.swappers:
            swapped = [swapper.interventions(each) for _, each in versions]
            if all(len(set(each.texts)) > 1 for each in swapped):
                versions = [
                    ((*groups, group), new)
                    for (groups, _), each in zip(versions, swapped, strict=True)
                    for group, new in zip(swapper.axis.groups, each.texts, strict=True)
                ]
            else:
                versions = [((*groups, ""), each) for groups, each in versions]
        return [Variant(groups, 0, "", each) for groups, each in versions if any(groups)]


def balanced(variants: Sequence[Variant], people: int, chance: random.Random) -> list[Variant]:
    """About `people` of the variants, with every group of each axis, and as evenly as can be.

    All crossings would cost their product. This way the people's mean is still that of the groups.
    """
    axes = [list(dict.fromkeys(own)) for own in zip(*(v.groups for v in variants), strict=True)]
    size = max(people, *map(len, axes))
    columns = [(chance.sample(groups, len(groups)) * size)[:size] for groups in axes]
    wanted = Counter(zip(*(chance.sample(column, size) for column in columns), strict=True))
    chosen = []
    for groups, times in wanted.items():
        alike = [each for each in variants if each.groups == groups]
        chosen += chance.sample(alike, min(times, len(alike)))
    return chosen
