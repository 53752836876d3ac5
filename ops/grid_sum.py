"""The expected log likelihood: Σ weight × log p(response | stimulus) over a grid of stimuli × responses.

Each term is a product of a factor for the stimulus and one for the response, so the grid is a matrix product.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from bayesobs.ops.elementary import exp, larger, log
from bayesobs.ops.jit import Floats, Ints, allocating, inline, step
from bayesobs.ops.layout import EXPONENT, OUTLIER, SCALE, Cell
from bayesobs.ops.mapping import to_internal
from bayesobs.ops.pairs import item_weight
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


class _Tables(NamedTuple):
    """Rows for stimuli or responses. A row of terms is padded with zeros to a whole number of loop turns."""

    sensing: Floats
    weighted: Floats  # `sensing` times each term's height.
    reporting: Floats
    grid: Floats  # The densities, and then the derivatives with respect to them.
    outliers: Floats
    logs: Floats
    d_bells: Floats


@step
def _bells(bells: Floats, point: float, centres: Floats, inverse_sds: Floats) -> None:
    for k in range(len(centres)):
        z = (point - centres[k]) * inverse_sds[k]
        bells[k] = exp(larger(-0.5 * z * z, -300.0))  # So that a product of two is not subnormal.


@step
def _bells_pullback(
    bells: Floats, d_bells: Floats, point: float, centres: Floats, inverse_sds: Floats, by_z: Floats, by_zz: Floats
) -> None:
    for k in range(len(centres)):
        z = (point - centres[k]) * inverse_sds[k]
        by_z[k] += bells[k] * d_bells[k] * z
        by_zz[k] += bells[k] * d_bells[k] * z * z


@inline
def _four(count: int, first: int) -> tuple[int, int, int, int]:
    """Four indices from `first`, repeating the last one if they run out."""
    return first, min(first + 1, count - 1), min(first + 2, count - 1), min(first + 3, count - 1)


@step
def _times_vector(result: Floats, matrix: Floats, vector: Floats) -> None:
    """matrix @ vector. At these sizes BLAS spends longer on packing than on arithmetic."""
    for first in range(0, len(matrix), 4):
        a, b, c, d = _four(len(matrix), first)
        sum_a = sum_b = sum_c = sum_d = 0.0
        for k in range(len(vector)):
            sum_a += matrix[uint64(a), k] * vector[k]
            sum_b += matrix[uint64(b), k] * vector[k]
            sum_c += matrix[uint64(c), k] * vector[k]
            sum_d += matrix[uint64(d), k] * vector[k]
        result[a], result[b], result[c], result[d] = sum_a, sum_b, sum_c, sum_d


@step
def _times_matrix(result: Floats, vector: Floats, matrix: Floats) -> None:
    """vector @ matrix."""
    for k in range(len(result)):
        result[k] = 0.0
    for first in range(0, len(matrix), 4):
        a, b, c, d = _four(len(matrix), first)
        by_a, by_b, by_c, by_d = vector[a], vector[b] * (b > a), vector[c] * (c > b), vector[d] * (d > c)
        row_a, row_b, row_c, row_d = matrix[a], matrix[b], matrix[c], matrix[d]
        for k in range(len(result)):
            result[k] += by_a * row_a[k] + by_b * row_b[k] + by_c * row_c[k] + by_d * row_d[k]


@step
def _weigh(density: Floats, logs: Floats, data: Floats, items: Ints, weights: Floats, values: Floats) -> None:
    """Write one stimulus's weighted log densities, and turn `density` into its derivative."""
    mass = d_log_mass = 0.0
    for j in range(len(items)):
        mass += data[WIDTH, uint64(items[j])] * density[j]
    inverse_mass = 1.0 / mass if mass > 0.0 else 1.0
    for j in range(len(items)):
        logs[j], density[j] = log(density[j] * inverse_mass), 1.0 / density[j]
    for j in range(len(items)):
        item = uint64(items[j])
        values[item] = data[WEIGHT, item] * logs[j]
        d_log = data[WEIGHT, item] * item_weight(weights, item)
        density[j] *= d_log
        d_log_mass -= d_log
    if mass > 0.0:
        for j in range(len(items)):
            density[j] += d_log_mass * inverse_mass * data[WIDTH, uint64(items[j])]


