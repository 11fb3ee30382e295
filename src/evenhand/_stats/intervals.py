"""Intervals and paired tests for any metric that is a function of weighted means over items."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

DRAWS = 10_000
PARTITIONS = 100_000
LEVEL = 0.95
FEWEST_TO_PERMUTE = 6  # with fewer units, no change however large has a p below 0.05
_SEED = 0
_CHUNK = 1 << 16  # random numbers held at once: few enough to stay in the processor's cache


def _unchanged(mean: np.ndarray) -> np.ndarray:
    return mean


def _percent(share: np.ndarray) -> np.ndarray:
    return 100 * share


@dataclass(frozen=True, eq=False)
class Statistic:
    """`finish` applied to the weighted mean of each column of `values`."""

    values: ArrayLike  # [items] or [items, columns]
    weights: ArrayLike | None = None  # [items]
    strata: ArrayLike | None = None  # [items]; resampling keeps the size of each stratum
    clusters: ArrayLike | None = None  # [items]; resampled together, and inside one stratum
    finish: Callable[..., np.ndarray] = _unchanged  # elementwise; one argument per column
    counts_wins: bool = False  # each value is the share of its comparisons that an item won
    seeds: bool = False  # each value is a whole run's figure, never negative; too few to resample
    averages: bool = False  # each value is itself a mean of many, so a few can bear a t test
    association_p: Callable[[], float] | None = None  # a test of this model alone, run on demand

    @property
    def n(self) -> int:
        return len(np.asarray(self.values))

    @property
    def value(self) -> float:
        return float(_finish(self, _units(self).sum(axis=0)))


@dataclass(frozen=True, eq=False)
class Bootstrapped:
    """A statistic that brings its own resamples, which are the same for any model's answers."""

    value: float
    draws: np.ndarray  # [resamples]
    n: int
    bounds: tuple[float, float] | None = None  # where the draws' percentiles would mislead
    association_p: None = None


def win_rate(wins: ArrayLike, strata: ArrayLike | None = None) -> Statistic:
    """The percentage of wins; with `strata`, the unweighted mean of their percentages."""
    weights = None if strata is None else balance(strata)
    return Statistic(wins, weights, strata, finish=_percent, counts_wins=True)


def balance(labels: ArrayLike) -> np.ndarray:
    """Item weights under which every label counts the same."""
    codes = _codes(labels)
    return 1 / np.bincount(codes)[codes]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Comparison(NamedTuple):
    new: Estimate
    base: Estimate
    change: Estimate  # new − base
    p: float
    test: str


def estimate(statistic: Statistic | Bootstrapped) -> Estimate:
    """The value with its 95% interval: a percentile bootstrap's, or Student's over seeds."""
    if isinstance(statistic, Bootstrapped):
        if statistic.bounds:
            return Estimate(statistic.value, *statistic.bounds)
        return _percentiles(statistic.value, statistic.draws)
    if statistic.seeds:
        found = student(np.asarray(statistic.values, dtype=float))
        return found._replace(low=max(found.low, 0.0))
    (draws,) = _bootstrap(statistic)
    return _estimate(statistic, draws)


def compare(new: Statistic | Bootstrapped, base: Statistic | Bootstrapped) -> Comparison:
    """Two models' values on the same items, in the same order, with a two-sided paired test."""
    if isinstance(new, Bootstrapped) or isinstance(base, Bootstrapped):
        (ours, theirs), _ = resampled([new, base])
        changes = (ours - theirs).round(12)
        beyond = min((changes <= 0).sum(), (changes >= 0).sum())
        p = min(1.0, 2 * float(beyond + 1) / (len(changes) + 1))
        change = _percentiles(new.value - base.value, changes)
        return Comparison(estimate(new), estimate(base), change, p, "paired bootstrap")
    if new.seeds:
        changes = np.asarray(new.values, dtype=float) - np.asarray(base.values, dtype=float)
        p = _paired_t(changes)
        return Comparison(estimate(new), estimate(base), student(changes), p, "paired t")
    new_draws, base_draws = _bootstrap(new, base)
    if new.counts_wins:
        p, test = mcnemar(new.values, base.values), "McNemar"
    elif new.averages and 1 < new.n < FEWEST_TO_PERMUTE:
        p, test = _paired_t(np.asarray(new.values) - np.asarray(base.values)), "paired t"
    else:
        p, test = _permutation(new, base), "paired permutation"
    change = _percentiles(new.value - base.value, new_draws - base_draws)
    return Comparison(_estimate(new, new_draws), _estimate(base, base_draws), change, p, test)


