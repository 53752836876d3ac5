"""The full observer's choices: a mapping, a lattice prior, and Gaussian noise in each interval.

A trial's measurements are a unit Gaussian about (u0, v0), in the coordinates of the decision boundary, so

    P0("second") = ∫ φ(u − u0) Φ(v0 − v*(u)) du

The trapezoid rule on the boundary's nodes, which all of a cell's trials share, converges exponentially.
"""

import math

import numpy as np

from bayesobs.ops.boundary import SOLVED, SQRT_HALF, Boundary, rotate, solve_boundary
from bayesobs.ops.elementary import INV_SQRT_2PI, exp, log
from bayesobs.ops.jit import Floats, Ints, allocating, inline, kernel, step
from bayesobs.ops.lapse import DEEPEST, lapsed_logp, tail
from bayesobs.ops.mapping import Mapping, lattice, lattice_pullback, make_mapping, scale_slope, to_internal
from bayesobs.ops.pairs import Trials, empty_trials, gather, scatter, starting_at
from bayesobs.ops.preference import (
    BY_BIAS,
    BY_FIRST_MEAN,
    BY_SPACING,
    BY_WEIGHTS,
    Components,
    Observer,
    empty_components,
    make_observer,
)

COLUMNS = (
    "mapping_scale",
    "mapping_exponent",
    "first_sd",
    "second_sd",
    "first_likelihood_sd",
    "second_likelihood_sd",
    "bias",
    "lapse",
    "prior_low",
    "prior_high",
    "prior_reach",
    "prior_margin",
)
_SCALE, _EXPONENT, _SDS, _BIAS, _LAPSE, _EXTENT, _WEIGHTS = 0, 1, 2, 6, 7, 8, len(COLUMNS)
_U, _V, _D_U, _D_V, _REACH = range(5)
_REACH_SQUARED = 29.0  # In u: leaves out 1e-7 of the noise.
_USUAL_REACH, _LONGEST_REACH = 6.4, 100.0
_SPARSE = 8.0 * _USUAL_REACH  # Trials this far apart, on average, share too few nodes to gain by it.


@step
def _valid(row: Floats) -> bool:
    valid = row[_SCALE] >= 0.0 and 0.0 <= row[_LAPSE] <= 1.0 and abs(row[_BIAS]) < 1e6
    for column in range(_EXPONENT, _BIAS):
        valid &= 1e-10 < row[column] < 1e6
    for column in range(_WEIGHTS, len(row)):
        valid &= row[column] < np.inf
    return valid and len(row) >= _WEIGHTS + 2 and 0.0 < row[_EXTENT] <= row[_EXTENT + 1]


@step
def _place(mapping: Mapping, observer: Observer, trials: Trials, count: int, points: Floats) -> None:
    """Each trial's (u0, v0)."""
    u, v = points[_U], points[_V]
    for i in range(count):
        first, second = (to_internal(mapping, log(trials.first[i]))[0], to_internal(mapping, log(trials.second[i]))[0])
        u[i], v[i] = rotate(observer, first, second)


@step
def _place_pullback(
    mapping: Mapping, observer: Observer, trials: Trials, count: int, points: Floats
) -> tuple[float, float, float, float]:
    """Derivatives with respect to every (u0, v0), as ones with respect to ln s0, d, σ1 and σ2."""
    d_u, d_v, sd1, sd2 = points[_D_U], points[_D_V], observer.first.sd, observer.second.sd
    d_log_scale = d_exponent = d_sd1 = d_sd2 = 0.0
    for i in range(count):
        first, first_by_scale, first_by_exponent = to_internal(mapping, log(trials.first[i]))
        second, second_by_scale, second_by_exponent = to_internal(mapping, log(trials.second[i]))
        d_first, d_second = SQRT_HALF * (d_u[i] - d_v[i]) / sd1, SQRT_HALF * (d_u[i] + d_v[i]) / sd2
        d_log_scale += d_first * first_by_scale + d_second * second_by_scale
        d_exponent += d_first * first_by_exponent + d_second * second_by_exponent
        d_sd1 -= d_first * first / sd1
        d_sd2 -= d_second * second / sd2
    return d_log_scale, d_exponent, d_sd1, d_sd2


