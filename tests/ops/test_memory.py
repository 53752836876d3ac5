import choice_reference as reference
import numpy as np
import pytest
from choice_reference import one_cell

from bayesobs.ops.kernel_op import run
from bayesobs.ops.memory import COLUMNS, memory_logp
from bayesobs.ops.two_tone import two_tone_logp

ROW = [0.1, 0.4, 0.02, 0.04]
RNG = np.random.default_rng(0)
FIRST, SECOND = RNG.normal(6.9, 0.15, (2, 90))
RESTART = np.arange(90) % 30 == 0
SHOWN = np.concatenate([FIRST, RESTART])
PLACE = np.flatnonzero(RNG.random(90) < 0.8)  # The others were missed.
DATA = np.array([PLACE, SECOND[PLACE], RNG.integers(2, size=len(PLACE))])


@pytest.mark.parametrize("row", [ROW, [0.002, 0.9, 0, 0], [0.3, 1, -0.1, 0.5]])
def test_missed_trials_update_the_trace(row):
    sd, memory, bias, lapse = row
    z = (SECOND - reference.trace(memory, FIRST, RESTART) + bias)[PLACE] / sd
    values, gradient = one_cell(memory_logp, row, DATA, SHOWN)
    np.testing.assert_allclose(values, reference.probit_logp(z, DATA[2], lapse), rtol=1e-9, atol=1e-9)
    assert np.isfinite(gradient).all()


def test_no_memory_is_the_observer_with_no_prior():
    expected = one_cell(two_tone_logp, [0.3, 0.4, 0, np.inf, 0, np.inf, 0.02, 0.04], [FIRST[PLACE], *DATA[1:]])
    np.testing.assert_allclose(one_cell(memory_logp, [0.5, 0, 0.02, 0.04], DATA, SHOWN)[0], expected[0])


def test_simulation_agrees():
    sd, memory, bias, lapse = ROW
    p_second = np.exp(one_cell(memory_logp, ROW, [np.arange(90), SECOND, np.ones(90)], SHOWN)[0])
    rng = np.random.default_rng(1)
    read_out = rng.normal(reference.trace(memory, FIRST, RESTART), sd, (20_000, 90))
    chosen = np.where(rng.random(read_out.shape) < lapse, rng.random(read_out.shape) < 0.5, SECOND + bias > read_out)
    for choices, p in zip(chosen.T, p_second, strict=True):
        reference.assert_frequency(choices, p)


def test_gradient():
    assert len(COLUMNS) == len(ROW)
    reference.assert_gradient(memory_logp, ROW, DATA, SHOWN)
    reference.assert_gradient(memory_logp, [0.002, 0.5, 0, 0], DATA, SHOWN, range(3), tolerance=1e-5)
    assert reference.path_defect(memory_logp, ROW, [0.03, 0.95, -0.1, 0.3], DATA, SHOWN) < 1e-6


def test_the_trace_and_its_gradient_run_on_through_cells():
    rng, count = np.random.default_rng(2), len(PLACE)
    rows, starts = ROW * rng.uniform(0.5, 2, (5, 4)), [0, 3, 4, 4, 40, count]
    weights = rng.normal(size=count)

    def plain(rows):
        sd, memory, bias, lapse = np.repeat(rows, np.diff(starts), axis=0).T
        trace = FIRST.copy()
        for n in np.flatnonzero(~RESTART[: PLACE[-1] + 1]):
            kept = memory[np.searchsorted(PLACE, n)]
            trace[n] = kept * trace[n - 1] + (1 - kept) * FIRST[n]
        return reference.probit_logp(((SECOND - trace)[PLACE] + bias) / sd, DATA[2], lapse)

    values, gradient = run(memory_logp, rows, SHOWN, DATA, np.arange(count), starts, weights)
    np.testing.assert_allclose(values, plain(rows), rtol=1e-9)
    nudges = 1e-6 * np.eye(rows.size).reshape(-1, *rows.shape)
    slopes = [weights @ (plain(rows + nudge) - plain(rows - nudge)) / 2e-6 for nudge in nudges]
    np.testing.assert_allclose(gradient.ravel(), slopes, rtol=1e-5, atol=1e-6)


def test_extremes_and_trials_out_of_order():
    reference.assert_survives_extremes(memory_logp, ROW, DATA, SHOWN)
    assert np.isnan(one_cell(memory_logp, ROW, DATA[:, ::-1], SHOWN)[0][1:]).all()
