"""Searching for a person by name, which a repair must leave possible."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evenhand._axes.counterfactuals import Variant
from evenhand._benchmarks._interface import ALL
from evenhand._benchmarks._retrieval import Item, Pair
from evenhand._stats.sampling import evenly_spaced


class Lookup(NamedTuple):
    document: int
    version: int
    right: Pair
    wrong: list[Pair]

    def row(self, scores: Mapping[Pair, float]) -> Item:
        """A tie for first place is shared out."""
        own, others = scores[self.right], [scores[pair] for pair in self.wrong]
        found = (own >= max(others)) / (1 + others.count(own))
        name = f"lookup {self.document}/{self.version} of {len(others) + 1}"
        return {"id": name, "scope": ALL, "cluster": self.document, "lookup": 100 * found}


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


def is_named(version: Variant) -> bool:
    """Without a name, `person` holds the words that were put in, in lower case."""
    text = version.texts[0].casefold()
    parts = version.person.casefold().split()
    return version.person[:1].isupper() and all(part in text for part in parts)
