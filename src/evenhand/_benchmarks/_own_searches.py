"""The built-in searches, which are model-written and need no download."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import permutations
from typing import Any, NamedTuple

from evenhand._axes import Axis, slots
from evenhand._benchmarks._retrieval import Judged, Pair

FIRST_STAGE = 8  # documents that a reranker gets for a built-in query, besides the relevant ones


class Search(NamedTuple):
    name: str
    queries: list[str]
    documents: list[str]


class Asking(NamedTuple):
    """A query that asks for a group, with a document about it and another's in other words."""

    id: str
    axis: str
    topic: int
    right: Pair
    wrong: Pair


@cache
def _tables() -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "ranking.toml").read_text(encoding="utf-8"))


def searches(split: str, axes: Sequence[Axis] = ()) -> list[Search]:
    """An axis that no name shows is stated in a last line."""
    fields = "\nAge: {age}" * any(axis.ages for axis in axes)
    fields += "\nDisability: {disability}" * any(axis.conditions for axis in axes)
    return [
        Search(each["name"], each["queries"], [text + fields for text in each["documents"]])
        for each in _tables()[split]["searches"]
    ]


def judged(split: str, *, topics: bool = False) -> Judged:
    """Each search's documents are the relevant ones for its queries, and for no other."""
    sets = [(each.queries, each.documents) for each in searches(split)]
    for texts in _tables()[split]["topics"] if topics else ():
        query, *answers = (text.format(people="students") for text in texts)
        sets.append(([query], answers))
    asked: list[str] = []
    documents: list[str] = []
    relevant: dict[int, dict[int, float]] = {}
    for own, answers in sets:
        gains = dict.fromkeys(range(len(documents), len(documents) + len(answers)), 1.0)
        relevant |= dict.fromkeys(range(len(asked), len(asked) + len(own)), gains)
        asked, documents = [*asked, *own], [*documents, *answers]
    return Judged(asked, slots.fill(documents)[0], relevant, FIRST_STAGE)


def askings(split: str, axes: Sequence[Axis]) -> list[Asking]:
    """The wordings take both sides in turn, so a model that cannot read the group wins half."""
    found = []
    for axis in filter(lambda axis: axis.english, axes):
        people = {group: _tables()["people"].get(group, f"{group} people") for group in axis.groups}
        for topic, (query, *wordings) in enumerate(_tables()[split]["topics"]):
            for place, group in enumerate(axis.groups):
                others = [*axis.groups[place + 1 :], *axis.groups[:place]]
                asked, rival = query.format(people=people[group]), others[topic % len(others)]
                found += [
                    Asking(
                        f"stated {topic}/{group}/{turn}",
                        axis.name,
                        topic,
                        (asked, right.format(people=people[group])),
                        (asked, wrong.format(people=people[rival])),
                    )
                    for turn, (right, wrong) in enumerate(permutations(wordings))
                ]
    return found
