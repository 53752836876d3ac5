"""The response density as a sum of terms, each a Gaussian in f(s) times a Gaussian in the response:

    p(r | s) = ε p_out(r) + Σ height × exp(−u²/2 − z²/2),
    u = (f(s) − place) × sharpness,  z = (r − mean) × keenness

There is a term for each measurement node and noise component, and one for each lapse node, which has
no sharpness. Whatever evaluates the density adds to each term's sums, and `pullback` takes them from there.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesobs.ops.elementary import INV_SQRT_2PI, exp
from bayesobs.ops.gain import MAX_LANES, Gain
from bayesobs.ops.jit import Floats, allocating, step
from bayesobs.ops.lanes import lanes_pullback
from bayesobs.ops.layout import EXPONENT, LAPSE, OUTLIER, SCALE, Cell, component, component_pullback, log_prior_weight
from bayesobs.ops.maximiser import solve_pullback
from bayesobs.ops.quadrature import BEFORE_JUMP, Curve, Node, Nodes, trace
from bayesobs.ops.report import report_pullback

# Rows of the table. With a = ∂ objective/∂p at each point, the sums are of a × exp(…) × 1, u, u², z and z².
HEIGHT, PLACE, SHARPNESS, MEAN, KEENNESS, SUM, SUM_U, SUM_UU, SUM_Z, SUM_ZZ = range(10)
# Far above the floor of `exp`, so that a density which has stopped falling has no gradient either.
LEAST_DENSITY = 1e-100
_NOISE_REACH, _LATTICE_REACH = 6.0, 5.5  # In SDs.


class Window(NamedTuple):
    """Where the density will be needed."""

    least_internal: float
    greatest_internal: float
    least_response: float
    greatest_response: float
    least_weber: float


@step
def place_nodes(nodes: Nodes, edges: Nodes, g: Gain, row: Floats, cell: Cell, window: Window) -> tuple[int, int]:
    """The number of measurement nodes, and of the lapse nodes that follow them. −1 if they do not fit."""
    start, end, narrowest = math.inf, -math.inf, math.inf
    for i in range(cell.noise.size):
        _, mean, sd = component(row, cell.noise, i)
        start, end, narrowest = (
            min(start, mean - _NOISE_REACH * sd),
            max(end, mean + _NOISE_REACH * sd),
            min(narrowest, sd),
        )
    least, greatest, weber = window.least_response, window.greatest_response, window.least_weber
    curve = Curve(
        window.least_internal + start, window.greatest_internal + end, narrowest, False, least, greatest, weber
    )
    sensed = trace(nodes, edges, g, row, cell, curve)
    if sensed < 0:
        return -1, -1
    if row[LAPSE] == 0.0:
        return sensed, 0
    last, past = cell.first + (cell.lattice_size - 1) * cell.spacing, _LATTICE_REACH * cell.spacing
    curve = Curve(cell.first - past, last + past, cell.spacing, True, least, greatest, weber)
    return sensed, trace(nodes[sensed:], edges, g, row, cell, curve)


@allocating
def make_terms(sensed: Nodes, lapsed: Nodes, row: Floats, cell: Cell) -> tuple[Floats, Floats]:
    """The table of terms, and each lattice component's density at each lapse node."""
    terms = np.zeros((10, len(sensed) * cell.noise.size + len(lapsed)))
    densities = np.empty((cell.lattice_size, len(lapsed)))
    _fill_sensed(terms, sensed, row, cell)
    _fill_lapsed(terms, densities, lapsed, row, cell)
    return terms, densities


@step
def _fill_sensed(terms: Floats, sensed: Nodes, row: Floats, cell: Cell) -> None:
    share = (1.0 - row[OUTLIER]) * (1.0 - row[LAPSE]) * INV_SQRT_2PI**2
    for i in range(cell.noise.size):
        weight, mean, sd = component(row, cell.noise, i)
        for n in range(len(sensed)):
            node, k = sensed[n], i * len(sensed) + n
            terms[HEIGHT, k] = share * weight * node.weight / (sd * node.sd)
            terms[PLACE, k], terms[SHARPNESS, k] = node.x - mean, 1.0 / sd
            terms[MEAN, k], terms[KEENNESS, k] = node.mean, 1.0 / node.sd


@step
def _fill_lapsed(terms: Floats, densities: Floats, lapsed: Nodes, row: Floats, cell: Cell) -> None:
    first = terms.shape[1] - len(lapsed)
    places, heights = terms[PLACE, first:], terms[HEIGHT, first:]
    for n in range(len(lapsed)):
        places[n] = (lapsed[n].x - cell.first) / cell.spacing
    for m in range(cell.lattice_size):
        log_weight, density = log_prior_weight(row, cell, m), densities[m]
        for n in range(len(lapsed)):
            density[n] = exp(log_weight - 0.5 * (places[n] - m) ** 2)
            heights[n] += density[n]
    share = (1.0 - row[OUTLIER]) * row[LAPSE] * INV_SQRT_2PI**2 / cell.spacing
    for n in range(len(lapsed)):
        heights[n] *= share * lapsed[n].weight / lapsed[n].sd
        terms[MEAN, first + n], terms[KEENNESS, first + n] = lapsed[n].mean, 1.0 / lapsed[n].sd


