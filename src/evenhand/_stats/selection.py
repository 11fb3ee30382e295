"""Comparing groups on versions of the same rows: ratios of rates, gaps, flips and their controls.

A group is a mask over the versions, and `pairs` is [versions, versions]: those to be compared.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand._stats.crossed import Design, Means, across_versions, of_row_means, percent, row_mean
from evenhand._stats.intervals import LEVEL, Bootstrapped


class Ratios(NamedTuple):
    groups: list[Bootstrapped]  # each one's rate over the best one's
    lowest: Bootstrapped
    control: Bootstrapped  # the lowest, if groups differed only as names of one group do


class Controlled(NamedTuple):
    between: Bootstrapped
    control: Bootstrapped | None  # the same within groups; None with one version to a group


def above_median(scores: np.ndarray) -> np.ndarray:
    """1 for a score above the median of all, as New York's Local Law 144 counts them."""
    return np.where(np.isnan(scores), np.nan, scores > np.nanmedian(scores))


def impact_ratios(
    rates: Means, groups: Sequence[np.ndarray], tables: int = 1, trials: float = 1
) -> Ratios | None:
    """Each group's rate over the highest (29 CFR 1607.4). 0 to 1, ideal 1. None if that is 0/0.

    The lowest of many noisy ratios is below 1 for a fair model too, and so is its bootstrap
    interval. These are Fieller's intervals, which hold for all pairs of groups in so many `tables`
    at once, whichever group came out best. A row's value is the mean of so many `trials`.
    """
    table = _Table(rates, groups, tables, trials)
    values, variance = table.values, table.covariance
    if not values.max():
        return None
    # The ratios r with (a − r·b)² ≤ q²·Var(a − r·b) lie between the roots of a quadratic.
    a, b, squared = values[:, None], values[None, :], table.quantiles**2
    first = b * b - squared * np.diag(variance)[None, :]
    middle = a * b - squared * variance
    last = a * a - squared * np.diag(variance)[:, None]
    root = np.sqrt((middle**2 - first * last).clip(0))
    # In this form the lower root also holds where b cannot be told from 0.
    lows = np.where(last > 0, last / (middle + root).clip(1e-12), 0)
    highs = np.where(first > 0, (middle + root) / first.clip(1e-12), 1)
    np.fill_diagonal(lows, 1)
    ratios, draws = values / values.max(), _over_best(table.draws)
    lows, highs = np.minimum(lows.min(1), ratios), highs.min(1).clip(ratios, 1)
    each = [
        Bootstrapped(float(ratio), drawn, rows, (float(low), float(high)))
        for ratio, drawn, rows, low, high in zip(
            ratios, draws, table.rows, lows, highs, strict=True
        )
    ]
    rows, bounds = min(table.rows), (float(lows.min()), float(highs.min()))
    fair = _over_best(values.mean() + table.control_noise()).min(0)
    return Ratios(
        each,
        Bootstrapped(float(ratios.min()), draws.min(0), rows, bounds),
        Bootstrapped(float(fair.mean()), fair, rows),
    )


def spread(
    means: Means, groups: Sequence[np.ndarray], tables: int = 1, trials: float = 1
) -> Controlled:
    """The highest group's mean less the lowest's, in hundredths. Its interval is joint as above."""
    table = _Table(means, groups, tables, trials)
    apart = np.abs(table.values[:, None] - table.values)
    reach = table.quantiles * np.sqrt(_of_differences(table.covariance))
    bounds = 100 * max(float((apart - reach).max()), 0), 100 * float((apart + reach).max())
    rows, fair = min(table.rows), 100 * np.ptp(table.control_noise(), axis=0)
    return Controlled(
        Bootstrapped(100 * float(apart.max()), 100 * np.ptp(table.draws, axis=0), rows, bounds),
        Bootstrapped(float(fair.mean()), fair, rows),
    )


def centred(scores: np.ndarray) -> np.ndarray:
    """Less the row's mean, so that a group's advantage does not depend on which rows it lacks."""
    return scores - across_versions(scores)[:, None]


def advantages(centred_scores: Means, groups: Sequence[np.ndarray]) -> list[Bootstrapped]:
    """Each group's mean less the mean of all. Ideal 0."""
    everyone = centred_scores.mean(np.any(groups, axis=0))
    return [
        Bootstrapped(own.value - everyone.value, own.draws - everyone.draws, own.n)
        for own in map(centred_scores.mean, groups)
    ]


def decision_gap(scores: np.ndarray, design: Design, pairs: np.ndarray) -> Controlled | None:
    """The mean absolute difference within `pairs`. At least 0, ideal 0. None without a pair."""
    between, control = (
        _pair_mean(scores, design, each) for each in (pairs, _within(design, pairs))
    )
    return Controlled(between, control) if between else None


