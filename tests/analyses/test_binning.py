import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesobs.analyses.binning import stimulus_bins, tame_moments


def test_jittered_levels_stay_whole_beside_strays():
    rng = np.random.default_rng(1)
    level = rng.choice(6, 2000, p=[0.05, 0.7, 0.05, 0.05, 0.05, 0.1])
    values = np.append(0.6 + 0.075 * level + rng.normal(0, 0.003, 2000), [0.64, 0.71, 9.0])
    assert (stimulus_bins(values)[:2000] == level).all()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=200))
def test_bins_are_ordered_few_and_full(values):
    bins = stimulus_bins(np.sort(values), most=5, fewest=3)
    assert (np.diff(bins) >= 0).all() and bins.max() < 5
    assert np.bincount(bins).min() >= min(3, len(values))


def test_only_wild_values_are_left_out():
    errors = np.random.default_rng(1).normal(size=200)
    np.testing.assert_allclose(tame_moments(np.append(errors, [1e300, -40])), [errors.mean(), errors.var(ddof=1)])
    rounded = np.array([0.0] * 16 + [1, 1, -1, 1])
    np.testing.assert_allclose(tame_moments(rounded), [rounded.mean(), rounded.var(ddof=1)])
    np.testing.assert_allclose(tame_moments(np.append(rounded, 1e4)), [rounded.mean(), rounded.var(ddof=1)])
