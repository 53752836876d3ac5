import choice_reference as reference
import numpy as np
import pytest
from choice_reference import one_cell

from bayesobs.ops.memory import COLUMNS, memory_logp
from bayesobs.ops.two_tone import two_tone_logp

ROW = [0.1, 0.4, 0.02, 0.04]
RNG = np.random.default_rng(0)
DATA = np.array(
    [*RNG.normal(6.9, 0.15, (2, 90)), RNG.choice([0, 0, 1, 1, np.nan], 90), np.arange(90) % 30 == 0]
)


@pytest.mark.parametrize("row", [ROW, [0.002, 0.9, 0, 0], [0.3, 1, -0.1, 0.5]])
def test_missed_trials_update_the_trace_and_score_zero(row):
    sd, memory, bias, lapse = row
    z = (DATA[1] - reference.trace(memory, DATA[0], DATA[3]) + bias) / sd
    expected = np.where(np.isnan(DATA[2]), 0, reference.probit_logp(z, np.nan_to_num(DATA[2]), lapse))
    values, gradient = one_cell(memory_logp, row, DATA)
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=1e-9)
    assert np.isfinite(gradient).all()


def test_no_memory_is_the_observer_with_no_prior():
    data = np.nan_to_num(DATA)
    expected = one_cell(two_tone_logp, [0.3, 0.4, 0, np.inf, 0, np.inf, 0.02, 0.04], data[:3])[0]
    np.testing.assert_allclose(one_cell(memory_logp, [0.5, 0, 0.02, 0.04], data)[0], expected)


def test_simulation_agrees():
    sd, memory, bias, lapse = ROW
    p_second = np.exp(one_cell(memory_logp, ROW, [*DATA[:2], np.ones(90), DATA[3]])[0])
    rng = np.random.default_rng(1)
    read_out = rng.normal(reference.trace(memory, DATA[0], DATA[3]), sd, (20_000, 90))
    chosen = np.where(
        rng.random(read_out.shape) < lapse, rng.random(read_out.shape) < 0.5, DATA[1] + bias > read_out
    )
    for choices, p in zip(chosen.T, p_second, strict=True):
        reference.assert_frequency(choices, p)


def test_gradient():
    assert len(COLUMNS) == len(ROW)
    reference.assert_gradient(memory_logp, ROW, DATA)
    reference.assert_gradient(memory_logp, [0.002, 0.5, 0, 0], DATA, columns=range(3), tolerance=1e-5)
    assert reference.path_defect(memory_logp, ROW, [0.03, 0.95, -0.1, 0.3], DATA) < 1e-6


def test_cells_and_extremes():
    reference.assert_cells_are_independent(memory_logp, [ROW, np.multiply(ROW, 1.5)], DATA)
    reference.assert_survives_extremes(memory_logp, ROW, np.nan_to_num(DATA))