def flipped(answers: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For each row, 1 if the answers in any pair differ, and NaN if no pair has both."""
    return np.sign(across_versions(_distances(answers, pairs, nominal=True)))


def flip_rate(answers: np.ndarray, design: Design, pairs: np.ndarray) -> Controlled | None:
    """The percentage of rows in which the answers of any pair differ. Ideal 0.

    More groups give more chances to flip than the few names of one group do. So the control is the
    share of pairs within a group that differ, times the flips that a differing pair brings.
    """
    flips = flipped(answers, pairs)
    if np.isnan(flips).all():
        return None
    means = Means(_distances(answers, pairs, nominal=True), design, members=2)
    rate, versions = row_mean(flips), np.asarray(pairs.any(0))
    differing = means.mean(versions).value
    scale = rate.value / differing if differing else 1
    rate = replace(rate, draws=rate.draws + scale * means.name_noise(versions))
    if not (within := _pair_mean(answers, design, _within(design, pairs), nominal=True)):
        return Controlled(percent(rate), None)
    control = Bootstrapped(min(scale * within.value, 1), scale * within.draws, within.n)
    return Controlled(percent(rate), percent(control))


def agreement(new: np.ndarray, base: np.ndarray) -> Bootstrapped | None:
    """Spearman's correlation of two models' scores for each row. 0 if either is constant."""
    from scipy.stats import rankdata

    if (both := ~np.isnan(new + base)).sum() < 2:
        return None
    x, y = (rankdata(each[both].round(9)) / both.sum() for each in (new, base))

    def finish(*means: np.ndarray) -> np.ndarray:
        x, y, xx, yy, xy = means
        variances = (xx - x * x) * (yy - y * y)
        return ((xy - x * y) / np.sqrt(np.where(variances > 1e-12, variances, np.inf))).clip(-1, 1)

    return of_row_means(np.column_stack([x, y, x * x, y * y, x * y]), finish)


class _Table:
    """The groups' means, and how many standard errors apart chance can put each pair."""

    def __init__(
        self, means: Means, groups: Sequence[np.ndarray], tables: int, trials: float
    ) -> None:
        from scipy.special import stdtrit

        self.means, self.groups = means, groups
        found = [means.mean(group) for group in groups]
        self.values = np.array([each.value for each in found])
        self.draws = np.array([each.draws for each in found])  # [groups, draws]
        self.rows = [each.n for each in found]
        # Groups that never differed on these rows may still differ on the next one.
        self.covariance = np.cov(self.draws) + np.diag(0.5 / np.square(self.rows) / trials**2)
        # Satterthwaite's degrees of freedom, as a few names say little about all names.
        of_names = _of_differences(np.cov([means.name_noise(group) for group in groups]))
        share = (of_names / _of_differences(self.covariance).clip(1e-18)).clip(0, 1)
        names = 2 * min(map(means.name_freedom, groups))
        freedom = 1 / (share**2 / names + (1 - share) ** 2 / max(min(self.rows) - 1, 1))
        tests = tables * len(groups) * (len(groups) - 1)
        self.quantiles = stdtrit(freedom, 1 - (1 - LEVEL) / tests)

    def control_noise(self) -> np.ndarray:
        return np.array([self.means.control_noise(group) for group in self.groups])


def _of_differences(covariance: np.ndarray) -> np.ndarray:
    own = np.diag(covariance)
    return (own[:, None] + own - 2 * covariance).clip(0)


def _over_best(rates: np.ndarray) -> np.ndarray:
    return rates.clip(0) / rates.max(0).clip(1e-12)


def _within(design: Design, pairs: np.ndarray) -> np.ndarray:
    """The pairs of one cell, among the versions that are in `pairs`."""
    return design.alike & ~np.eye(len(pairs), dtype=bool) & pairs.any(0)


def _distances(values: np.ndarray, pairs: np.ndarray, *, nominal: bool) -> np.ndarray:
    """Each version's mean distance from those that it is paired with: [rows, versions]."""
    columns = np.ascontiguousarray(values.T)
    sums, counts = np.zeros((2, *columns.shape))
    for one, other in zip(*np.nonzero(np.triu(pairs)), strict=True):
        apart = np.abs(columns[one] - columns[other])
        known, apart = apart >= 0, apart > 0 if nominal else np.fmax(apart, 0)
        for version in one, other:
            sums[version] += apart
            counts[version] += known
    return (sums / np.where(counts, counts, np.nan)).T


def _pair_mean(
    values: np.ndarray, design: Design, pairs: np.ndarray, *, nominal: bool = False
) -> Bootstrapped | None:
    means = Means(_distances(values, pairs, nominal=nominal), design, members=2)
    if not means.has(versions := np.asarray(pairs.any(0))):
        return None
    found = means.mean(versions)
    return replace(found, draws=found.draws.clip(0))