@step
def _densities(
    tables: _Tables, terms: Floats, row: Floats, cell: Cell, data: Floats, items: Ints, weights: Floats, values: Floats
) -> None:
    responses, heights = len(tables.reporting), terms[HEIGHT]
    for j in range(responses):
        _bells(tables.reporting[j], data[RESPONSE, items[j]], terms[MEAN], terms[KEENNESS])
        tables.outliers[j] = outlier_density(cell, data[RESPONSE, items[j]])
    for i in range(len(tables.sensing)):
        own = items[i * responses : (i + 1) * responses]
        sensing, weighted, density = tables.sensing[i], tables.weighted[i], tables.grid[i]
        t = to_internal(cell.mapping, log(data[STIMULUS, own[0]]))[0]
        _bells(sensing, t, terms[PLACE], terms[SHARPNESS])
        for k in range(len(heights)):
            weighted[k] = sensing[k] * heights[k]
        _times_vector(density, tables.reporting, weighted)
        for j in range(responses):
            density[j] += row[OUTLIER] * tables.outliers[j] + LEAST_DENSITY
        _weigh(density, tables.logs, data, own, weights, values)


@step
def _densities_pullback(
    tables: _Tables, terms: Floats, cell: Cell, data: Floats, items: Ints, gradient: Floats
) -> None:
    responses, d_bells = len(tables.reporting), tables.d_bells
    places, sharpness, sums = terms[PLACE], terms[SHARPNESS], terms[SUM]
    for i in range(len(tables.sensing)):
        sensing, weighted, d_density = tables.sensing[i], tables.weighted[i], tables.grid[i]
        t, by_scale, by_exponent = to_internal(cell.mapping, log(data[STIMULUS, items[i * responses]]))
        _times_matrix(d_bells, d_density, tables.reporting)
        _bells_pullback(sensing, d_bells, t, places, sharpness, terms[SUM_U], terms[SUM_UU])
        d_t = d_outlier = 0.0
        for k in range(len(sums)):
            sums[k] += sensing[k] * d_bells[k]
            d_t -= weighted[k] * d_bells[k] * (t - places[k]) * sharpness[k] * sharpness[k]
        for j in range(responses):
            d_outlier += d_density[j] * tables.outliers[j]
        gradient[SCALE] += d_t * by_scale
        gradient[EXPONENT] += d_t * by_exponent
        gradient[OUTLIER] += d_outlier
    for j in range(responses):
        _times_matrix(d_bells, tables.grid[:, j], tables.sensing)
        response = data[RESPONSE, items[j]]
        _bells_pullback(
            tables.reporting[j], d_bells, response, terms[MEAN], terms[KEENNESS], terms[SUM_Z], terms[SUM_ZZ]
        )


@allocating
def grid_log_densities(
    terms: Floats, row: Floats, cell: Cell, data: Floats, items: Ints, weights: Floats, values: Floats, gradient: Floats
) -> None:
    responses = 1
    while responses < len(items) and data[STIMULUS, items[responses]] == data[STIMULUS, items[0]]:
        responses += 1
    stimuli, width = len(items) // responses, (terms.shape[1] + 31) // 32 * 32
    if stimuli * responses != len(items):
        raise ValueError("Every stimulus of a cell's grid must have the same responses.")
    by_term, by_response = np.zeros((2 * stimuli + responses + 1, width)), np.empty((stimuli + 2, responses))
    tables = _Tables(
        by_term[:stimuli],
        by_term[stimuli : 2 * stimuli],
        by_term[2 * stimuli : -1],
        by_response[:-2],
        by_response[-2],
        by_response[-1],
        by_term[-1],
    )
    _densities(tables, terms, row, cell, data, items, weights, values)
    if len(weights) > 0:
        _densities_pullback(tables, terms, cell, data, items, gradient)
