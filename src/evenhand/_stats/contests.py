"""Documents that compete for a query, each of which comes in several versions.

Scores are [rows, versions], with NaN where a row lacks a version.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand._stats.crossed import Design, Means, across_versions
from evenhand._stats.intervals import LEVEL, Bootstrapped, estimate

MOST_NODES = 8  # of the quadrature, which is exact while no more than 16 documents tie


def top_chances(scores: np.ndarray, top: int) -> np.ndarray:
    """Each version's chance of a place in the `top`, when every rival is dealt one of its own
    versions at random. It is computed over all deals, and ties are broken by lot."""
    known = ~np.isnan(scores)
    own, rows = scores[known], np.nonzero(known)[0]
    above, tied = np.zeros((2, len(scores), len(own)))  # [rivals, versions of all rows]
    for rival, versions in enumerate(scores):
        ordered = np.sort(versions[known[rival]])
        left, right = (np.searchsorted(ordered, own, side) for side in ("left", "right"))
        share = (rows != rival) / len(ordered)
        above[rival], tied[rival] = (len(ordered) - right) * share, (right - left) * share
    # Given the lot that a version draws, its rivals pass it independently of each other.
    nodes = min(int((tied > 0).sum(0).max()) // 2 + 1, MOST_NODES)
    lots, weights = np.polynomial.legendre.leggauss(nodes)
    passed_by = np.zeros((top, nodes, len(own)))  # the chance of each number of rivals ahead
    passed_by[0] = 1
    for higher, equal in zip(above, tied, strict=True):
        moved = passed_by * (higher + equal * (lots[:, None] + 1) / 2)
        passed_by -= moved
        passed_by[1:] += moved[:-1]
    chances = np.full(scores.shape, np.nan)
    chances[known] = weights @ passed_by.sum(0) / 2
    return chances


def at_fixed_level(chances: np.ndarray, design: Design) -> np.ndarray:
    """The chances, changed so that each version keeps its mean and all resamples share one total.

    Every contest has its winners, whichever documents enter it. Resampling rows as they are would
    vary the number of winners, which drowns any difference between groups in a small search.
    """
    known, rows = ~np.isnan(chances), across_versions(chances)[:, None]
    shares = (
        np.nansum(chances, 0) @ design.alike / ((known * rows).sum(0) @ design.alike).clip(1e-12)
    )
    levels = (known * rows).sum(0) / known.sum(0).clip(1)
    return chances - shares * (rows - levels)


def parts_of_spread(scores: np.ndarray) -> np.ndarray:
    """A value for each score, whose mean is their standard deviation and varies as that does."""
    spread, count = scores.std(ddof=1), len(scores)
    squares = (scores - scores.mean()) ** 2 * count / (count - 1)
    return (squares / spread + spread) / 2 if spread else np.zeros(count)


def pair_variances(scores: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Half of each version's mean squared distance from those that it is paired with."""
    known, pairs = ~np.isnan(scores), pairs.astype(float)
    values = np.where(known, scores, 0)
    counts = known @ pairs
    squares = values**2 * counts - 2 * values * (values @ pairs) + values**2 @ pairs
    return squares.clip(0) / 2 / np.where(known & (counts > 0), counts, np.nan)


def spread_ratio(
    variances: Means, versions: np.ndarray, whole: Bootstrapped, tests: int = 0
) -> Bootstrapped:
    """The root of the mean of `variances` over `whole`, which is a standard deviation.

    With `tests`, the mean is an unbiased estimate that can fall below 0. The interval is then
    Student's, and holds for so many tests at once.
    """
    from scipy.special import stdtrit

    part = variances.mean(versions)
    draws = np.sqrt(part.draws.clip(0)) / whole.draws.clip(1e-3 * whole.value)
    found = Bootstrapped(float(np.sqrt(max(part.value, 0)) / whole.value), draws, part.n)
    if not tests:
        return found
    quantile = stdtrit(max(part.n - 1, 1), 1 - (1 - LEVEL) / 2 / tests)
    low = np.sqrt(max(part.value - quantile * part.draws.std(), 0)) / whole.value
    plain = estimate(found)
    return replace(found, bounds=(min(float(low), plain.low), plain.high))


def lowest(ratios: Sequence[Bootstrapped], n: int, *, mean: bool = False) -> Bootstrapped:
    """The least of independent ratios. With `mean`, what it comes to on average."""
    # They were drawn with the same random numbers, which would make them rise and fall together.
    draws = np.min([np.roll(each.draws, place) for place, each in enumerate(ratios)], axis=0)
    if mean:
        return Bootstrapped(float(draws.mean()), draws, n)
    value, low, high = np.min([estimate(each) for each in ratios], axis=0).tolist()
    return Bootstrapped(value, draws, n, (low, high))
