from functools import cache

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import entr

from bayesobs.ops.shapes import MAX_KURTOSIS, MAX_SKEW, check_moments, least_kurtosis, max_skew, unit_mixtures

SAMPLE = np.array([-2.9, -1.3, -0.4, 0.1, 0.6, 0.9, 1.7, 3.4])
both_centres = pytest.mark.parametrize("mode_at_zero", [False, True])


def region(skews, heights):
    """A grid over the region with its edges and corners, densest along the lower edge."""
    skew, height = np.meshgrid(np.linspace(-MAX_SKEW, MAX_SKEW, skews), np.linspace(0, 1, heights) ** 2)
    return skew.ravel(), ((1 - height) * least_kurtosis(skew) + height * MAX_KURTOSIS).ravel()


def around_gaussian(radii):
    sizes = np.concatenate([radii, [0.0], -np.asarray(radii)])
    return [axis.ravel() for axis in np.meshgrid(sizes, sizes)]


def everywhere(skews, heights):
    near = around_gaussian([1e-320, 1e-160, *np.logspace(-16, -1, 31)])
    return np.concatenate([region(skews, heights), near], axis=1)


def parts(mixtures):
    return mixtures[:, 0:2, None], mixtures[:, 2:4, None], mixtures[:, 4:6, None]


def density(mixtures, x, arrays=np):
    w, mean, sd = parts(mixtures)
    return (w / sd * arrays.exp(-0.5 * ((x - mean) / sd) ** 2)).sum(axis=1) / np.sqrt(2 * np.pi)


def density_slope(mixtures, x):
    w, mean, sd = parts(mixtures)
    return (w * (mean - x) / sd**3 * np.exp(-0.5 * ((x - mean) / sd) ** 2)).sum(axis=1)


def count_modes(mixtures):
    means = np.sort(mixtures[:, 2:4])
    x = np.linspace(means[:, 0] - 0.01, means[:, 1] + 0.01, 400, axis=1)
    rising = density_slope(mixtures, x[:, None]) > 0
    return (rising[:, :-1] & ~rising[:, 1:]).sum(axis=1)


def entropy(mixtures):
    x, spacing = np.linspace(-20, 20, 601, retstep=True)
    return entr(density(mixtures, x)).sum(axis=1) * spacing


def greatest_entropy(skew, kurtosis, weights=77):
    """Brute force over the weight and over every real root of the sextic in the second mean."""
    found = []
    for w in np.linspace(0.025, 0.975, weights):
        leading = 2 - 6 * w + 8 * w**2 - 6 * w**3 + 2 * w**4
        cubic = skew * (4 * w**2 - 12 * w**3 + 8 * w**4)
        roots = np.roots([leading, 0, 0, cubic, 3 * kurtosis * (w**3 - w**4), 0, -(w**4) * skew**2])
        for root in roots[roots.imag == 0].real:
            both, means = np.array([w, 1 - w]), np.array([-(1 - w) / w * root, root])
            variances = np.linalg.solve([both, 3 * both * means], [1 - both @ means**2, skew - both @ means**3])
            if variances.min() > 0.01:
                found.append([*both, *means, *np.sqrt(variances)])
    mixtures = np.array(found)
    assert np.allclose(moments(mixtures)[4], kurtosis + 3, atol=1e-4)
    return entropy(mixtures[count_modes(mixtures) == 1]).max()


def moments(mixtures):
    w, m, sd = parts(mixtures)
    powers = (1, m, m**2 + sd**2, m**3 + 3 * m * sd**2, m**4 + 6 * m**2 * sd**2 + 3 * sd**4)
    return np.array([(w * power).sum(axis=(1, 2)) for power in powers])


def assert_valid(skew, kurtosis):
    mixtures, centred = unit_mixtures(skew, kurtosis), unit_mixtures(skew, kurtosis, mode_at_zero=True)
    wanted = np.broadcast_arrays(1, 0, 1, np.atleast_1d(skew), kurtosis + 3)
    assert np.abs(moments(mixtures) - wanted).max() < 3e-11
    assert (count_modes(mixtures) == 1).all()
    assert mixtures[:, :2].min() >= 0.03
    assert 0.48 < mixtures[:, 4:].min() <= mixtures[:, 4:].max() < 3.02
    assert np.abs(density_slope(centred, 0.0)).max() < 1e-13
    change = centred - mixtures
    assert np.abs([*change[:, [0, 1, 4, 5]].T, change[:, 2] - change[:, 3]]).max() < 1e-14


@cache
def log_likelihood(mode_at_zero):
    """Compiled: each shape's log likelihood of SAMPLE, and its slopes in skew and kurtosis."""
    skew, kurtosis = pt.dvector(), pt.dvector()
    mixtures = unit_mixtures(skew, kurtosis, mode_at_zero=mode_at_zero)
    total = pt.log(density(mixtures, SAMPLE, pt)).sum(axis=1)
    return pytensor.function([skew, kurtosis], [total, *pt.grad(total.sum(), [skew, kurtosis])])


def test_moments_and_one_mode_on_a_dense_grid():
    assert_valid(*everywhere(121, 81))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.floats(least_kurtosis(0.0), MAX_KURTOSIS), st.floats(-1, 1))
def test_moments_and_one_mode_anywhere(kurtosis, share):
    skew = share * max_skew(kurtosis)
    check_moments(skew, kurtosis)
    assert_valid(skew, kurtosis)


def test_entropy_is_near_the_unimodal_maximum():
    skew, kurtosis = region(9, 9)
    skew = np.where(skew == 0, 1e-3, skew)  # The sextic degenerates at zero skew.
    kurtosis = np.maximum(kurtosis, least_kurtosis(skew))
    best = [greatest_entropy(*pair) for pair in zip(skew, kurtosis, strict=True)]
    assert np.abs(best - entropy(unit_mixtures(skew, kurtosis))).max() < 0.01


