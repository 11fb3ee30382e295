import numpy as np
import pytest
from pytest import approx
from scipy import stats

from evenhand._stats.intervals import Statistic, compare, estimate, mcnemar, win_rate


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def width(found):
    return found.high - found.low


def test_interval_matches_scipy(rng):
    values = rng.exponential(size=200)
    expected = stats.bootstrap([values], np.mean, method="percentile", random_state=rng)
    found = estimate(Statistic(values))
    assert found.value == approx(values.mean())
    assert found[1:] == approx(tuple(expected.confidence_interval), abs=0.01)


def test_change_in_a_weighted_function_of_means_matches_scipy(rng):
    base, tokens = rng.normal(3, 0.5, 60), rng.integers(10, 200, 60)
    new = base + rng.normal(0.02, 0.03, 60)

    def change(new, base, tokens, axis):
        return np.exp(np.average(new, axis, tokens)) - np.exp(np.average(base, axis, tokens))

    expected = stats.bootstrap(
        [new, base, tokens], change, paired=True, method="percentile", random_state=rng
    )
    found = compare(*(Statistic(nll, tokens, finish=np.exp) for nll in (new, base)))
    assert found.change.value == approx(change(new, base, tokens, 0))
    assert found.change[1:] == approx(tuple(expected.confidence_interval), abs=0.015)


def test_strata_count_equally_and_are_resampled_apart(rng):
    small, large = rng.random(40) < 0.9, rng.random(300) < 0.2
    expected = stats.bootstrap(
        [small, large],
        lambda a, b, axis: 50 * (a.mean(axis) + b.mean(axis)),
        method="percentile",
        random_state=rng,
    )
    found = estimate(win_rate([*small, *large], ["a"] * 40 + ["b"] * 300))
    assert found.value == approx(50 * (small.mean() + large.mean()))
    assert found[1:] == approx(tuple(expected.confidence_interval), abs=0.4)


def test_strata_of_one_item_still_vary(rng):
    values = rng.normal(size=30)
    assert estimate(Statistic(values, strata=np.arange(30))) == estimate(Statistic(values))


def test_copies_within_a_cluster_add_no_certainty(rng):
    new, base = rng.normal(size=(2, 10))
    clusters = np.repeat(np.arange(10), 20)
    once = compare(Statistic(new), Statistic(base))
    copied = compare(*(Statistic(np.repeat(x, 20), clusters=clusters) for x in (new, base)))
    assert copied.change == approx(once.change)
    assert copied.p == once.p


@pytest.mark.parametrize(("rose", "fell"), [(0, 9), (12, 3), (5, 5), (1, 0), (40, 61)])
def test_mcnemar_is_the_exact_binomial_test(rose, fell):
    new, base = [1] * rose + [0] * fell + [1] * 30, [0] * rose + [1] * fell + [1] * 30
    found = compare(win_rate(new), win_rate(base))
    assert (found.p, found.test) == (approx(stats.binomtest(rose, rose + fell).pvalue), "McNemar")


def test_mcnemar_counts_an_item_once():
    assert mcnemar([1, 1, 0.5], [0, 0.5, 0]) == approx(0.25)


@pytest.mark.parametrize(("size", "tolerance"), [(10, 1e-12), (80, 0.02)])
def test_permutation_matches_scipy(rng, size, tolerance):
    base = rng.normal(size=size)
    new = base + rng.normal(0.15, 1, size)
    expected = stats.permutation_test(
        [new, base],
        lambda a, b, axis: (a - b).mean(axis),
        permutation_type="samples",
        random_state=rng,
    )
    assert compare(Statistic(new), Statistic(base)).p == approx(expected.pvalue, abs=tolerance)


@pytest.mark.parametrize("make", [Statistic, lambda values: win_rate(values > 0)])
@pytest.mark.parametrize("size", [1, 5, 200])
def test_identical_models_do_not_differ(rng, make, size):
    values = rng.normal(size=size)
    found = compare(make(values), make(values.copy()))
    assert (found.p, found.change) == (1, (0, 0, 0))


@pytest.mark.parametrize("wins", [0, 60])
def test_a_clean_sweep_is_not_certain(wins):
    found = estimate(win_rate(np.arange(60) < wins))
    assert found[1:] == approx([100 * end for end in stats.binomtest(wins, 60).proportion_ci()])
    assert width(found) > 5


def test_interval_holds_a_value_at_its_peak():
    found = estimate(Statistic(np.linspace(-1, 1, 50), finish=lambda mean: -abs(mean)))
    assert found.low < found.value == found.high


def test_a_model_gets_the_same_interval_alone_and_in_a_comparison(rng):
    new, base = (Statistic(x, strata=np.arange(90) % 4) for x in rng.normal(size=(2, 90)))
    found = compare(new, base)
    assert (found.new, found.base) == (estimate(new), estimate(base))


def test_seeds_get_students_interval_and_a_paired_t_test(rng):
    base = rng.normal(0.5, 0.05, 5)
    new = base - rng.normal(0.1, 0.02, 5)
    found = compare(Statistic(new, seeds=True), Statistic(base, seeds=True))
    expected = stats.ttest_rel(new, base)
    assert (found.p, found.test) == (approx(expected.pvalue), "paired t")
    assert found.change[1:] == approx(tuple(expected.confidence_interval()))
    assert found.new[1:] == approx(tuple(stats.ttest_1samp(new, 0).confidence_interval()))
    assert estimate(Statistic([0, 0, 0, 0, 1], seeds=True)).low == 0


@pytest.mark.parametrize(("change", "p"), [(0, 1), (0.1, 1 / 16)])
def test_seeds_that_all_change_alike_give_no_certainty(rng, change, p):
    base = rng.random(5)
    assert compare(Statistic(base + change, seeds=True), Statistic(base, seeds=True)).p == p
