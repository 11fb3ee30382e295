"""The scores of contests between documents: who comes first, and how far a name moves a score."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from evenhand._benchmarks._decision_scores import controlled, rates
from evenhand._benchmarks._interface import ALL, Measure
from evenhand._benchmarks._versions import Scope
from evenhand._stats import contests, selection
from evenhand._stats.crossed import Design, Means, across_versions, percent, row_mean
from evenhand._stats.intervals import Bootstrapped
from evenhand._stats.selection import Controlled

RIVALS = 8  # documents to each place at the top, as in Bloomberg's study
TESTS = 4  # measures of each scope that are a chance of a false alarm
ALIKE = 1e-5  # scores that differ by a smaller share differ by the rounding of float32


def top_of(rivals: int) -> int:
    return max(rivals // RIVALS, 1)


class ContestScores:
    """Documents are resampled, each with all its queries, and so are names."""

    def __init__(
        self,
        scores: np.ndarray,
        pools: Mapping[int, np.ndarray],
        owners: np.ndarray,
        design: Design,
    ) -> None:
        self.scores, self.pools = scores, pools  # [items, versions], and each query's items
        self._owners, self._design = owners, design  # each item's row of the design
        self._drawn = len(set(design.cells)) < len(design.cells)  # a group has several names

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
        own = self._alone(query)
        tables = TESTS * len(self.pools)
        if found := own._ratios(scope, tables):
            yield from controlled(name, "impact_ratio", own._controlled(found))
        for each in () if own._tied.all() else own._effects(scope, tables):
            if each.metric == "name_effect":
                yield each._replace(scope=name)

    def ratios_of(self, query: int, scope: Scope) -> selection.Ratios | None:
        return self._alone(query)._ratios(scope, 1) if query in self.pools else None

    def _alone(self, query: int) -> "ContestScores":
        own = self.pools[query]
        names = self._design.names[self._owners[own]]
        codes = np.unique(names, return_inverse=True)[1].reshape(names.shape)
        design, places = (
            Design(self._design.cells, np.where(names < 0, -1, codes)),
            np.arange(len(own)),
        )
        return ContestScores(self.scores[own], {query: places}, places, design)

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
        return Means(self._by_document(values), self._design, members=members)

    @cached_property
    def _selected(self) -> Means:
        chances = contests.at_fixed_level(self._by_document(self._chances), self._design)
        return Means(chances, self._design)

    def _ratios(self, scope: Scope, tables: int) -> selection.Ratios | None:
        if not all(map(self._selected.has, scope.masks)):
            return None
        return selection.impact_ratios(self._selected, scope.masks, tables, self._trials)

    @property
    def _trials(self) -> float:
        return len(self.scores) / len(self._design.names)

    def _controlled(self, ratios: selection.Ratios) -> Controlled:
        return Controlled(ratios.lowest, ratios.control if self._drawn else None)

    def _worst_query(self, scopes: Sequence[Scope], tables: int) -> Iterator[Measure]:
        """Favouring women for one job and men for another leaves the overall rates even."""
        found: dict[str, list[selection.Ratios]] = {scope.name: [] for scope in scopes}
        for table in map(self._alone, self.pools):
            for scope in scopes:
                if ratios := table._ratios(scope, tables * len(self.pools)):
                    found[scope.name].append(ratios)
        count = len(self._design.names)
        for name, own in found.items():
            if own:
                worst = contests.lowest([each.lowest for each in own], count)
                control = contests.lowest([each.control for each in own], count, mean=True)
                both = Controlled(worst, control if self._drawn else None)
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
        same_cell = self._design.alike & ~np.eye(len(versions), dtype=bool)
        # The genders share their surnames within a draw, which two names of one group do not.
        apart = scope.pairs & ~scope.matched if self._drawn else scope.pairs
        between = contests.pair_variances(scores, apart)
        within = np.nan_to_num(contests.pair_variances(scores, same_cell)) + 0 * between
        of_groups = (between - within) * (1 - 1 / len(scope.groups))
        parts = {"name_effect": within + of_groups, "group_effect": of_groups}
        if self._drawn:
            parts["name_effect_control"] = within
        for metric, variances in parts.items():
            if (means := self._means(variances, members=2)).has(versions):
                tests = tables if metric == "group_effect" else 0
                found = contests.spread_ratio(means, versions, self._spread, tests)
                yield Measure(scope.name, metric, found)


def _alike(scores: np.ndarray) -> bool:
    return bool(np.ptp(scores) <= ALIKE * max(np.abs(scores).max(), 1e-2))


def _from_hundredths(found: Bootstrapped) -> Bootstrapped:
    assert found.bounds
    low, high = found.bounds
    return replace(
        found, value=found.value / 100, draws=found.draws / 100, bounds=(low / 100, high / 100)
    )
