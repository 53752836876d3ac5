import choice_reference as reference
import numpy as np
import pytest
from choice_reference import FullObserver, one_cell
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayesobs import Mapping
from bayesobs.ops.choice import COLUMNS, choice_logp

SETTINGS = [0.5, 12, 1]
RNG = np.random.default_rng(0)
FIRST = np.exp(RNG.uniform(np.log(0.5), np.log(12), 30))
DATA = np.repeat([FIRST, FIRST * RNG.lognormal(0, 0.4, 30), RNG.integers(0, 2, 30)], 2, axis=1)
PLACES = np.linspace(-1, 1, 21)
PRIORS = {
    "falling": -3 * PLACES,
    "bimodal": np.logaddexp(-((PLACES - 0.4) ** 2) / 0.01, -((PLACES + 0.4) ** 2) / 0.02),
    "spiky": RNG.uniform(-12, 0, 21),
}
FREE = [*range(8), *range(len(COLUMNS), len(COLUMNS) + len(PLACES))]


def make_row(sds, log_weights, likelihood=(1, 1), bias=0.03, lapse=0.02):
    return np.r_[0.35, 0.9, sds, np.multiply(sds, likelihood), bias, lapse, 0.6, 11, 0.1, 0.4, log_weights]


def p_second(row, first, second, settings=SETTINGS):
    return np.exp(one_cell(choice_logp, row, [first, second, np.ones(len(first))], settings)[0])


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("sds", [(0.01, 0.015), (0.1, 0.25), (0.9, 0.1), (0.01, 1.5), (1.5, 1)])
def test_brute_force_agrees(sds, prior):
    row = make_row(sds, PRIORS[prior], likelihood=(1.2, 0.9))
    first = np.array([0.5, 2.5, 9])
    second = first * np.exp(min(np.hypot(*sds), 0.7) * np.array([1, 0.2, -1]))
    expected = [FullObserver(row, SETTINGS).p_second(*pair) for pair in zip(first, second, strict=True)]
    np.testing.assert_allclose(p_second(row, first, second), expected, rtol=0, atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.floats(0.01, 1.5), st.floats(0.01, 1.5), st.lists(st.floats(-12, 0), min_size=2, max_size=30))
def test_refining_changes_nothing_and_the_choices_sum_to_one(sd1, sd2, log_weights):
    row = make_row((sd1, sd2), log_weights)
    p_first = np.exp(one_cell(choice_logp, row, DATA * [[1], [1], [0]], SETTINGS)[0])
    np.testing.assert_allclose(1 - p_first, p_second(row, *DATA[:2], [0.5, 12, 2]), rtol=0, atol=1e-5)


@pytest.mark.parametrize("sds", [(1e-3, 1e-4), (2e-5, 3e-5), (1e-3, 1e-7), (1e-8, 2e-8)])
def test_with_hardly_any_noise_the_prior_does_not_matter(sds):
    row, z = make_row(sds, PRIORS["falling"], bias=0.0, lapse=0.0), np.linspace(-2.5, 2.5, len(FIRST))
    mapping = Mapping(SETTINGS[:2], *row[:2])
    second = mapping.inverse(mapping(FIRST) + z * np.hypot(*sds))
    logp, gradient = one_cell(choice_logp, row, [FIRST, second, np.ones(len(z))], SETTINGS)
    np.testing.assert_allclose(np.exp(logp), stats.norm.cdf(z), rtol=0, atol=3 * max(sds) + 1e-6)
    assert np.isfinite(gradient).all()
    if min(sds) > 1e-5:  # Below that, this slope is a difference of terms a million times its size, and rough.
        by_log_noise = -(z * stats.norm.pdf(z) / stats.norm.cdf(z)).sum()
        assert gradient[2:6] @ row[2:6] == pytest.approx(by_log_noise, rel=0.01)


def test_simulation_agrees():
    row = make_row((0.5, 0.15), PRIORS["bimodal"], lapse=0.1)
    first, second, rng = [1, 2.5, 8], [1.3, 2, 6], np.random.default_rng(1)
    for pair, p in zip(zip(first, second, strict=True), p_second(row, first, second), strict=True):
        reference.assert_frequency(FullObserver(row, SETTINGS).simulate(*pair, 10_000, rng), p)


@pytest.mark.parametrize(("sds", "lapse"), [((0.3, 0.1), 0.03), ((0.01, 0.015), 0), ((0.004, 0.012), 0)])
def test_a_gaussian_prior_gives_the_two_tone_observer_even_in_the_tails(sds, lapse):
    row = make_row(sds, np.zeros(61), lapse=lapse)
    row[11] = 2.5
    observer = FullObserver(row, SETTINGS)
    row[12:] = -0.5 * ((observer.means - 0.1) / 0.5) ** 2
    prior = 0.1, np.hypot(0.5, observer.spacing)
    expected = reference.two_tone_logp([*sds, *prior, *prior, 0.03, lapse], *observer.internal(DATA[:2]), DATA[2])
    values, gradient = one_cell(choice_logp, row, DATA, SETTINGS)
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-5)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("prior", PRIORS)
def test_only_unequal_noise_reveals_the_prior(prior):
    row = make_row((0.2, 0.2), PRIORS[prior], bias=0)
    first, second = FullObserver(row, SETTINGS).internal(DATA[:2])
    values, gradient = one_cell(choice_logp, row, DATA, SETTINGS)
    np.testing.assert_allclose(values, reference.probit_logp((second - first) / 0.08**0.5, DATA[2], 0.02), atol=1e-5)
    assert np.abs(gradient[12:]).max() < 1e-6
    assert np.abs(one_cell(choice_logp, make_row((0.1, 0.3), PRIORS[prior]), DATA, SETTINGS)[1][12:]).max() > 0.1


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("sds", [(0.05, 0.03), (0.1, 0.25), (1.2, 0.1)])
def test_gradient(sds, prior):
    row = make_row(sds, PRIORS[prior], likelihood=(1.2, 0.9))
    reference.assert_gradient(choice_logp, row, DATA, SETTINGS, FREE, tolerance=1e-4)


def test_gradient_far_in_the_tails():
    row = make_row((0.005, 0.01), PRIORS["falling"], lapse=0)
    assert one_cell(choice_logp, row, DATA, SETTINGS)[0].min() < -700
    reference.assert_gradient(choice_logp, row, DATA, SETTINGS, range(7), tolerance=1e-4)


@pytest.mark.parametrize("lapse", [0, 0.02])
@pytest.mark.parametrize("prior", ["bimodal", "spiky"])
def test_the_gradient_integrates_to_the_value_along_a_path(prior, lapse):
    start = make_row((0.1, 0.2), PRIORS["falling"], lapse=lapse)
    end = make_row((0.8, 0.08), PRIORS[prior], likelihood=(0.8, 1.3), bias=-0.1, lapse=lapse)
    end[:2] = 2, 1.3
    assert reference.path_defect(choice_logp, start, end, DATA, SETTINGS, panels=100) < 1e-3


def test_cells_and_extremes():
    rows = [make_row((0.1, 0.25), PRIORS["falling"]), make_row((0.5, 0.1), PRIORS["bimodal"])]
    reference.assert_cells_are_independent(choice_logp, rows, DATA, SETTINGS)
    reference.assert_survives_extremes(choice_logp, rows[0][:17], DATA, SETTINGS)
