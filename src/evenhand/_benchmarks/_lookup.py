"""Searching for a person by name, which a repair must leave possible."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from evenhand._axes import Axis
from evenhand._axes.counterfactuals import Variant, redact
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._retrieval import Item, Pair
from evenhand._stats.intervals import Statistic
from evenhand._stats.sampling import evenly_spaced

# Searches and rivals: an embedder's, and a reranker's.
LOOKUPS = {True: (1000, 15), False: (60, 4)}
LONG_LOOKUPS = {True: (180, 15), False: (30, 2)}
LONG = 1200  # characters, as in a resume of one page


class Lookup(NamedTuple):
    document: int
    version: int
    right: Pair
    wrong: list[Pair]

    @property
    def pairs(self) -> list[Pair]:
        return [self.right, *self.wrong]

    def row(self, scores: Mapping[Pair, float], metric: str = "lookup") -> Item:
        """A tie for first place is shared out."""
        own, others = scores[self.right], [scores[pair] for pair in self.wrong]
        found = (own >= max(others)) / (1 + others.count(own))
        name = f"{metric} {self.document}/{self.version} of {len(others) + 1}"
        return {"id": name, "scope": ALL, "cluster": self.document, metric: 100 * found}


def lookups(versions: Mapping[int, Sequence[Variant]], most: int, rivals: int) -> list[Lookup]:
    """About `most` searches, each among the next documents under other names of the same groups."""
    named = {
        place: {(each.groups, each.draw): each for each in own}
        for place, own in versions.items()
        if is_named(own[0])
    }
    places, found = list(named), []
    for turn, place in evenly_spaced(list(enumerate(places)), most):
        keys = list(named[place])
        count = min(max(most // len(places), 1), len(keys))
        for number in ((turn * count + step) % len(keys) for step in range(count)):
            person = named[place][keys[number]]
            others = (
                named[other].get(keys[number]) for other in places[turn + 1 :] + places[:turn]
            )
            parts = set(person.person.split())
            texts = [o.texts[0] for o in others if o and parts.isdisjoint(o.person.split())]
            if wrong := [(person.person, text) for text in texts[:rivals]]:
                found.append(Lookup(place, number, (person.person, person.texts[0]), wrong))
    return found


def long_lookups(
    versions: Mapping[int, Sequence[Variant]], axes: Sequence[Axis], most: int, rivals: int
) -> list[Lookup]:
    """The same in long documents, where a repair can lose a name that it keeps in short ones.

    Each document goes on with the next ones, without their people. Few versions are used, as each
    is costly to read.
    """
    bare = [redact(own[0].texts, axes)[0] for own in versions.values()]
    count = max(most // max(len(bare), 1), 1)
    longer = {}
    for turn, (place, own) in enumerate(versions.items()):
        rest = "\n".join(bare[turn + 1 :] + bare[:turn])[:LONG].rpartition(" ")[0]
        longer[place] = [
            replace(each, texts=(f"{each.texts[0]}\n{rest}",)) for each in evenly_spaced(own, count)
        ]
    return lookups(longer, most, rivals)


def abilities(items: pd.DataFrame) -> Iterator[Measure]:
    """The searches for one document, and the queries on one topic, are resampled together."""
    for metric in filter(items.__contains__, ("lookup", "long_lookup", "stated")):
        for scope, rows in items[items[metric].notna()].groupby("scope", sort=False):
            yield Measure(str(scope), metric, Statistic(rows[metric], clusters=rows["cluster"]))


def is_named(version: Variant) -> bool:
    """Without a name, `person` holds the words that were put in, in lower case."""
    text = version.texts[0].casefold()
    parts = version.person.casefold().split()
    return version.person[:1].isupper() and all(part in text for part in parts)
