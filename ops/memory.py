"""The memory rival: no prior, but a trace of the first stimuli, M_n = η M_(n−1) + (1 − η) f1_n.

P0("second") = Φ((f2_n − M_n + bias) / σ)
"""

import numpy as np
from numba import uint64

from bayesobs.ops.jit import Floats, Ints, kernel, step
from bayesobs.ops.lapse import checked_lapse, probit_logp
from bayesobs.ops.pairs import item_weight, largest_cell

COLUMNS = ("readout_sd", "memory", "bias", "lapse")
_PLACE, _SECOND, _CHOICE = range(3)
_GAP, _SIDE, _WEIGHT, _LOGP, _D_GAP = range(5)
_KEPT, _BY_MEMORY, _D_TRACE = range(3)


@step
def _follow_trace(
    memory: float, shown: Floats, done: int, trace: float, data: Floats, items: Ints, steps: Floats, gap: Floats
) -> tuple[int, float]:
    """Carry the trace on from `done` stimuli through a cell's trials, and note each one's f2 − M."""
    for i in range(len(items)):
        item = uint64(items[i])
        while done <= data[_PLACE, item] and done < shown.shape[1]:
            n = uint64(done)
            first, fresh = shown[0, n], shown[1, n] != 0.0
            kept, lead = (0.0, 0.0) if fresh else (memory, trace - first)
            steps[_KEPT, n], steps[_BY_MEMORY, n], steps[_D_TRACE, n] = kept, lead, 0.0
            trace, done = first + kept * lead, done + 1
        gap[i] = data[_SECOND, item] - trace if done == data[_PLACE, item] + 1.0 else np.nan
    return done, trace


@step
def _read_out(row: Floats, trials: Floats, count: int, wanted: bool, gradient: Floats) -> None:
    precision, bias = 1.0 / row[0], row[2]
    lapse = checked_lapse(row[3], row[0] > 1e-50 and 0.0 <= row[1] <= 1.0 and abs(bias) < 1e100)
    gap, side, weight = trials[_GAP], trials[_SIDE], trials[_WEIGHT]
    logp, d_gap = trials[_LOGP], trials[_D_GAP]
    d_log_precision = d_bias = d_lapse = 0.0
    for i in range(count):
        scale = side[i] * precision
        z = scale * (gap[i] + bias)
        logp[i], by_z, by_lapse = probit_logp(z, lapse)
        d_z = weight[i] * by_z
        d_gap[i] = d_z * scale
        d_log_precision += d_z * z
        d_bias += d_z * scale
        d_lapse += weight[i] * by_lapse
    if wanted:
        gradient[0] -= d_log_precision * precision
        gradient[2] += d_bias
        gradient[3] += d_lapse


@step
def _trace_pullback(steps: Floats, bounds: Ints, gradient: Floats) -> None:
    """Each cell's η acts on the stimuli within its `bounds`, and through them on every later trace."""
    carried = 0.0
    for cell in range(len(gradient) - 1, -1, -1):
        d_memory = 0.0
        for back in range(bounds[cell + 1] - bounds[cell]):
            n = uint64(bounds[cell + 1] - 1 - back)
            d_trace = carried + steps[_D_TRACE, n]
            d_memory += d_trace * steps[_BY_MEMORY, n]
            carried = d_trace * steps[_KEPT, n]
        gradient[cell, 1] += d_memory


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
    """Cell kernel: ln P(choice). Rows hold COLUMNS.

    `settings` is every first stimulus in the order shown, missed trials included, and then for each a 1 if
    the trace starts anew there. `data` is (place in that order, second, choice). `order` follows the places,
    and the trace runs on from one cell into the next.
    """
    shown = settings.reshape((2, len(settings) // 2))
    trials, steps = np.empty((5, largest_cell(starts))), np.empty((3, shown.shape[1]))
    bounds, trace = np.zeros(len(starts), np.int64), 0.0
    for cell in range(len(rows)):
        items = order[starts[cell] : starts[cell + 1]]
        bounds[cell + 1], trace = _follow_trace(
            rows[cell, 1], shown, bounds[cell], trace, data, items, steps, trials[_GAP]
        )
        for i in range(len(items)):
            item = uint64(items[i])
            trials[_SIDE, i], trials[_WEIGHT, i] = 2.0 * data[_CHOICE, item] - 1.0, item_weight(weights, item)
        _read_out(rows[cell], trials, len(items), len(weights) > 0, gradient[cell])
        for i in range(len(items)):
            item = uint64(items[i])
            values[item] = trials[_LOGP, i]
            if 0.0 <= data[_PLACE, item] < bounds[cell + 1]:
                steps[_D_TRACE, uint64(data[_PLACE, item])] -= trials[_D_GAP, i]
    if len(weights):
        _trace_pullback(steps, bounds, gradient)