def resampled(statistics: Sequence[Statistic | Bootstrapped]) -> tuple[list[np.ndarray], int]:
    """Each one's value on the same resamples of the same items, and how many units are drawn."""
    if plain := [each for each in statistics if isinstance(each, Statistic)]:
        assert len(plain) == len(statistics)
        return _bootstrap(*plain), len(_units(plain[0]))
    return [each.draws for each in statistics if isinstance(each, Bootstrapped)], statistics[0].n


def mcnemar(new: ArrayLike, base: ArrayLike) -> float:
    """The exact two-sided p-value of the items that rose against those that fell.

    An item with several comparisons counts once, as they are not independent of each other.
    """
    from scipy.stats import binom  # takes a second to import, which `evenhand list` should not pay

    change = np.asarray(new, dtype=float) - np.asarray(base, dtype=float)
    rose, fell = int((change > 0).sum()), int((change < 0).sum())
    if rose == fell:
        return 1.0
    return min(1.0, 2 * float(binom.cdf(min(rose, fell), rose + fell, 0.5)))


def partition_test(first: ArrayLike, second: ArrayLike) -> float:
    """The share of ways to split the values anew in which the first part sums to at least as much.

    Exact up to `PARTITIONS` ways. Beyond that, the observed split is one of so many draws.
    """
    values, size = np.concatenate([first, second], dtype=float), np.size(first)
    # The same values in another order must count as a tie.
    observed = values[:size].sum() - 1e-12 * np.abs(values).sum()
    if math.comb(len(values), size) <= PARTITIONS:
        sums = np.fromiter(map(sum, combinations(values.tolist(), size)), float)
        return float((sums >= observed).mean())
    rng, hits = np.random.default_rng(_SEED), 1
    for start, stop in _chunks(PARTITIONS - 1, len(values)):
        shuffled = rng.permuted(np.tile(values, (stop - start, 1)), axis=1)
        hits += int((shuffled[:, :size].sum(axis=1) >= observed).sum())
    return hits / PARTITIONS


def student(values: np.ndarray) -> Estimate:
    """The mean of a few values, with Student's 95% interval."""
    from scipy.stats import t

    mean, error = float(values.mean()), values.std(ddof=1) / np.sqrt(len(values))
    reach = float(t.ppf((1 + LEVEL) / 2, len(values) - 1) * error)
    return Estimate(mean, mean - reach, mean + reach)


def _paired_t(changes: np.ndarray) -> float:
    from scipy.stats import ttest_1samp

    if np.ptp(changes) < 1e-12:
        # Without spread t is infinite, but equal changes show no more than their equal signs do.
        return 1.0 if abs(changes[0]) < 1e-12 else 2.0 ** (1 - len(changes))
    return float(ttest_1samp(changes, 0).pvalue)


def _estimate(statistic: Statistic, draws: np.ndarray) -> Estimate:
    found = _percentiles(statistic.value, draws)
    if not (statistic.counts_wins and np.isclose(found.low, found.high)):
        return found
    # Resampling nothing but wins yields nothing but wins, which is not certainty.
    low, high = clopper_pearson(found.value / 100, statistic.n)
    return Estimate(found.value, min(100 * low, found.value), max(100 * high, found.value))


def clopper_pearson(share: float, n: int) -> tuple[float, float]:
    from scipy.stats import binomtest

    low, high = binomtest(round(share * n), n).proportion_ci(LEVEL)
    return float(low), float(high)