@step
def _span(points: Floats, count: int) -> tuple[float, float]:
    """The range of u that the trials' integrals reach over; NaN if a trial has no finite place."""
    low, high = np.inf, -np.inf
    for i in range(count):
        if not abs(points[_U, i]) + abs(points[_V, i]) < 1e12:
            return np.nan, np.nan
        low, high = min(low, points[_U, i] - points[_REACH, i]), max(high, points[_U, i] + points[_REACH, i])
    return low, high


@step
def _set_reaches(boundary: Boundary, lapse: float, trials: Trials, count: int, points: Floats) -> None:
    """The less likely a choice, the farther along the boundary its probability may come from."""
    most = -2.0 * log(0.5 * lapse) if lapse > 1e-200 else _LONGEST_REACH * _LONGEST_REACH
    for i in range(count):
        node = int((points[_U, i] - boundary.start) / boundary.step + 0.5)
        shortfall = max(trials.side[i] * (boundary.height[node] - points[_V, i]), 0.0)
        points[_REACH, i] = math.sqrt(_REACH_SQUARED + min(shortfall * shortfall, most))


@step
def _depth(height: Floats, start: float, h: float, v0: float, side: float) -> float:
    """How far the exponent of a trial's largest term lies below DEEPEST."""
    least = np.inf
    for k in range(len(height)):
        along, across = start + h * k, min(side * (v0 - height[k]), 0.0)
        least = min(least, 0.5 * (along * along + across * across))
    return max(least - DEEPEST, 0.0)


@inline
def _term(along: float, across: float, depth: float) -> tuple[float, float]:
    """√2π e^depth φ(along) Φ(across), and its derivative with respect to `across`."""
    exponent = depth - 0.5 * along * along
    bell = exp(exponent - 0.5 * across * across)
    smaller = tail(across, bell)
    return (smaller if across < 0.0 else exp(exponent) - smaller), INV_SQRT_2PI * bell


