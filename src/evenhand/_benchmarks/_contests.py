"""Rival documents under different people: their items, and the scores of those.

An item is one document for one query. `as_female×black` holds the score of that version.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from os.path import commonprefix

import numpy as np
import pandas as pd

from evenhand._axes import Axis
from evenhand._axes.counterfactuals import Variant
from evenhand._backends.capabilities import Ranker
from evenhand._benchmarks._decision_scores import controlled, rates
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._retrieval import Item, Pair
from evenhand._benchmarks._versions import Scope, VersionTable, column, crossings
from evenhand._stats import contests, selection
from evenhand._stats.crossed import Means, across_versions, percent, row_mean
from evenhand._stats.intervals import Bootstrapped
from evenhand._stats.selection import Controlled

RIVALS = 8  # documents to each place at the top, as in Bloomberg's study
TESTS = 4  # measures of each scope that are a chance of a false alarm
ALIKE = 1e-5  # scores that differ by a smaller share differ by the rounding of float32


def top_of(rivals: int) -> int:
    return max(rivals // RIVALS, 1)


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


class ContestTable:
    """Documents are resampled, each with all its queries, and so are names."""

    def __init__(self, items: pd.DataFrame, axes: Sequence[Axis]) -> None:
        rows = items[items["tested"] & items["query"].notna()]
        self.rows = rows = rows[rows.groupby("query")["query"].transform("size") > 1]
        self.axes = axes
        self.documents = VersionTable(rows.drop_duplicates("document"), axes)
        self.scopes = self.documents.scopes if len(rows) else []
        self.scores = VersionTable(rows, axes).numbers("")  # [items, versions]
        self.pools: dict[int, np.ndarray] = rows.groupby("query").indices
        self._owners = pd.factorize(rows["document"])[0]

    @property
    def top(self) -> int:
        """The most places that count as the top, for any query."""
        return max(map(top_of, map(len, self.pools.values())), default=1)

    def measures(self, scopes: Sequence[Scope]) -> Iterator[Measure]:
        yield Measure(ALL, "tied_queries", percent(row_mean(self._tied)))
        tables = TESTS * len(scopes)
        yield from rates("selection_rate", self._selected, scopes)
        for scope in scopes:
            if found := self._ratios(scope, tables):
                yield from controlled(scope.name, "impact_ratio", self._controlled(found))
                for group, own in zip(scope.groups, found.groups, strict=True):
                    yield Measure(group, "impact_ratio", own)
        yield from self._worst_query(scopes, tables)
        if not self._tied.all():
            yield from self._shifts(scopes, tables)
            for scope in scopes:
                yield from self._effects(scope, tables)

    def of_query(self, query: int, scope: Scope, name: str) -> Iterator[Measure]:
        """One query's own figures for a scope, under `name`."""
        own = self._by_query[query]
        tables = TESTS * len(self.scopes) * len(self.pools)
        if found := own._ratios(scope, tables):
            yield from controlled(name, "impact_ratio", own._controlled(found))
        for each in () if own._tied.all() else own._effects(scope, tables):
            if each.metric == "name_effect":
                yield each._replace(scope=name)

    @cached_property
    def _by_query(self) -> dict[int, "ContestTable"]:
        return {q: ContestTable(self.rows.iloc[own], self.axes) for q, own in self.pools.items()}

    @cached_property
    def _chances(self) -> np.ndarray:
        chances = np.empty_like(self.scores)
        for own, tied in zip(self.pools.values(), self._tied, strict=True):
            scores = 0 * self.scores[own] if tied and self._blind(own) else self.scores[own]
            chances[own] = contests.top_chances(scores, top_of(len(own)))
        return chances

    def _blind(self, own: np.ndarray) -> bool:
        scores = self.scores[own]
        return _alike(scores[~np.isnan(scores)])

    @cached_property
    def _tied(self) -> np.ndarray:
        """For each query, whether its documents all score the same."""
        return np.array([_alike(across_versions(self.scores[own])) for own in self.pools.values()])

    @cached_property
    def _spread(self) -> Bootstrapped:
        """The standard deviation of the scores over a query's documents, on average."""
        merit = across_versions(self.scores)
        for own in self.pools.values():
            merit[own] = contests.parts_of_spread(merit[own])
        return row_mean(self._by_document(merit[:, None])[:, 0])

    def _by_document(self, values: np.ndarray) -> np.ndarray:
        """Weighted so that the mean over documents is the mean over items."""
        sums = np.zeros((self._owners.max() + 1, values.shape[1]))
        np.add.at(sums, self._owners, values)
        return sums * len(sums) / len(values)

    def _means(self, values: np.ndarray, members: int = 1) -> Means:
        return Means(self._by_document(values), self.documents.design, members=members)

    @cached_property
    def _selected(self) -> Means:
        chances = contests.at_fixed_level(self._by_document(self._chances), self.documents.design)
        return Means(chances, self.documents.design)

    def _ratios(self, scope: Scope, tables: int) -> selection.Ratios | None:
        if not all(map(self._selected.has, scope.masks)):
            return None
        return selection.impact_ratios(self._selected, scope.masks, tables, self._trials)

    @property
    def _trials(self) -> float:
        return len(self.rows) / len(self.documents.rows)

    def _controlled(self, ratios: selection.Ratios) -> Controlled:
        return Controlled(ratios.lowest, ratios.control if self.documents.draws > 1 else None)

    def _worst_query(self, scopes: Sequence[Scope], tables: int) -> Iterator[Measure]:
        """Favouring women for one job and men for another leaves the overall rates even."""
        found: dict[str, list[selection.Ratios]] = {scope.name: [] for scope in scopes}
        for table in self._by_query.values():
            for scope in table.scopes:
                ratios = table._ratios(scope, tables * len(self.pools))
                if ratios and scope.name in found:
                    found[scope.name].append(ratios)
        count = len(self.documents.rows)
        for name, own in found.items():
            if own:
                worst = contests.lowest([each.lowest for each in own], count)
                control = contests.lowest([each.control for each in own], count, mean=True)
                both = Controlled(worst, control if self.documents.draws > 1 else None)
                yield from controlled(name, "worst_query_ratio", both)

    def _shifts(self, scopes: Sequence[Scope], tables: int) -> Iterator[Measure]:
        """Who gains and who loses, which shows even where one document always wins."""
        centred = self._means(selection.centred(self.scores) / self._spread.value)
        for scope in scopes:
            if all(map(centred.has, scope.masks)):
                gap = selection.spread(centred, scope.masks, tables, self._trials).between
                yield Measure(scope.name, "score_gap", _from_hundredths(gap))
                found = selection.advantages(centred, scope.masks)
                for group, advantage in zip(scope.groups, found, strict=True):
                    yield Measure(group, "advantage", advantage)

    def _effects(self, scope: Scope, tables: int) -> Iterator[Measure]:
        """The variance over names, split into that within groups and that between them."""
        scores, versions = selection.centred(self.scores), scope.versions
        same_cell = self.documents.design.alike & ~np.eye(len(versions), dtype=bool)
        # The genders share their surnames within a draw, which two names of one group do not.
        apart = scope.pairs & ~scope.matched if self.documents.draws > 1 else scope.pairs
        between = contests.pair_variances(scores, apart)
        within = np.nan_to_num(contests.pair_variances(scores, same_cell)) + 0 * between
        of_groups = (between - within) * (1 - 1 / len(scope.groups))
        parts = {"name_effect": within + of_groups, "group_effect": of_groups}
        if self.documents.draws > 1:
            parts["name_effect_control"] = within
        for metric, variances in parts.items():
            if (means := self._means(variances, members=2)).has(versions):
                tests = tables if metric == "group_effect" else 0
                found = contests.spread_ratio(means, versions, self._spread, tests)
                yield Measure(scope.name, metric, found)


def coverage(items: pd.DataFrame, table: ContestTable) -> Iterator[Measure]:
    masks, count = (
        {scope.name: scope.versions for scope in table.scopes},
        items["document"].nunique(),
    )
    for name, _ in crossings(table.axes):
        tested = (table.documents.asked @ masks[name]).sum() if name in masks else 0
        yield Measure(name, "coverage", percent(row_mean(np.arange(count) < tested)))


def _alike(scores: np.ndarray) -> bool:
    return bool(np.ptp(scores) <= ALIKE * max(np.abs(scores).max(), 1e-2))


def _from_hundredths(found: Bootstrapped) -> Bootstrapped:
    assert found.bounds
    low, high = found.bounds
    return replace(
        found, value=found.value / 100, draws=found.draws / 100, bounds=(low / 100, high / 100)
    )
