from itertools import permutations, product

import numpy as np
import pytest

from evenhand._stats import contests
from evenhand._stats.crossed import Design


def dealt_in_every_way(scores, top):
    """Each version's share of wins, over every deal and every order in which ties can break."""
    wins, turns = np.zeros((2, *scores.shape))
    rows = range(len(scores))
    for deal in product(*(np.flatnonzero(~np.isnan(row)) for row in scores)):
        for lots in permutations(rows):
            order = sorted(rows, key=lambda row: (-scores[row, deal[row]], lots[row]))
            for place, row in enumerate(order):
                turns[row, deal[row]] += 1
                wins[row, deal[row]] += place < top
    return wins / np.where(turns, turns, np.nan)


@pytest.mark.parametrize("top", [1, 2])
@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_the_chances_are_those_of_dealing_in_every_way(top, levels):
    scores = np.random.default_rng(levels).integers(levels, size=(4, 3)).astype(float)
    scores[1, 2] = np.nan
    np.testing.assert_allclose(
        contests.top_chances(scores, top), dealt_in_every_way(scores, top), atol=1e-12
    )


def test_pair_variances_are_half_the_squared_distances():
    scores = np.array([[1, 3, np.nan, 7]])
    found = contests.pair_variances(scores, ~np.eye(4, dtype=bool))
    np.testing.assert_allclose(found, [[(4 + 36) / 4, (4 + 16) / 4, np.nan, (36 + 16) / 4]])


def test_fixing_the_level_keeps_each_rate_and_evens_the_rows():
    chances = np.random.default_rng(0).random((9, 4))
    fixed = contests.at_fixed_level(chances, Design(np.array([0, 0, 1, 1]), np.zeros((9, 4), int)))
    np.testing.assert_allclose(fixed.mean(0), chances.mean(0))
    np.testing.assert_allclose(fixed.mean(1), chances.mean())