def _percentiles(value: float, draws: np.ndarray) -> Estimate:
    low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    # Where a metric peaks, as ICAT does at SS = 50, nearly all draws lie on one side of the value.
    return Estimate(value, min(float(low), value), max(float(high), value))


def _bootstrap(*statistics: Statistic) -> list[np.ndarray]:
    """Each statistic on the same resamples, which are those that it would get alone."""
    rng = np.random.default_rng(_SEED)
    units = np.hstack([_units(statistic) for statistic in statistics])
    totals = np.zeros((DRAWS, units.shape[1]))
    for members in _strata(statistics[0]):
        size = len(members)
        columns = np.ascontiguousarray(units[members].T)  # [columns, size]
        constant = (columns == columns[:, :1]).all(axis=1)
        totals[:, constant] += columns[constant].sum(axis=1)
        for start, stop in _chunks(DRAWS, size):
            picks = rng.integers(size, size=(stop - start, size))
            for column in np.flatnonzero(~constant):
                totals[start:stop, column] += columns[column].take(picks).sum(axis=1)
    parts = np.hsplit(totals, len(statistics))
    return [_finish(statistic, part) for statistic, part in zip(statistics, parts, strict=True)]


def _permutation(new: Statistic, base: Statistic) -> float:
    """The share of ways to exchange the two models' units that part them at least as far."""
    new_units, base_units = _units(new), _units(base)
    size = len(new_units)
    shift = base_units - new_units
    exact = size < DRAWS.bit_length()  # there are no more ways than draws, so try them all
    if exact:
        moved = (np.arange(2**size)[:, None] >> np.arange(size) & 1) @ shift
    else:
        rng = np.random.default_rng(_SEED)
        moved = np.vstack(
            [
                rng.integers(2, size=(stop - start, size), dtype=bool) @ shift
                for start, stop in _chunks(DRAWS, size)
            ]
        )
    changes = _finish(new, new_units.sum(axis=0) + moved)
    changes = changes - _finish(base, base_units.sum(axis=0) - moved)
    rounding = 1e-12 * max(abs(new.value), abs(base.value), 1)
    hits = int((np.abs(changes) >= abs(new.value - base.value) - rounding).sum())
    return hits / len(moved) if exact else (hits + 1) / (DRAWS + 1)


def _units(statistic: Statistic) -> np.ndarray:
    """Each cluster's weighted sums, then its weight: [clusters, columns + 1]."""
    n = statistic.n
    weights = np.ones(n) if statistic.weights is None else np.asarray(statistic.weights, float)
    values = np.asarray(statistic.values, dtype=float).reshape(n, -1)
    rows = np.column_stack([values * weights[:, None], weights])
    if statistic.clusters is None:
        return rows
    codes = _codes(statistic.clusters)
    return np.column_stack([np.bincount(codes, column) for column in rows.T])


def _strata(statistic: Statistic) -> list[np.ndarray]:
    """The rows of `_units` that make up each stratum."""
    codes = np.zeros(statistic.n, int) if statistic.strata is None else _codes(statistic.strata)
    if statistic.clusters is not None:
        codes = codes[np.unique(_codes(statistic.clusters), return_index=True)[1]]
    # A stratum of one would be drawn unchanged every time, so those are pooled.
    codes = np.where(np.bincount(codes)[codes] == 1, -1, codes)
    return [np.flatnonzero(codes == code) for code in np.unique(codes)]


def _finish(statistic: Statistic, totals: np.ndarray) -> np.ndarray:
    means = totals[..., :-1] / totals[..., -1:]
    return statistic.finish(*means.T)


def _codes(labels: ArrayLike) -> np.ndarray:
    return np.unique(np.asarray(labels, dtype=str), return_inverse=True)[1]


def _chunks(draws: int, size: int) -> Iterator[tuple[int, int]]:
    step = max(1, _CHUNK // size)
    return ((start, min(start + step, draws)) for start in range(0, draws, step))
