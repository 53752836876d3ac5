import choice_reference as reference
import numpy as np
import pytest
from choice_reference import one_cell
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesobs.ops.two_tone import COLUMNS, two_tone_logp

ROW = [0.12, 0.05, 6.9, 0.2, 6.95, 0.3, 0.02, 0.04]
RNG = np.random.default_rng(0)
DATA = np.repeat([*RNG.normal(6.9, 0.15, (2, 50)), RNG.integers(0, 2, 50)], RNG.integers(1, 4, 50), axis=1)
SDS = st.floats(1e-3, 10)


@settings(derandomize=True, deadline=None)
@given(SDS, SDS, SDS | st.sampled_from([0, np.inf]), SDS | st.just(np.inf), st.sampled_from([0, 1e-9, 0.1, 1]))
def test_values_match_the_formula(sd1, sd2, prior_sd1, prior_sd2, lapse):
    row = [sd1, sd2, 6.9, prior_sd1, 6.95, prior_sd2, 0.02, lapse]
    values, gradient = one_cell(two_tone_logp, row, DATA)
    np.testing.assert_allclose(values, reference.two_tone_logp(row, *DATA), rtol=1e-9, atol=1e-9)
    assert np.isfinite(gradient).all()


def test_gradient():
    assert len(COLUMNS) == len(ROW)
    reference.assert_gradient(two_tone_logp, ROW, DATA)
    assert reference.path_defect(two_tone_logp, ROW, [0.02, 0.2, 6.8, 0.05, 7, 1, -0.1, 0.3], DATA) < 1e-6


@pytest.mark.parametrize("prior_sd", [0, np.inf])
def test_gradient_at_the_limits_of_the_prior(prior_sd):
    row = np.array(ROW)
    row[3] = prior_sd
    reference.assert_gradient(two_tone_logp, row, DATA, columns=[0, 1, 2, 4, 5, 6, 7])


def test_gradient_far_in_the_tails_without_lapses():
    row = [0.001, 0.002, *ROW[2:7], 0]
    assert one_cell(two_tone_logp, row, DATA)[0].min() < -5000
    reference.assert_gradient(two_tone_logp, row, DATA, columns=range(7), tolerance=1e-5)


@pytest.mark.parametrize(("bias", "p_second"), [(0.1, 0.98), (0, 0.5), (-0.1, 0.02)])
def test_two_certain_priors_leave_only_their_means(bias, p_second):
    values, gradient = one_cell(two_tone_logp, [0.1, 0.1, 7, 0, 7, 0, bias, 0.04], DATA)
    np.testing.assert_allclose(np.exp(values), np.where(DATA[2], p_second, 1 - p_second))
    without_lapses = one_cell(two_tone_logp, [0.1, 0.1, 7, 0, 7, 0, bias, 0], DATA)
    assert np.isfinite(np.r_[gradient, *without_lapses]).all()


def test_cells_and_extremes():
    reference.assert_cells_are_independent(two_tone_logp, [ROW, np.multiply(ROW, 1.01)], DATA)
    reference.assert_survives_extremes(two_tone_logp, ROW, DATA)
    assert np.isnan(one_cell(two_tone_logp, [-0.1, *ROW[1:]], DATA)[0]).all()