@both_centres
def test_the_gaussian_is_exact(mode_at_zero):
    assert unit_mixtures(0, 0, mode_at_zero=mode_at_zero).tolist() == [[0.5, 0.5, 0, 0, 1, 1]]
    assert np.isfinite(log_likelihood(mode_at_zero)([0.0], [0.0])).all()


@both_centres
def test_opposite_skews_mirror_the_density(mode_at_zero):
    skew, kurtosis = everywhere(21, 21)
    left, right = (unit_mixtures(sign * skew, kurtosis, mode_at_zero=mode_at_zero) for sign in (-1, 1))
    assert np.abs(density(left, -SAMPLE) - density(right, SAMPLE)).max() < 1e-13


@both_centres
@pytest.mark.parametrize(
    ("start", "end"),
    [
        ((0, -0.48), (0, 0.48)),
        ((-0.6, 0), (0.6, 0)),
        ((-0.3, -0.3), (0.3, 0.3)),
        ((-0.3, 1e-7), (0.3, 1e-7)),
        ((-1e-3, -1e-7), (1e-3, -1e-7)),
        ((1e-8, -0.1), (1e-8, 0.1)),
        ((-0.08, -0.47), (0.08, -0.47)),
        ((-1.5, 2.445), (1.5, 2.445)),
        ((-1.5, 6), (1.5, 6)),
        ((0, -0.48), (0.8, 0.48)),
        ((0.8, 0.48), (1.5, 2.445)),
        ((1.5, 2.445), (1.5, 6)),
    ],
)
def test_the_gradient_integrates_to_the_change(start, end, mode_at_zero):
    nodes, weights = np.polynomial.legendre.leggauss(200)
    # Each half of the path gets nodes crowded towards the middle, where it crosses an axis.
    offsets, lengths = ((nodes + 1) / 2) ** 4 / 2, weights * ((nodes + 1) / 2) ** 3
    way = np.subtract(end, start)
    points = start + np.concatenate([0.5 - offsets, 0.5 + offsets, [0, 1]])[:, None] * way
    total, *slopes = log_likelihood(mode_at_zero)(*points.T)
    assert (way @ slopes)[:-2] @ np.tile(lengths, 2) == pytest.approx(total[-1] - total[-2], abs=1e-8)


@both_centres
def test_the_gradient_tends_to_the_edgeworth_series_from_every_side(mode_at_zero):
    skew, kurtosis = around_gaussian([1e-320, 1e-160, *np.logspace(-16, -9, 15)])
    away = (skew != 0) | (kurtosis != 0)
    _, by_skew, by_kurtosis = log_likelihood(mode_at_zero)(skew[away], kurtosis[away])
    x = SAMPLE
    # The mode lies at −skew / 2.
    assert by_skew == pytest.approx(((x**3 - 3 * x) / 6 + mode_at_zero * x / 2).sum(), abs=5e-3)
    assert by_kurtosis == pytest.approx(((x**4 - 6 * x**2 + 3) / 24).sum(), abs=5e-3)


@both_centres
def test_the_gradient_is_continuous_across_both_axes(mode_at_zero):
    function, tiny = log_likelihood(mode_at_zero), np.full(40, 1e-11)
    kurtosis, skew = np.linspace(-0.48, 6, 40), np.linspace(-0.6, 0.6, 40)
    for side in (-tiny, 0 * tiny):
        np.testing.assert_allclose(function(side, kurtosis), function(tiny, kurtosis), atol=1e-5)
        np.testing.assert_allclose(function(skew, side), function(skew, tiny), atol=1e-5)


@pytest.mark.parametrize(
    ("skew", "kurtosis", "message"),
    [
        (1.5 + 1e-8, 4, "noise skew must lie between -1.5 and 1.5"),
        (-np.inf, 4, "skew must"),
        (np.nan, 0, "skew must"),
        (0, -0.48 - 1e-8, "between -0.48 and 6"),
        (-1, 0.8, "noise kurtosis .* between 0.82 and 6, not 0.8"),
        (0, 6 + 1e-8, "between -0.48 and 6"),
        (0, np.nan, "kurtosis .* not nan"),
    ],
)
def test_outside_the_region(skew, kurtosis, message):
    with pytest.raises(ValueError, match=message):
        check_moments(skew, kurtosis, "noise")
    mixtures = unit_mixtures([skew, 0.5], [kurtosis, 1], mode_at_zero=True)
    assert np.isnan(mixtures[0]).all()
    assert np.isfinite(mixtures[1]).all()


def test_rounding_past_an_edge_is_allowed():
    for skew, kurtosis in [(1.5 + 9e-10, 6 + 9e-10), (0, -0.48 - 9e-10), (-1.5, 2.445 - 9e-10)]:
        check_moments(skew, kurtosis)
        assert_valid(skew, kurtosis)


def test_max_skew_inverts_the_lower_edge():
    assert [max_skew(k) for k in (-0.48, 0.82, 6)] == pytest.approx([0, 1, 1.5])


@pytest.mark.parametrize("shape", [(), (1,), (3,), (None,)])
def test_tensors_broadcast_as_arrays_do(shape):
    skew, kurtosis = pt.tensor(shape=shape), np.array([0.0, 1.0, 4.0])
    value = np.full([size or 3 for size in shape], 0.4)
    mixtures = unit_mixtures(skew, kurtosis).eval({skew: value}, mode="FAST_COMPILE")
    np.testing.assert_array_equal(mixtures, unit_mixtures(0.4, kurtosis))


def test_tables_of_moments_are_refused():
    with pytest.raises(ValueError, match="one-dimensional"):
        unit_mixtures(np.zeros((2, 2)), 0)
