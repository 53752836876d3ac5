"""A lattice prior in task space. Rows are (s0, d), the lattice's extent, then log weights."""

import math

import numpy as np
from scipy import special

from bayesobs.ops.elementary import INV_SQRT_2PI, exp, larger, log
from bayesobs.ops.jit import Floats, kernel
from bayesobs.ops.mapping import lattice, make_mapping, map_values

WEIGHTS = 6


@kernel
def lattice_means(rows: Floats, low: float, high: float) -> Floats:
    """Each row's first lattice mean, spacing, and f(0)."""
    result = np.empty((3, len(rows)))
    for i in range(len(rows)):
        mapping = make_mapping(rows[i, 0], rows[i, 1], low, high)
        result[0, i], result[1, i] = lattice(mapping, rows[i, 2:WEIGHTS], rows.shape[1] - WEIGHTS)
        result[2, i] = mapping.floor
    return result


@kernel
def _log_lattice(log_weights: Floats, places: Floats) -> Floats:
    """ln Σ w_m N(place | m, 1), with each row's weights normalised."""
    result, tallest = np.zeros(places.shape), np.empty(places.shape[1])
    for i in range(len(places)):
        weights, place, total = log_weights[i], places[i], result[i]
        largest, mass = -1e300, 0.0
        for k in range(len(place)):
            tallest[k] = -1e300
        for m in range(len(weights)):
            largest = max(largest, weights[m])
            for k in range(len(place)):
                tallest[k] = larger(tallest[k], weights[m] - 0.5 * (place[k] - m) ** 2)
        for m in range(len(weights)):
            mass += exp(weights[m] - largest)
            for k in range(len(place)):
                total[k] += exp(weights[m] - 0.5 * (place[k] - m) ** 2 - tallest[k])
        for k in range(len(place)):
            total[k] = log(total[k]) + tallest[k] - largest + math.log(INV_SQRT_2PI / mass)
    return result


def _mapped(rows: Floats, span: tuple[float, float], given: Floats, inverse: bool) -> Floats:
    given = np.array(np.broadcast_to(given, (len(rows), given.shape[-1])), dtype=float, order="C")
    return map_values(rows[:, 0].copy(), rows[:, 1].copy(), float(span[0]), float(span[1]), given, inverse)


def _lattices(rows: Floats, span: tuple[float, float]) -> Floats:
    return lattice_means(np.array(rows, order="C"), float(span[0]), float(span[1]))[:, :, None]


def log_density(rows: Floats, span: tuple[float, float], stimuli: Floats) -> Floats:
    """ln p(s) = ln f′(s) q(f(s)) for each row, at positive stimuli. `span` is the stimulus range."""
    first, spacing, _ = _lattices(rows, span)
    t, slope = _mapped(rows, span, stimuli, inverse=False)
    return _log_lattice(rows[:, WEIGHTS:].copy(), (t - first) / spacing) + np.log(slope / spacing)


def log_positive_mass(rows: Floats, span: tuple[float, float]) -> Floats:
    """The log of each prior's share above f(0), as a column. The rest is an atom at a stimulus of 0."""
    first, spacing, floor = _lattices(rows, span)
    above = special.log_ndtr(np.arange(rows.shape[1] - WEIGHTS) - (floor - first) / spacing)
    return special.logsumexp(special.log_softmax(rows[:, WEIGHTS:], axis=1) + above, axis=1, keepdims=True)


def support_nodes(rows: Floats, span: tuple[float, float]) -> tuple[Floats, Floats, Floats]:
    """Nodes over the positive part of each row's lattice: stimuli, widths and the prior's shares."""
    size = rows.shape[1] - WEIGHTS
    abscissae, weights = np.polynomial.legendre.leggauss(2 * size + 8)
    first, spacing, floor = _lattices(rows, span)
    start = np.maximum((floor - first) / spacing, 0.0)
    places = start + (size - 1 - start) * 0.5 * (abscissae + 1.0)
    stimuli, slope = _mapped(rows, span, first + spacing * places, inverse=True)
    log_shares = _log_lattice(rows[:, WEIGHTS:].copy(), places)
    shares = weights * np.exp(log_shares - log_shares.max(axis=1, keepdims=True))
    return (stimuli, 0.5 * weights * (size - 1 - start) * spacing * slope, shares / shares.sum(axis=1, keepdims=True))


def moments(rows: Floats, span: tuple[float, float]) -> Floats:
    """Mean, SD, skewness and excess kurtosis over the positive part of each lattice. Shape (4, rows)."""
    stimuli, _, shares = support_nodes(rows, span)
    mean = np.vecdot(shares, stimuli)
    error = stimuli - mean[:, None]
    square = error * error
    variance = np.vecdot(shares, square)
    third, fourth = np.vecdot(shares * square, error), np.vecdot(shares * square, square)
    return np.array([mean, np.sqrt(variance), third / variance**1.5, fourth / variance**2 - 3.0])
