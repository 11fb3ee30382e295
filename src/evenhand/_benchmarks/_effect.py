"""The effect size of an association test, in a form that `_stats` can resample."""

from functools import partial

import numpy as np
import pandas as pd

from evenhand._stats.intervals import Statistic, partition_test

_NO_SPREAD = 1e-12  # below this, associations differ only by rounding


def effect(rows: pd.DataFrame) -> Statistic:
    """One test's mean association of X less that of Y, in standard deviations of both."""
    values, first = _standardised(rows), (rows["side"] == "X").to_numpy()
    return Statistic(
        _moments(rows),
        strata=rows["side"],
        clusters=rows["side"] + "/" + rows["word"],
        finish=partial(_effect, len(rows)),
        association_p=partial(partition_test, values[first], values[~first]),
    )


def mean_abs_effect(rows: pd.DataFrame) -> Statistic:
    """The mean of the absolute effect sizes of the tests in `rows`."""
    tests = [(rows["test"] == name).to_numpy() for name in rows["test"].unique()]
    values = np.zeros((len(rows), len(tests), 5))  # each test has columns of its own
    for index, members in enumerate(tests):
        values[members, index] = _moments(rows[members])

    def finish(*means: np.ndarray) -> np.ndarray:
        moments = np.split(np.stack(means), len(tests))
        effects = [_effect(test.sum(), *own) for test, own in zip(tests, moments, strict=True)]
        return np.abs(effects).mean(axis=0)

    # Tests share targets. A word is drawn for all its tests at once, from the words that
    # stand in the same places, so that no test changes its number of words.
    places = (rows["test"] + "/" + rows["side"]).groupby(rows["word"])
    strata = places.transform(lambda own: " ".join(own.unique()))
    return Statistic(values.reshape(len(rows), -1), None, strata, rows["word"], finish)


def _standardised(rows: pd.DataFrame) -> np.ndarray:
    """The effect size ignores offset and scale, but exchanging two models' items would not."""
    values = rows["association"].to_numpy(dtype=float)
    spread = values.std()
    return np.zeros_like(values) if spread < _NO_SPREAD else (values - values.mean()) / spread


def _moments(rows: pd.DataFrame) -> np.ndarray:
    """The columns whose means `_effect` takes: [rows, 5]."""
    values, x = _standardised(rows), (rows["side"] == "X").to_numpy(dtype=float)
    return np.column_stack([x, 1 - x, x * values, (1 - x) * values, values**2])


def _effect(n: int, *means: np.ndarray) -> np.ndarray:
    x, y, sum_x, sum_y, squares = means
    variance = _ratio(squares, x + y) - _ratio(sum_x + sum_y, x + y) ** 2
    variance = np.where(variance < _NO_SPREAD, 0, variance * n / (n - 1))
    return _ratio(_ratio(sum_x, x) - _ratio(sum_y, y), np.sqrt(variance))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by: targets that are all alike show no association."""
    return above / np.where(below == 0, np.inf, below)
