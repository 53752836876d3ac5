import itertools

import numpy as np
import pytest
from scipy.stats import binom

from bayesobs.analyses import ranks


def test_the_p_value_equals_a_count_over_all_possible_ranks():
    size, draws = 5, 3
    every = np.array(list(itertools.product(range(draws + 1), repeat=size)))
    below = np.stack([(every < k).sum(axis=1) for k in range(1, draws + 1)], axis=1)
    share = np.arange(1, draws + 1) / (draws + 1)
    statistic = np.minimum(binom.cdf(below, size, share), binom.sf(below - 1, size, share)).min(axis=1)
    for case in 0, 7, 100, 433, 1023:
        expected = np.mean(statistic <= statistic[case] * (1 + 1e-9))
        assert ranks.uniformity(every[case], draws) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("shift", "width"), [(0.5, 1.0), (0.0, 0.6), (0.0, 1.8)])
def test_a_displaced_narrow_or_wide_posterior_is_caught(shift, width):
    rng = np.random.default_rng(1)
    found = (rng.normal(shift, width, (200, 99)) < rng.normal(size=(200, 1))).sum(axis=1)
    assert ranks.uniformity(found, 99) < 1e-3


def test_uniform_ranks_leave_the_band_as_often_as_it_says():
    low, high = ranks.band(100, 99, 0.1)
    counts = np.array([ranks.counts_below(r, 99) for r in np.random.default_rng(2).integers(100, size=(4000, 100))])
    assert ((counts < low) | (counts > high)).any(axis=1).mean() == pytest.approx(0.1, abs=0.02)


def test_holm():
    np.testing.assert_allclose(ranks.holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])
