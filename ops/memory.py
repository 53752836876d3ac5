"""The memory rival: no prior, but a trace of the first stimuli, M_n = η M_(n−1) + (1 − η) f1_n.

P0("second") = Φ((f2_n − M_n + bias) / σ)
"""

import numpy as np
from numba import uint64

from bayesobs.ops.jit import Floats, Ints, kernel, step
from bayesobs.ops.lapse import checked_lapse, probit_logp
from bayesobs.ops.pairs import item_weight, largest_cell

COLUMNS = ("noise_sd", "memory", "bias", "lapse")
_GAP, _GAP_BY_MEMORY, _SIDE, _WEIGHT, _LOGP = range(5)


@step
def _follow_trace(memory: float, data: Floats, items: Ints, weights: Floats, trials: Floats) -> None:
    """Each trial's f2 − M and its derivative with respect to η. A missed trial gets a side of 0."""
    trace = by_memory = 0.0
    for i in range(len(items)):
        item = uint64(items[i])
        first, second, choice = data[0, item], data[1, item], data[2, item]
        if i == 0 or data[3, item] != 0.0:
            trace, by_memory = first, 0.0
        else:
            trace, by_memory = memory * trace + (1.0 - memory) * first, memory * by_memory + (trace - first)
        answered = choice == choice
        trials[_GAP, i] = second - trace if answered else 0.0
        trials[_GAP_BY_MEMORY, i] = -by_memory
        trials[_SIDE, i] = 2.0 * choice - 1.0 if answered else 0.0
        trials[_WEIGHT, i] = item_weight(weights, item) if answered else 0.0


@step
def _read_out(row: Floats, trials: Floats, count: int, wanted: bool, gradient: Floats) -> None:
    precision, bias = 1.0 / row[0], row[2]
    lapse = checked_lapse(row[3], row[0] > 1e-50 and 0.0 <= row[1] <= 1.0 and abs(bias) < 1e100)
    gap, gap_by_memory = trials[_GAP], trials[_GAP_BY_MEMORY]
    side, weight, logp = trials[_SIDE], trials[_WEIGHT], trials[_LOGP]
    d_log_precision = d_memory = d_bias = d_lapse = 0.0
    for i in range(count):
        scale = side[i] * precision
        z = scale * (gap[i] + bias)
        logp[i], by_z, by_lapse = probit_logp(z, lapse)
        d_z = weight[i] * by_z
        d_log_precision += d_z * z
        d_memory += d_z * scale * gap_by_memory[i]
        d_bias += d_z * scale
        d_lapse += weight[i] * by_lapse
    if wanted:
        gradient[0] -= d_log_precision * precision
        gradient[1] += d_memory
        gradient[2] += d_bias
        gradient[3] += d_lapse


@kernel
def memory_logp(
    rows: Floats,
    settings: Floats,
    data: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    """Cell kernel: ln P(choice). Rows hold COLUMNS; `data` is (first, second, choice, restart); no settings.

    A cell's items come in the order presented. The trace starts anew at the first and wherever `restart`
    is 1. An item whose choice is NaN updates the trace and has the value 0.
    """
    trials = np.empty((5, largest_cell(starts)))
    for cell in range(len(rows)):
        items = order[starts[cell] : starts[cell + 1]]
        _follow_trace(rows[cell, 1], data, items, weights, trials)
        _read_out(rows[cell], trials, len(items), len(weights) > 0, gradient[cell])
        for i in range(len(items)):
            values[uint64(items[i])] = trials[_LOGP, i] if trials[_SIDE, i] != 0.0 else 0.0
