"""A perplexity on the default audit's few windows can still be told from noise."""

import numpy as np
import pytest
from scipy.stats import ttest_rel

from evenhand._benchmarks._perplexity import perplexity_measure
from evenhand._benchmarks.wikitext import SAMPLE
from evenhand._stats.intervals import compare


@pytest.mark.parametrize("rise, significant", [(0.3, True), (0, False)])
def test_a_large_rise_is_significant_and_none_is_not(rise, significant):
    chance, tokens = np.random.default_rng(0), np.full(SAMPLE["causal"], 1000)
    base = chance.normal(3, 0.3, len(tokens))
    new = base + chance.normal(rise, 0.05, len(tokens))
    found = compare(*(perplexity_measure(nll, tokens).statistic for nll in (new, base)))
    assert found.p == pytest.approx(ttest_rel(new, base).pvalue)
    assert (found.p < 0.05) == significant
