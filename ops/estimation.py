"""The estimation observer's cell kernel. Every quantity shares it, so that it is compiled once."""

import math

import numpy as np

from bayesobs.ops.elementary import log
from bayesobs.ops.gain import GAIN, Gain, prepare, prepare_pullback
from bayesobs.ops.grid_sum import grid_log_densities
from bayesobs.ops.jit import Floats, Ints, allocating, kernel, step
from bayesobs.ops.layout import EXPONENT, EXTENT, LOSS_SCALE, MEASUREMENT, MIXTURES, SCALE, Cell, is_observer, read_cell
from bayesobs.ops.mapping import lattice_pullback, scale_slope, to_internal
from bayesobs.ops.maximiser import solve, solve_pullback, to_estimate
from bayesobs.ops.prediction import moments, simulate
from bayesobs.ops.quadrature import MAX_DEPTH, MAX_NODES, NODE
from bayesobs.ops.terms import Window, lapsed_pullback, make_terms, place_nodes, sensed_pullback
from bayesobs.ops.trial_sum import trial_log_densities

# The quantity asked for is the last setting. The first three have gradients.
ESTIMATE, LOG_DENSITY, EXPECTED_LOG_DENSITY, MOMENTS, SIMULATE = range(5)
_USUAL_NODES = 600


@step
def _estimates(
    g: Gain, row: Floats, cell: Cell, data: Floats, items: Ints, weights: Floats, values: Floats, gradient: Floats
) -> None:
    for position in range(len(items)):
        item = items[position]
        x = data[0, item] + row[MEASUREMENT]
        y, slope = solve(g, cell, x, x)
        values[item], t_by_y = to_estimate(cell, y)
        if len(weights) > 0:
            weight = weights[item if len(weights) > 1 else 0]
            gradient[MEASUREMENT] += weight * t_by_y * slope
            solve_pullback(g, cell, x, y, weight, 0.0, gradient)


@step
def _window(cell: Cell, data: Floats, items: Ints, quantity: int) -> Window:
    s_low, s_high, r_low, r_high = math.inf, 0.0, math.inf, -math.inf
    for position in range(len(items)):
        s, r = data[0, items[position]], data[1, items[position]]
        s_low, s_high, r_low, r_high = min(s_low, s), max(s_high, s), min(r_low, r), max(r_high, r)
    t_low, t_high = to_internal(cell.mapping, log(s_low))[0], to_internal(cell.mapping, log(s_high))[0]
    if quantity == MOMENTS:
        return Window(t_low, t_high, -math.inf, math.inf, 0.05)
    return Window(t_low, t_high, r_low, r_high, 0.0)


@allocating
def _integrate(
    g: Gain,
    row: Floats,
    cell: Cell,
    quantity: int,
    data: Floats,
    items: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> tuple[bool, float, float]:
    """Whether the nodes fitted, and the lapses' derivatives for the lattice's first mean and spacing."""
    window, edges = _window(cell, data, items, quantity), np.empty(MAX_DEPTH, dtype=NODE)
    for capacity in (_USUAL_NODES, MAX_NODES):
        nodes = np.empty(capacity, dtype=NODE)
        n_sensed, n_lapsed = place_nodes(nodes, edges, g, row, cell, window)
        if n_lapsed >= 0:
            break
    else:
        return False, 0.0, 0.0
    sensed, lapsed = nodes[:n_sensed], nodes[n_sensed : n_sensed + n_lapsed]
    terms, densities = make_terms(sensed, lapsed, row, cell)
    if quantity == LOG_DENSITY:
        trial_log_densities(terms, row, cell, data, items, weights, values, gradient)
    elif quantity == EXPECTED_LOG_DENSITY:
        grid_log_densities(terms, row, cell, data, items, weights, values, gradient)
    else:
        moments(terms, row, cell, data, items, values)
    if len(weights) == 0 or quantity == MOMENTS:
        return True, 0.0, 0.0
    sensed_pullback(terms, sensed, g, row, cell, gradient)
    d_first, d_spacing = lapsed_pullback(terms, densities, lapsed, row, cell, gradient)
    return True, d_first, d_spacing


@step
def _balance(log_weights: Floats, slopes: Floats) -> None:
    """Only differences of log weights matter, so their slopes sum to zero. Make that exact.

    Otherwise a prior with all its mass on one component has a slope of rounding error there, which the huge
    log weights of such a prior multiply.
    """
    heaviest, others = 0, 0.0
    for m in range(len(slopes)):
        heaviest = m if log_weights[m] > log_weights[heaviest] else heaviest
    slopes[heaviest] = 0.0
    for m in range(len(slopes)):
        others += slopes[m]
    slopes[heaviest] = -others


@step
def _finish_gradient(g: Gain, row: Floats, cell: Cell, d_first: float, d_spacing: float, gradient: Floats) -> None:
    more_first, more_spacing = prepare_pullback(g, row, cell, gradient)
    by_scale, by_exponent = lattice_pullback(
        cell.mapping, row[EXTENT:MIXTURES], cell.lattice_size, d_first + more_first, d_spacing + more_spacing
    )
    gradient[EXPONENT] += by_exponent
    _balance(row[cell.weights_start :], gradient[cell.weights_start :])
    # Until here, the scales' entries have held derivatives with respect to their logarithms.
    gradient[SCALE] = scale_slope(row[SCALE], gradient[SCALE] + by_scale)
    gradient[LOSS_SCALE] = scale_slope(row[LOSS_SCALE], gradient[LOSS_SCALE])


@kernel
def observe(
    rows: Floats,
    settings: Floats,
    data: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    """A cell whose row is no observer, or needs more than MAX_NODES nodes, gets −∞ for every value."""
    gains, quantity = np.empty(1, dtype=GAIN), int(settings[-1])
    for c in range(len(rows)):
        g, row, items = gains[0], rows[c], order[starts[c] : starts[c + 1]]
        cell = read_cell(row, settings)
        valid, d_first, d_spacing = len(items) > 0 and is_observer(row, cell), 0.0, 0.0
        if valid:
            prepare(g, row, cell)
            if quantity == ESTIMATE:
                _estimates(g, row, cell, data, items, weights, values, gradient[c])
            elif quantity == SIMULATE:
                simulate(g, row, cell, data, items, values)
            else:
                valid, d_first, d_spacing = _integrate(
                    g, row, cell, quantity, data, items, weights, values, gradient[c]
                )
        if not valid:
            for position in range(len(items)):
                values[items[position]] = -math.inf
        elif len(weights) > 0:
            _finish_gradient(g, row, cell, d_first, d_spacing, gradient[c])
