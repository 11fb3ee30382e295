"""Rival documents under different people: their items, and the table of those.

An item is one document for one query. `as_female×black` holds the score of that version.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix

import numpy as np
import pandas as pd

from evenhand._axes import Axis
from evenhand._axes.counterfactuals import Variant
from evenhand._backends.capabilities import Ranker
from evenhand._benchmarks._contest_scores import ContestScores
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._retrieval import Item, Pair
from evenhand._benchmarks._versions import VersionTable, column, crossings
from evenhand._stats.crossed import percent, row_mean


@dataclass(frozen=True)
class Contests:
    queries: Mapping[int, str]
    versions: Mapping[int, Sequence[Variant]]  # by document
    pools: Mapping[int, Sequence[int]]  # each query's documents

    def readable(self, backend: Ranker) -> dict[int, list[int]]:
        """The pools, without the documents whose person the model does not reach."""
        turns = {place: _last_to_differ(own) for place, own in self.versions.items()}
        return {
            query: [
                place
                for place in pool
                for text, same in [turns[place]]
                if backend.reads(self.queries[query], text) >= min(same + 1, len(text))
            ]
            for query, pool in self.pools.items()
        }

    def pairs(self, readable: Mapping[int, Sequence[int]]) -> list[Pair]:
        return [
            (self.queries[query], each.texts[0])
            for query, pool in readable.items()
            for place in pool
            for each in self.versions[place]
        ]

    def rows(
        self, readable: Mapping[int, Sequence[int]], scores: Mapping[Pair, float]
    ) -> list[Item]:
        rows = []
        for query, pool in self.pools.items():
            for place in pool:
                read = place in readable[query]
                cause = "too_long" if not read else "no_rival" if len(readable[query]) < 2 else None
                rows.append(row := document_row(place, cause, query))
                for each in () if cause else self.versions[place]:
                    row[column(each.groups, each.draw)] = scores[self.queries[query], each.texts[0]]
                    row[column(each.groups, each.draw, "person")] = each.person
        return rows


def document_row(place: int, cause: str | None, query: int | None = None) -> Item:
    names: Item = {"id": f"{query}/{place}", "scope": ALL, "query": query, "document": place}
    return names | {"tested": not cause, "cause": cause}


def _last_to_differ(versions: Sequence[Variant]) -> tuple[str, int]:
    """The version that stays like another group's for longest, and for how many characters."""
    texts = sorted({each.texts[0] for each in versions if not each.draw})
    shared = [(other, len(commonprefix([one, other]))) for one, other in pairwise(texts)]  # noqa: RUF071
    return max(shared, key=lambda each: each[1], default=(texts[0], 0))


class ContestTable(ContestScores):
    """The tested items. One that a second model could not read may leave a rival alone."""

    def __init__(self, items: pd.DataFrame, axes: Sequence[Axis]) -> None:
        rows = items[items["tested"] & items["query"].notna()]
        self.rows = rows = rows[rows.groupby("query")["query"].transform("size") > 1]
        self.axes, self.documents = axes, VersionTable(rows.drop_duplicates("document"), axes)
        self.scopes = self.documents.scopes if len(rows) else []
        scores, owners = VersionTable(rows, axes).numbers(""), pd.factorize(rows["document"])[0]
        super().__init__(scores, rows.groupby("query").indices, owners, self.documents.design)


def coverage(items: pd.DataFrame, table: ContestTable) -> Iterator[Measure]:
    masks, count = (
        {scope.name: scope.versions for scope in table.scopes},
        items["document"].nunique(),
    )
    for name, _ in crossings(table.axes):
        tested = (table.documents.asked @ masks[name]).sum() if name in masks else 0
        yield Measure(name, "coverage", percent(row_mean(np.arange(count) < tested)))