@step
def _integrate(
    boundary: Boundary, lapse: float, trials: Trials, count: int, points: Floats, d_height: Floats, by_across: Floats
) -> float:
    """Each trial's ln P, and derivatives with respect to its (u0, v0) and v*. Returns the lapse's."""
    h, nodes, d_lapse = boundary.step, len(boundary.height), 0.0
    for i in range(count):
        u0, v0, side, reach = points[_U, i], points[_V, i], trials.side[i], points[_REACH, i]
        width = min((int(2.0 * reach / h) + 8) // 8 * 8, nodes)  # Whole vectors.
        begin = min(max(int((u0 - boundary.start) / h + 1.0) - width // 2, 0), nodes - width)
        height, start = boundary.height[begin : begin + width], boundary.start + begin * h - u0
        far = side * (v0 - height[width // 2]) < -25.0
        depth = _depth(height, start, h, v0, side) if far else 0.0

        total = by_u = by_v = 0.0
        for k in range(width):
            along = start + h * np.int32(k)
            term, slope = _term(along, side * (v0 - height[k]), depth)
            total, by_u, by_v, by_across[k] = total + term, by_u + along * term, by_v + slope, slope
        trials.logp[i], by_p0, by_lapse = lapsed_logp(h * INV_SQRT_2PI * total, depth, lapse)

        d_total = trials.weight[i] * by_p0 * h * INV_SQRT_2PI
        points[_D_U, i], points[_D_V, i] = d_total * by_u, d_total * side * by_v
        d_lapse += trials.weight[i] * by_lapse
        d_window = d_height[begin : begin + width]
        for k in range(width):
            d_window[k] -= d_total * side * by_across[k]
    return d_lapse


@step
def _boundary_pullback(boundary: Boundary, d_height: Floats, gradient: Floats) -> tuple[float, float]:
    """Add the effects through v* to `gradient`; return those of the lattice's first mean and spacing."""
    d_first_mean = d_spacing = 0.0
    for node in range(len(d_height)):
        slopes, d_v = boundary.slopes[node], d_height[node]
        for column in range(BY_BIAS + 1):
            gradient[_SDS + column] += d_v * slopes[column]
        for m in range(len(slopes) - BY_WEIGHTS):
            gradient[_WEIGHTS + m] += d_v * slopes[BY_WEIGHTS + m]
        d_first_mean += d_v * slopes[BY_FIRST_MEAN]
        d_spacing += d_v * slopes[BY_SPACING]
    return d_first_mean, d_spacing


@allocating
def _together(
    row: Floats,
    settings: Floats,
    trials: Trials,
    count: int,
    points: Floats,
    work: Components,
    wanted: bool,
    gradient: Floats,
) -> bool:
    """Fill in these trials' log probabilities and gradient from one stretch of boundary, or return False."""
    extent, log_prior, lapse = row[_EXTENT:_WEIGHTS], row[_WEIGHTS:], row[_LAPSE]
    mapping = make_mapping(row[_SCALE], row[_EXPONENT], settings[0], settings[1])
    first_mean, spacing = lattice(mapping, extent, len(log_prior))
    if not spacing > 0.0:
        return False
    observer = make_observer(row[_SDS:_BIAS], row[_BIAS], first_mean, spacing, log_prior, work)
    _place(mapping, observer, trials, count, points)

    for i in range(count):
        points[_REACH, i] = _USUAL_REACH
    low, high = _span(points, count)
    if high - low > _SPARSE * count:
        return False
    while True:  # Twice at most: a very unlikely choice can call for a longer stretch of the boundary.
        boundary = solve_boundary(observer, low, high, settings[2], wanted, work)
        if boundary.status != SOLVED:
            return False
        _set_reaches(boundary, lapse, trials, count, points)
        needed_low, needed_high = _span(points, count)
        if needed_low >= low and needed_high <= high:
            break
        low, high = min(low, needed_low) - 2.0, max(high, needed_high) + 2.0

    by_node = np.empty((2, len(boundary.height)))
    for node in range(len(boundary.height)):
        by_node[0, node] = 0.0
    d_lapse = _integrate(boundary, lapse, trials, count, points, by_node[0], by_node[1])
    if wanted:
        d_log_scale, d_exponent, d_sd1, d_sd2 = _place_pullback(mapping, observer, trials, count, points)
        d_first_mean, d_spacing = _boundary_pullback(boundary, by_node[0], gradient)
        lattice_scale, lattice_exponent = lattice_pullback(mapping, extent, len(log_prior), d_first_mean, d_spacing)
        gradient[_SCALE] += scale_slope(row[_SCALE], d_log_scale + lattice_scale)
        gradient[_EXPONENT] += d_exponent + lattice_exponent
        gradient[_SDS] += d_sd1
        gradient[_SDS + 1] += d_sd2
        gradient[_LAPSE] += d_lapse
    return True


@allocating
def _cell(
    row: Floats,
    settings: Floats,
    trials: Trials,
    count: int,
    points: Floats,
    work: Components,
    wanted: bool,
    gradient: Floats,
) -> bool:
    """Where the noise is so small that the trials lie far apart, each gets a stretch of its own."""
    if _together(row, settings, trials, count, points, work, wanted, gradient):
        return True
    for i in range(count):
        if not _together(row, settings, starting_at(trials, i), np.int64(1), points, work, wanted, gradient):
            return False
    return True


@kernel
def choice_logp(
    rows: Floats,
    settings: Floats,
    data: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    """Cell kernel: ln P(choice). Rows hold COLUMNS, then the prior's unnormalised log weights.

    `settings` is the stimulus range's two ends and a refinement, 1 by default, that divides the steps.
    `data` is (first, second, choice) in task units. Identical trials that are adjacent in `order` cost one.
    """
    trials = empty_trials(starts)
    points, work = np.empty((5, len(trials.first))), empty_components(max(rows.shape[1] - _WEIGHTS, 0))
    for cell in range(len(rows)):
        items, row = order[starts[cell] : starts[cell + 1]], rows[cell]
        count = gather(data, items, weights, trials)
        if count and not (
            _valid(row) and _cell(row, settings, trials, count, points, work, len(weights) > 0, gradient[cell])
        ):
            for i in range(count):
                trials.logp[i] = np.nan
            for column in range(len(row)):
                gradient[cell, column] = np.nan
        scatter(data, trials, items, values)