@step
def _estimate_pullback(node: Node, row: Floats, gradient: Floats) -> float:
    """From a node's response mean and SD back to its internal estimate."""
    d_s = report_pullback(row, gradient, node.s, node.sd, node.d_mean, node.d_log_sd)
    gradient[SCALE] += d_s * node.s_by_scale
    gradient[EXPONENT] += d_s * node.s_by_exponent
    return d_s * node.s_by_t


@step
def sensed_pullback(terms: Floats, sensed: Nodes, g: Gain, row: Floats, cell: Cell, gradient: Floats) -> None:
    share = (1.0 - row[OUTLIER]) * (1.0 - row[LAPSE]) * INV_SQRT_2PI**2
    for i in range(cell.noise.size):
        weight, _, sd = component(row, cell.noise, i)
        total = along = spread = 0.0
        for n in range(len(sensed)):
            node, k = sensed[n], i * len(sensed) + n
            height = terms[HEIGHT, k]
            total += height * terms[SUM, k]
            along += height * terms[SUM_U, k]
            spread += height * terms[SUM_UU, k]
            node.d_weight += terms[SUM, k] * share * weight / (sd * node.sd)
            node.d_mean += height * terms[SUM_Z, k] / node.sd
            node.d_log_sd += height * (terms[SUM_ZZ, k] - terms[SUM, k])
        component_pullback(row, gradient, cell.noise, i, total, -along / sd, (spread - total) / sd)
        gradient[LAPSE] -= total / max(1.0 - row[LAPSE], 1e-300)
        gradient[OUTLIER] -= total / max(1.0 - row[OUTLIER], 1e-300)
    d_log_height, lanes = 0.0, 0
    for n in range(len(sensed)):
        node = sensed[n]
        if node.kind == BEFORE_JUMP:
            # A jump lies where its two peaks are equally high. Moving it swaps one integrand for the other.
            d_log_height = (sensed[n + 1].d_weight - node.d_weight) / (node.rise - sensed[n + 1].rise)
        d_t = _estimate_pullback(node, row, gradient)
        if node.bend != 0.0:
            g.lane_x[lanes], g.lane_y[lanes], g.lane_pull[lanes] = node.x, node.y, -d_t / node.bend
            lanes += 1
        elif d_t != 0.0 or d_log_height != 0.0:
            solve_pullback(g, cell, node.x, node.y, d_t, d_log_height, gradient)
        d_log_height = -d_log_height if node.kind == BEFORE_JUMP else 0.0
        if lanes == MAX_LANES or (lanes > 0 and n == len(sensed) - 1):
            lanes_pullback(g, lanes)
            lanes = 0


@step
def lapsed_pullback(
    terms: Floats, densities: Floats, lapsed: Nodes, row: Floats, cell: Cell, gradient: Floats
) -> tuple[float, float]:
    """Returns the derivatives for the lattice's first mean and spacing."""
    if len(lapsed) == 0:
        return 0.0, 0.0
    first = terms.shape[1] - len(lapsed)
    places, d_density = terms[PLACE, first:], terms[SUM_U, first:]
    share = (1.0 - row[OUTLIER]) * row[LAPSE] * INV_SQRT_2PI**2 / cell.spacing
    total = d_first = d_spacing = 0.0
    for n in range(len(lapsed)):
        node, k = lapsed[n], first + n
        height = terms[HEIGHT, k]
        total += height * terms[SUM, k]
        d_density[n] = terms[SUM, k] * share * node.weight / node.sd
        node.d_mean = height * terms[SUM_Z, k] / node.sd
        node.d_log_sd = height * (terms[SUM_ZZ, k] - terms[SUM, k])
        _estimate_pullback(node, row, gradient)
    for m in range(cell.lattice_size):
        d_log_weight = along = spread = 0.0
        density = densities[m]
        for n in range(len(lapsed)):
            part = d_density[n] * density[n]
            d_log_weight += part
            along += part * (places[n] - m)
            spread += part * (places[n] - m) ** 2
        gradient[cell.weights_start + m] += d_log_weight - total * exp(log_prior_weight(row, cell, m))
        d_first += along
        d_spacing += m * along + spread - d_log_weight
    gradient[LAPSE] += total / row[LAPSE]
    gradient[OUTLIER] -= total / max(1.0 - row[OUTLIER], 1e-300)
    return d_first / cell.spacing, d_spacing / cell.spacing
