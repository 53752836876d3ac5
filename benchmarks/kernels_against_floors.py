"""Each kernel's time over its floor: the exp and Φ evaluations that its job needs, at their measured cost.

Counts are those of the plain method at the same accuracy. A logarithm counts as an exp.
"""

from functools import partial
from typing import Any

import kernel_cases as cases
import numpy as np
from numba import njit

from bayesobs.ops import choice, estimation, memory, responses, two_tone
from bayesobs.ops.elementary import exp, normal_cdf_pdf
from bayesobs.ops.kernel_op import run

TRIALS = 2_000


@njit(fastmath={"contract", "reassoc", "nsz", "arcp"}, error_model="numpy")
def repeat(values: Any, results: Any, cumulative: bool) -> None:
    for _ in range(100):
        if cumulative:
            for i in range(len(values)):
                results[i] += normal_cdf_pdf(values[i])[0]
        else:
            for i in range(len(values)):
                results[i] += exp(values[i])


def jobs() -> dict[str, tuple[Any, int, int]]:
    """Each job's call, and its counts of exp and Φ."""
    rng, one_cell = np.random.default_rng(0), (np.arange(TRIALS), np.array([0, TRIALS]), np.ones(1))
    pairs = np.array([*rng.uniform(1, 3, (2, TRIALS)), rng.integers(2, size=TRIALS), np.zeros(TRIALS)])
    lattice_row = np.array([[0.3, 1.0, 0.3, 0.15, 0.3, 0.15, 0.0, 0.02, 1.0, 3.0, 0.25, 0.0, *np.zeros(15)]])
    found = {}

    # 32 measurement and 28 lapse nodes. An estimate takes two passes over the components, and a trial five
    # more evaluations for its mapping and logarithm.
    fit = responses.observers(**cases.FIT_FIXED, **cases.FIT_FREE)
    for count in (200, TRIALS, 20_000):
        response, stimulus = cases.trials(count)
        inputs = np.array([stimulus, response]), *responses.arrange(fit, None, stimulus, response), np.ones(1)
        call = partial(run, estimation.observe, fit.rows, fit.asking(estimation.LOG_DENSITY), *inputs)
        found[f"estimation, {count:,} trials"] = call, count * (32 + 28 + 5) + (2 * 32 + 28) * 25, 0

    # In each of two conditions: 28 and 20 nodes, 60 components, 11 stimuli and 32 responses.
    bsl = cases.bsl_observers(cases.BSL_FREE)
    inputs = cases.bsl_grid().reshape(4, -1), np.arange(704), np.array([0, 352, 704]), np.ones(1)
    call = partial(run, estimation.observe, bsl.rows, bsl.asking(estimation.EXPECTED_LOG_DENSITY), *inputs)
    found["grid, BSL"] = call, 2 * (2 * 28 * 60 + 20 * 15 + 11 * 2 * 28 + 32 * (28 + 20) + 11 * 32), 0

    row, none = np.array([[0.3, 0.15, 2.0, 0.6, 2.0, 0.6, 0.0, 0.02]]), np.empty(0)
    found["two-tone"] = partial(run, two_tone.two_tone_logp, row, none, pairs[:3], *one_cell), TRIALS, TRIALS
    row = np.array([[0.3, 0.4, 0.0, 0.02]])
    found["memory"] = partial(run, memory.memory_logp, row, none, pairs, *one_cell), TRIALS, TRIALS

    # 16 boundary nodes for each trial, with seven evaluations for its mapping and logarithm; and two passes
    # over 15 × 15 pairs of components at each of the boundary's 35 nodes.
    call = partial(run, choice.choice_logp, lattice_row, np.array([1.0, 3.0, 1.0]), pairs[:3], *one_cell)
    found["choice"] = call, TRIALS * (16 + 7), TRIALS * 16 + 2 * 35 * 15 * 15
    return found


def main() -> None:
    values, results, found = np.linspace(-4, 4, 1024), np.zeros(1024), jobs()
    units = (partial(repeat, values, results, cumulative) for cumulative in (False, True))
    exp_time, phi_time, *times = cases.microseconds(*units, *(job[0] for job in found.values()))
    exp_time, phi_time = exp_time / 102_400, phi_time / 102_400
    print(f"exp {1e3 * exp_time:.2f} ns, Φ {1e3 * phi_time:.2f} ns\n{'':30}       µs floor µs  ratio")
    for (name, (_, exps, phis)), time in zip(found.items(), times, strict=True):
        floor = exps * exp_time + phis * phi_time
        print(f"{name:30} {time:8.1f} {floor:8.1f} {time / floor:6.1f}")
