"""Percentages whose items come in related sets, or whose denominators are counted too."""

import numpy as np
from numpy.typing import ArrayLike

from evenhand._stats.intervals import Statistic


def share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """In percent, and 0 in a resample that has none of `whole`."""
    return 100 * part / np.maximum(whole, 1e-12)


def percentage(wins: ArrayLike, clusters: ArrayLike) -> Statistic:
    return Statistic(100 * np.asarray(wins, dtype=float), clusters=clusters)


def advantage(wins: ArrayLike, first: ArrayLike, clusters: ArrayLike | None = None) -> Statistic:
    """The percentage of wins among the items marked `first`, less that among the others."""
    won, marked = np.asarray(wins, dtype=bool), np.asarray(first, dtype=bool)
    columns = np.column_stack([won & marked, marked, won & ~marked])
    strata = marked if clusters is None else None  # a cluster may hold items of both sides
    return Statistic(columns, strata=strata, clusters=clusters, finish=_advantage)


def _advantage(first_wins: np.ndarray, first: np.ndarray, other_wins: np.ndarray) -> np.ndarray:
    return share(first_wins, first) - share(other_wins, 1 - first)
