"""The expected log likelihood: Σ weight × log p(response | stimulus) over a grid of stimuli × responses.

Each term is a product of a factor for the stimulus and one for the response, so the grid is a matrix product.
"""

import numpy as np

from bayesobs.ops.elementary import exp, larger, log
from bayesobs.ops.jit import Floats, Ints, allocating, step
from bayesobs.ops.layout import EXPONENT, OUTLIER, SCALE, Cell
from bayesobs.ops.mapping import to_internal
from bayesobs.ops.report import outlier_density
from bayesobs.ops.terms import (
    HEIGHT,
    KEENNESS,
    LEAST_DENSITY,
    MEAN,
    PLACE,
    SHARPNESS,
    SUM,
    SUM_U,
    SUM_UU,
    SUM_Z,
    SUM_ZZ,
)

# Rows of `data`. Items run through the responses for each distinct stimulus in turn. If the widths
# (quadrature weights) are not all zero, densities are renormalised over the responses.
STIMULUS, RESPONSE, WEIGHT, WIDTH = range(4)


@step
def _bells(bells: Floats, point: float, centres: Floats, inverse_sds: Floats) -> None:
    for k in range(len(bells)):
        z = (point - centres[k]) * inverse_sds[k]
        bells[k] = exp(larger(-0.5 * z * z, -300.0))  # So that a product of two is not subnormal.


@step
def _bells_pullback(
    bells: Floats,
    d_bells: Floats,
    point: float,
    centres: Floats,
    inverse_sds: Floats,
    by_z: Floats,
    by_zz: Floats,
) -> None:
    for k in range(len(bells)):
        z = (point - centres[k]) * inverse_sds[k]
        by_z[k] += bells[k] * d_bells[k] * z
        by_zz[k] += bells[k] * d_bells[k] * z * z


@step
def _weigh(density: Floats, data: Floats, items: Ints, weights: Floats, values: Floats) -> None:
    """Write one stimulus's weighted log densities, and turn `density` into its derivative."""
    mass = d_log_mass = 0.0
    for j in range(len(items)):
        mass += data[WIDTH, items[j]] * density[j]
        if len(weights) > 0:
            d_log_mass -= data[WEIGHT, items[j]] * weights[items[j] if len(weights) > 1 else 0]
    mass = mass if mass > 0.0 else 1.0
    for j in range(len(items)):
        item = items[j]
        values[item] = data[WEIGHT, item] * log(density[j] / mass)
        if len(weights) > 0:
            d_log = data[WEIGHT, item] * weights[item if len(weights) > 1 else 0]
            density[j] = d_log / density[j] + d_log_mass * data[WIDTH, item] / mass


@allocating
def grid_log_densities(
    terms: Floats,
    row: Floats,
    cell: Cell,
    data: Floats,
    items: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    responses, count = 1, terms.shape[1]
    while responses < len(items) and data[STIMULUS, items[responses]] == data[STIMULUS, items[0]]:
        responses += 1
    stimuli = len(items) // responses
    sensing, weighted, reporting = (
        np.empty((stimuli, count)),
        np.empty((stimuli, count)),
        np.empty((responses, count)),
    )
    outliers = np.empty(responses)
    for i in range(stimuli):
        t = to_internal(cell.mapping, log(data[STIMULUS, items[i * responses]]))[0]
        _bells(sensing[i], t, terms[PLACE], terms[SHARPNESS])
        for k in range(count):
            weighted[i, k] = sensing[i, k] * terms[HEIGHT, k]
    for j in range(responses):
        _bells(reporting[j], data[RESPONSE, items[j]], terms[MEAN], terms[KEENNESS])
        outliers[j] = outlier_density(cell, data[RESPONSE, items[j]])
    grid = np.dot(weighted, reporting.T)
    for i in range(stimuli):
        for j in range(responses):
            grid[i, j] += row[OUTLIER] * outliers[j] + LEAST_DENSITY
        _weigh(grid[i], data, items[i * responses : (i + 1) * responses], weights, values)
    if len(weights) == 0:
        return

    d_sensing, d_reporting = np.dot(grid, reporting), np.dot(grid.T, sensing)
    for i in range(stimuli):
        t, by_scale, by_exponent = to_internal(cell.mapping, log(data[STIMULUS, items[i * responses]]))
        _bells_pullback(
            sensing[i], d_sensing[i], t, terms[PLACE], terms[SHARPNESS], terms[SUM_U], terms[SUM_UU]
        )
        d_t = 0.0
        for k in range(count):
            terms[SUM, k] += sensing[i, k] * d_sensing[i, k]
            d_t -= weighted[i, k] * d_sensing[i, k] * (t - terms[PLACE, k]) * terms[SHARPNESS, k] ** 2
        gradient[SCALE] += d_t * by_scale
        gradient[EXPONENT] += d_t * by_exponent
        for j in range(responses):
            gradient[OUTLIER] += grid[i, j] * outliers[j]
    for j in range(responses):
        response = data[RESPONSE, items[j]]
        _bells_pullback(
            reporting[j], d_reporting[j], response, terms[MEAN], terms[KEENNESS], terms[SUM_Z], terms[SUM_ZZ]
        )
