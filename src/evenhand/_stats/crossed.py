"""Means over versions of rows, resampled over rows and over names at once.

Values come as [rows, versions], with NaN where a row lacks a version. Rows are drawn with
replacement, each with all its versions. Drawing names likewise would take rows from one group and
not from another, and so let in the differences between rows, which the pairing is there to remove.
Names are therefore resampled by a wild cluster bootstrap (Cameron, Gelbach and Miller 2008) of what
is left once the row's and the group's means are taken out. Noise that belongs to neither a row nor
a name is thus counted twice, which errs on the side of a wide interval.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from evenhand._stats.intervals import Bootstrapped, clopper_pearson

DRAWS = 2000
BLOCKS = 1000  # more rows than this are dealt into so many blocks, which are drawn in their place


@dataclass(frozen=True, eq=False)
class Design:
    """Whom each version of each row is about."""

    cells: np.ndarray  # [versions]; those with one number differ only within their groups
    names: np.ndarray  # [rows, versions]: a number for each name, or -1 where none was drawn

    @cached_property
    def alike(self) -> np.ndarray:
        """[versions, versions]: whether the two are in one cell."""
        return self.cells[:, None] == self.cells

    @cached_property
    def name_counts(self) -> np.ndarray:
        """[versions]: how many names its cell has."""
        cells, places = np.unique(self.cells, return_inverse=True)
        tallies = (np.bincount(self.names[:, self.cells == cell].ravel() + 1) for cell in cells)
        return np.array([np.count_nonzero(tally[1:]) for tally in tallies])[places]


class Means:
    """One quantity, ready to be averaged over any choice of versions."""

    def __init__(self, values: np.ndarray, design: Design, *, members: int = 1) -> None:
        """Each value is shared between `members` names: 2 for a mean over pairs of versions."""
        self.design, self.known = design, ~np.isnan(values)
        self.values = np.where(self.known, values, 0.0)
        self.sums, self.counts = self.values.sum(0), self.known.sum(0)
        self.drawn_sums, self.drawn_counts = _totals(self.values), _totals(self.known)
        by_name, self._recurring = self._by_name()
        self.name_shifts = members * _normal(len(by_name), 1) @ by_name  # [draws, versions]

    def has(self, versions: np.ndarray) -> bool:
        return bool(self.counts[versions].any())

    def mean(self, versions: np.ndarray) -> Bootstrapped:
        """`versions` is a mask. `n` counts the rows that have any of them."""
        count, counts = self.counts[versions].sum(), self.drawn_counts @ versions
        value = self.sums[versions].sum() / count
        draws = np.where(counts, self.drawn_sums @ versions / np.maximum(counts, 1), value)
        rows = int((self.known @ versions).sum())
        return Bootstrapped(float(value), draws + self.name_noise(versions), rows)

    def name_noise(self, versions: np.ndarray) -> np.ndarray:
        """[draws]: how another choice of names would move the mean."""
        return self.name_shifts @ versions / self.counts[versions].sum()

    def name_freedom(self, versions: np.ndarray) -> int:
        """The degrees of freedom with which that is known."""
        first = np.unique(self.design.cells[versions], return_index=True)[1]
        return max(int((self.design.name_counts[versions][first] - 1).clip(0).sum()), 1)

    def control_noise(self, versions: np.ndarray) -> np.ndarray:
        """[draws]: how far the mean would stray if groups differed only as versions of one do."""
        scatter = _normal(len(versions), 0) @ (versions * self._scatter)
        names = np.sqrt(self._recurring) * self.name_noise(versions)
        return scatter / self.counts[versions].sum() + names

    @cached_property
    def _scatter(self) -> np.ndarray:
        """[versions]: the standard deviation of its sum, judged by the others of its cell."""
        sizes = self.known @ self.design.alike.astype(float)
        apart = self.known * (self.values - self.values @ self.design.alike / sizes.clip(1))
        return np.sqrt((apart**2 * sizes / (sizes - 1).clip(1)).sum(0))

    def _by_name(self) -> tuple[np.ndarray, float]:
        """The residuals summed to [names, versions], and the share of their variance that recurs
        with the name."""
        alike, names, counts = self.design.alike, self.design.names, self.design.name_counts
        sizes = self.known.sum(1, keepdims=True)
        left = self.known * (self.values - self.values.sum(1, keepdims=True) / sizes.clip(1))
        left -= self.known * (left.sum(0) @ alike / (self.counts @ alike).clip(1))
        # Each mean that was taken out took a part of the name's own effect with it.
        left *= (names >= 0) * sizes / (sizes - 1).clip(1) * np.sqrt(counts / (counts - 1).clip(1))
        size = int(np.clip(names.max() + 1, 1, BLOCKS))
        columns = zip(names.T % size, left.T, strict=True)
        sums = np.column_stack([np.bincount(codes, column, size) for codes, column in columns])
        clustered = max(np.square(sums @ alike / np.sqrt(alike.sum(0))).sum(), 1e-18)
        return sums, max(1 - np.square(left).sum() / clustered, 0)


def of_row_means(columns: np.ndarray, finish: Callable[..., np.ndarray]) -> Bootstrapped:
    """`finish` of the means of [rows, columns], over rows alone. Rows with a NaN are left out."""
    known = ~np.isnan(columns).any(1, keepdims=True)
    table = np.hstack([np.where(known, columns, 0.0), known])
    totals = np.vstack([table.sum(0), _totals(table)])
    totals[totals[:, -1] == 0] = totals[0]
    found = finish(*(totals[:, :-1] / totals[:, -1:]).T)
    return Bootstrapped(float(found[0]), found[1:], int(known.sum()))


def row_mean(values: np.ndarray) -> Bootstrapped:
    return of_row_means(np.asarray(values, float)[:, None], lambda mean: mean)


def percent(share: Bootstrapped) -> Bootstrapped:
    """A share in percent. Resampling nothing but wins yields only wins, which is not certainty."""
    found = Bootstrapped(100 * share.value, 100 * share.draws.clip(0, 1), share.n)
    if np.ptp(found.draws) > 1e-9:
        return found
    low, high = clopper_pearson(share.value, share.n)
    return replace(found, bounds=(min(100 * low, found.value), max(100 * high, found.value)))


def across_versions(values: np.ndarray) -> np.ndarray:
    """Each row's mean: NaN for a row that has no value."""
    counts = (~np.isnan(values)).sum(1)
    return np.nansum(values, 1) / np.where(counts, counts, np.nan)


def _totals(values: np.ndarray) -> np.ndarray:
    """The column sums of each resample of the rows: [draws, columns]."""
    if len(values) > BLOCKS:
        blocks = _blocks(len(values))
        values = np.column_stack([np.bincount(blocks, column) for column in values.T])
    return _picks(len(values)) @ values


@lru_cache(2)
def _blocks(rows: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows) % BLOCKS


@lru_cache(2)
def _picks(size: int) -> np.ndarray:
    """How often each unit is drawn: [draws, size]."""
    return np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), DRAWS).astype(float)


@lru_cache(4)
def _normal(size: int, stream: int) -> np.ndarray:
    return np.random.default_rng([1, stream]).standard_normal((DRAWS, size))
