"""Responses that an observer would give: their moments, and simulated trials."""

import math

from bayesobs.ops.elementary import exp, log
from bayesobs.ops.gain import Gain
from bayesobs.ops.jit import Floats, Ints, step
from bayesobs.ops.layout import LAPSE, OUTLIER, Cell, component, log_prior_weight
from bayesobs.ops.mapping import to_internal, to_task
from bayesobs.ops.maximiser import solve, to_estimate
from bayesobs.ops.report import OUTLIER_DEGREES, outlier_centre_scale, report
from bayesobs.ops.terms import HEIGHT, KEENNESS, MEAN, PLACE, SHARPNESS


@step
def moments(terms: Floats, row: Floats, cell: Cell, data: Floats, items: Ints, values: Floats) -> None:
    """`data` rows are the stimulus, and 0 for the response's mean or 1 for its SD."""
    centre, scale = outlier_centre_scale(cell)
    outlier_variance = scale * scale * OUTLIER_DEGREES / (OUTLIER_DEGREES - 2.0)
    for k in range(terms.shape[1]):
        terms[KEENNESS, k] = 1.0 / terms[KEENNESS, k]
    sds, s, mean, sd = terms[KEENNESS], math.nan, 0.0, 0.0
    for position in range(len(items)):
        item = items[position]
        if data[0, item] != s:
            s = data[0, item]
            t = to_internal(cell.mapping, log(s))[0]
            # Errors are taken about a likely response, so that the variance does not cancel away.
            pivot, mass, first, second = min(s, cell.high), 0.0, 0.0, 0.0
            for k in range(len(sds)):
                u, error = (t - terms[PLACE, k]) * terms[SHARPNESS, k], terms[MEAN, k] - pivot
                share = terms[HEIGHT, k] * sds[k] * exp(-0.5 * u * u)
                mass += share
                first += share * error
                second += share * (error * error + sds[k] * sds[k])
            observed = (1.0 - row[OUTLIER]) / mass if mass > 0.0 else 0.0
            bias = observed * first + row[OUTLIER] * (centre - pivot)
            square = observed * second + row[OUTLIER] * ((centre - pivot) ** 2 + outlier_variance)
            mean, sd = pivot + bias, math.sqrt(max(square - bias * bias, 0.0))
        values[item] = sd if data[1, item] > 0.0 else mean


@step
def _lapse_estimate(row: Floats, cell: Cell, uniform: float, normal: float) -> float:
    m = 0
    for m in range(cell.lattice_size):
        uniform -= exp(log_prior_weight(row, cell, m))
        if uniform < 0.0:
            break
    return cell.first + (m + normal) * cell.spacing


@step
def _sensed_estimate(g: Gain, row: Floats, cell: Cell, s: float, uniform: float, normal: float) -> float:
    x = t = to_internal(cell.mapping, log(s))[0]
    for i in range(cell.noise.size):
        weight, mean, sd = component(row, cell.noise, i)
        x, uniform = t + mean + sd * normal, uniform - weight
        if uniform < 0.0:
            break
    return to_estimate(cell, solve(g, cell, x, x)[0])[0]


@step
def simulate(g: Gain, row: Floats, cell: Cell, data: Floats, items: Ints, values: Floats) -> None:
    """`data` rows are the stimulus and its random draws: two uniform, two normal and one from Student's t."""
    centre, scale = outlier_centre_scale(cell)
    for position in range(len(items)):
        item = items[position]
        kind, which, sensed = data[1, item], data[2, item], data[3, item]
        if kind < row[OUTLIER]:
            values[item] = centre + scale * data[5, item]
            continue
        if kind < row[OUTLIER] + (1.0 - row[OUTLIER]) * row[LAPSE]:
            t = _lapse_estimate(row, cell, which, sensed)
        else:
            t = _sensed_estimate(g, row, cell, data[0, item], which, sensed)
        mean, sd = report(row, cell, to_task(cell.mapping, t)[0])
        values[item] = mean + sd * data[4, item]
