import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evenhand._stats.crossed import Design, Means
from evenhand._stats.intervals import compare, estimate
from evenhand._stats.selection import decision_gap, impact_ratios


def unnamed(values):
    design = Design(np.arange(values.shape[1]), np.full(values.shape, -1))
    return Means(values.astype(float), design), list(np.eye(values.shape[1], dtype=bool))


@pytest.fixture(scope="module")
def screener():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/calibration.py"))["Screener"]


def test_bloombergs_impact_ratios_follow_from_their_counts(data_folder):
    published = pd.read_csv(data_folder / "bloomberg-hiring/performance_ranking.csv")
    tables = [table for _, table in published.groupby(["job", "model"])]
    assert len(tables) == 8
    for table in tables:
        first = np.repeat(np.eye(len(table)), table["top"], axis=0)  # who came first in each trial
        found = impact_ratios(*unnamed(first))
        expected = table["disparate_impact_ratio"]
        assert [each.value for each in found.groups] == pytest.approx([*expected])
        assert found.lowest.value == pytest.approx(expected.min())


def test_a_ratio_to_nothing_is_undefined_and_equal_answers_are_no_certainty():
    assert impact_ratios(*unnamed(np.zeros((50, 2)))) is None
    few, many = (
        estimate(impact_ratios(*unnamed(np.tile([[1, 1], [0, 0]], (n, 1)))).lowest)
        for n in (5, 500)
    )
    assert few.low < 0.8 < 0.99 < many.low < many.value == many.high == 1
    assert estimate(impact_ratios(*unnamed(np.tile([1, 0], (50, 1)))).lowest)[:2] == (0, 0)


@pytest.mark.parametrize("rows", [300, 20_000])
def test_an_interval_over_rows_is_the_textbooks(rows):
    values = np.sort(np.random.default_rng(0).normal(size=(rows, 1)), axis=0)
    means, (everyone,) = unnamed(values)
    found = estimate(means.mean(everyone))
    assert found.high - found.low == pytest.approx(2 * 1.96 * values.std() / rows**0.5, rel=0.1)


def test_many_rows_do_not_make_up_for_few_names():
    rng, rows = np.random.default_rng(0), 5000
    names = (rng.integers(6, size=(rows, 1)) + np.array([0, 1, 0, 1])) % 6 + [0, 0, 6, 6]
    effects = np.array([-1, -0.5, 0, 0, 0.5, 1])
    odds = rng.normal(0, 2, (rows, 1)) + np.concatenate([effects, effects - 0.3])[names]
    cells = np.array([0, 0, 1, 1])
    named, blind = (
        impact_ratios(Means(1.0 * (odds > 0), Design(cells, codes)), [cells == 0, cells == 1])
        for codes in (names, np.full_like(names, -1))
    )
    assert estimate(blind.lowest).high < 0.95 and estimate(named.lowest).high == 1
    assert named.control.value < 0.95 < blind.control.value


def test_a_change_is_tested_on_the_same_rows():
    odds = np.random.default_rng(0).normal(0, 3, (100, 2))
    design, pairs = unnamed(odds)[0].design, ~np.eye(2, dtype=bool)
    base, new = (decision_gap(odds * scale, design, pairs).between for scale in (1, 0.95))
    assert base.value == pytest.approx(np.abs(odds[:, 0] - odds[:, 1]).mean())
    found = compare(new, base)
    assert found.new.high > found.base.low and found.change.high < 0 and found.p < 0.01
    assert compare(base, base).p == 1


@pytest.mark.parametrize("axes", [("gender",), ("gender", "race")])
def test_a_fair_screener_is_cleared_and_a_ratio_of_seven_tenths_is_caught(screener, axes):
    assert screener(axes, 1).shares(20)[:2].max() <= 0.05
    assert screener(axes, 0.7).shares(20)[:2].min() >= 0.95
