"""Nodes for integrating over measurements, or over the estimates that lapses draw.

The estimate s*(x) is traced as a curve and cut into Gauss–Legendre panels. A panel gets as many nodes
as its length asks, counted in noise SDs along x and report SDs along s*. It is accepted only if its
nodes also integrate the curve's slope to the curve's rise, which fails at any jump, corner or steep
stretch. Jumps, and the corner where s* reaches zero, become panel edges.

Away from those, nodes stay still as parameters change, so the gradient is the computed sum's own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayesobs.ops.gain import Gain, measure
from bayesobs.ops.jit import Floats, inline, step
from bayesobs.ops.lanes import solve_lanes, whole_vectors
from bayesobs.ops.layout import REPORT_GAIN, REPORT_WEBER, Cell
from bayesobs.ops.mapping import to_task
from bayesobs.ops.maximiser import climb, drift, highest_peak, solve, to_estimate
from bayesobs.ops.report import report

type Node = Any  # A record of dtype NODE.
type Nodes = Any  # An array of them.

_FIELDS = (
    *("x", "weight", "y", "y_slope", "t"),
    *("s", "s_slope", "s_by_t", "s_by_scale", "s_by_exponent", "mean", "sd", "resolution"),
    # A jump is a pair of weightless nodes, one for each side. `rise` is d ln G/dx on that side.
    *("rise", "d_weight", "d_mean", "d_log_sd"),
    "bend",  # ∂²G/∂y² if `lanes` settled the node, otherwise 0.
)
NODE = np.dtype([*((name, "f8") for name in _FIELDS), ("kind", "i8")], align=True)
PLAIN, BEFORE_JUMP, AFTER_JUMP, CORNER = range(4)

MAX_NODES = 60_000
MAX_DEPTH = 128  # Of panel edges waiting their turn.
_MAX_ORDER = 28
# A sampler's first steps can propose an observer so absurd that rounding makes every panel rough.
_MOST_ROUGH_PANELS = 1500
_ABSCISSAE, _WEIGHTS = np.zeros((2, _MAX_ORDER + 1, _MAX_ORDER))
for _n in range(1, _MAX_ORDER + 1):
    _x, _w = np.polynomial.legendre.leggauss(_n)
    _ABSCISSAE[_n, :_n], _WEIGHTS[_n, :_n] = 0.5 * (_x + 1.0), 0.5 * _w


class Curve(NamedTuple):
    """What to trace, and how finely."""

    start: float
    end: float
    sd: float  # The narrowest feature of the density along x.
    is_lapse: bool  # Then the estimate is x itself.
    # Responses lie between these. Far from them, report noise need not be resolved.
    least_response: float
    greatest_response: float
    # Nor need it be below this share of the estimate, when only moments are asked for.
    least_weber: float


@step
def _describe(node: Node, row: Floats, cell: Cell, curve: Curve, x: float, y: float, y_slope: float) -> None:
    t, t_by_y = (y, 1.0) if curve.is_lapse else to_estimate(cell, y)
    node.x, node.y, node.y_slope, node.t, node.kind = x, y, y_slope, t, PLAIN
    node.s, node.s_by_t, node.s_by_scale, node.s_by_exponent = to_task(cell.mapping, t)
    _add_response(node, row, cell, curve, t_by_y)


@inline
def _add_response(node: Node, row: Floats, cell: Cell, curve: Curve, t_by_y: float) -> None:
    node.weight = node.d_weight = node.d_mean = node.d_log_sd = node.bend = 0.0
    node.s_slope = node.s_by_t * t_by_y * node.y_slope
    node.mean, node.sd = report(row, cell, node.s)
    distance = max(curve.least_response - node.mean, node.mean - curve.greatest_response)
    coarsest = max(distance / 7.0, curve.least_weber * (node.s + cell.low))
    # How fast a response two SDs out changes its z with s, through the mean and through the SD.
    z_slope = max(abs(row[REPORT_GAIN]), 0.1) + 2.0 * row[REPORT_WEBER] ** 2 * node.s / node.sd
    node.resolution = z_slope / max(node.sd, coarsest)


@step
def _visit(node: Node, g: Gain, row: Floats, cell: Cell, curve: Curve, x: float, guess: float) -> None:
    y, y_slope = (x, 1.0) if curve.is_lapse else solve(g, cell, x, guess)
    _describe(node, row, cell, curve, x, y, y_slope)


@step
def _visit_lanes(nodes: Nodes, left: Node, g: Gain, row: Floats, cell: Cell, curve: Curve) -> None:
    """`_visit` for every x in `lane_x`, which rise from the node `left`."""
    size, together = whole_vectors(g, len(nodes)), not (curve.is_lapse or cell.has_loss_mapping)
    if together:
        solve_lanes(g, size)
    x, y, y_slope = left.x, left.y, left.y_slope
    for i in range(len(nodes)):
        node, place = nodes[i], g.lane_x[i]
        if curve.is_lapse:
            y, y_slope = place, 1.0
        elif together and g.lane_bend[i] != 0.0:
            y, y_slope = g.lane_y[i], g.lane_slope[i]
        else:
            y, y_slope = solve(g, cell, place, y + min(max(y_slope, -5.0), 5.0) * (place - x))
        g.lane_t[i], g.lane_t_by_y[i] = (y, 1.0) if curve.is_lapse else to_estimate(cell, y)
        x = place
        node.x, node.y, node.y_slope, node.t, node.kind = x, y, y_slope, g.lane_t[i], PLAIN
    for i in range(len(nodes), size):
        g.lane_t[i] = 0.0
    for i in range(size):
        g.lane_s[i], g.lane_s_by_t[i], g.lane_s_by_scale[i], g.lane_s_by_exponent[i] = to_task(
            cell.mapping, g.lane_t[i]
        )
    for i in range(len(nodes)):
        node = nodes[i]
        node.s, node.s_by_t = g.lane_s[i], g.lane_s_by_t[i]
        node.s_by_scale, node.s_by_exponent = g.lane_s_by_scale[i], g.lane_s_by_exponent[i]
        _add_response(node, row, cell, curve, g.lane_t_by_y[i])
        node.bend = g.lane_bend[i] if together else 0.0


@inline
def _abscissa(n: int, i: int, grading: int) -> tuple[float, float]:
    """A node's place and weight in a panel of unit width."""
    u, weight = _ABSCISSAE[n, i], _WEIGHTS[n, i]
    if grading < 0:
        return u * u, 2.0 * u * weight
    if grading > 0:
        return u * (2.0 - u), 2.0 * (1.0 - u) * weight
    return u, weight


@step
def _order(cell: Cell, curve: Curve, width: float, steepness: float) -> float:
    """Nodes that integrate a Gaussian bump to about 1e-4 across a panel. Lapses are rare and get fewer."""
    length = width * math.sqrt(1.0 / (curve.sd * curve.sd) + steepness * steepness)
    return ((0.82 if curve.is_lapse else 0.95) * length + 2.0) * cell.refinement


@step
def _steepness(a: Node, b: Node) -> float:
    """A guess at the steepest slope between two nodes, in report SDs."""
    secant = abs(b.s - a.s) / (b.x - a.x) * math.sqrt(a.resolution * b.resolution)
    return max(secant, abs(a.s_slope) * a.resolution, abs(b.s_slope) * b.resolution)


@step
def _fill_panel(
    nodes: Nodes, left: Node, right: Node, grading: int, g: Gain, row: Floats, cell: Cell, curve: Curve
) -> tuple[float, float]:
    """Place and solve a panel's nodes, crowded toward the left (−1) or right (1) edge if asked.

    Returns the steepest slope and the error of integrating the slope, both in report SDs.
    """
    n, width = len(nodes), right.x - left.x
    for i in range(n):
        g.lane_x[i] = left.x + _abscissa(n, i, grading)[0] * width
    _visit_lanes(nodes, left, g, row, cell, curve)
    steepest = rise = moment = resolution = 0.0
    for i in range(n):
        node, (u, share) = nodes[i], _abscissa(n, i, grading)
        node.weight = weight = share * width
        # Two integrals, ∫ s′ and ∫ (u s)′, so that an error rarely vanishes by accident.
        rise += weight * node.s_slope
        moment += weight * ((u - 0.5) * node.s_slope + node.s / width)
        resolution = max(resolution, node.resolution)
        if grading == 0 or (u if grading < 0 else 1.0 - u) > 0.09:
            steepest = max(steepest, abs(node.s_slope) * node.resolution)
    error = abs(rise - (right.s - left.s)) + 2.0 * abs(moment - 0.5 * (right.s + left.s))
    return steepest, error * resolution


@step
def _unexplained(a: Node, b: Node) -> float:
    """The share of the rise between two nodes that the gentler of their slopes does not account for."""
    return abs(b.y - a.y) - (b.x - a.x) * min(abs(a.y_slope), abs(b.y_slope))


@step
def _find_jump(before: Node, after: Node, a: Node, b: Node, g: Gain, row: Floats, cell: Cell, curve: Curve) -> bool:
    """Look between nodes a and b for the x where two peaks are equally high. Newton's method, bracketed."""
    low, high, y_low, y_high = a.x, b.x, a.y, b.y
    x = 0.5 * (low + high)
    for _ in range(60):
        measure(g, cell, x)
        one = climb(g, y_low)
        one_slope, one_rise = drift(g, one)
        other = climb(g, y_high)
        other_slope, other_rise = drift(g, other)
        if abs(one.y - other.y) < 1e-4 * one.width:
            if abs(y_high - y_low) < 1.2 * abs(one_slope) * (high - low):
                return False
            on_low_side, move = abs(one.y - y_low) < abs(one.y - y_high), math.inf
        else:
            on_low_side, move = (one.value > other.value, math.log(other.value / one.value) / (one_rise - other_rise))
            if abs(move) < 1e-10 * curve.sd:
                _describe(before, row, cell, curve, x, one.y, one_slope)
                _describe(after, row, cell, curve, x, other.y, other_slope)
                before.kind, before.rise, after.kind, after.rise = (BEFORE_JUMP, one_rise, AFTER_JUMP, other_rise)
                return highest_peak(g, one).value < one.value * (1.0 + 1e-7)
        if on_low_side:
            low, y_low = x, one.y
        else:
            high, y_high = x, other.y
        x = x + move if low < x + move < high else 0.5 * (low + high)
    return False


@step
def _find_corner(node: Node, left: Node, right: Node, g: Gain, row: Floats, cell: Cell, curve: Curve) -> None:
    """The x at which the estimate is f(0). If the estimate jumps past that, some x close to the jump."""
    low, high, floor = left.x, right.x, cell.mapping.floor
    x, guess = low + (high - low) * (floor - left.t) / (right.t - left.t), left.y
    for _ in range(12):
        _visit(node, g, row, cell, curve, x, guess)
        if abs(node.t - floor) < 1e-10:
            node.t, node.s, node.s_slope, node.kind = floor, 0.0, 0.0, CORNER
            return
        if (node.t < floor) == (left.t < floor):
            low = x
        else:
            high = x
        t_slope = 1.0 if curve.is_lapse else node.y_slope * to_estimate(cell, node.y)[1]
        x, guess = x + (floor - node.t) / t_slope, node.y
        if not low < x < high:
            x = 0.5 * (low + high)


@step
def _split_at_jump(edges: Nodes, left: Node, panel: Nodes, g: Gain, row: Floats, cell: Cell, curve: Curve) -> bool:
    """Try the panel's most suspect gap. edges[0] is its right edge; a jump goes to edges[2] and [3]."""
    worst, a, b = -1.0, left, edges[0]
    for i in range(len(panel) + 1):
        one, other = (panel[i - 1] if i > 0 else left), (panel[i] if i < len(panel) else edges[0])
        if _unexplained(one, other) > worst:
            worst, a, b = _unexplained(one, other), one, other
    return _find_jump(edges[2], edges[3], a, b, g, row, cell, curve)


@step
def trace(nodes: Nodes, edges: Nodes, g: Gain, row: Floats, cell: Cell, curve: Curve) -> int:
    """Fill `nodes` and return how many there are, or −1 if they do not fit.

    edges[0] is the current panel's left edge. The rest is a stack of edges still to be reached.
    """
    quantum = 2.0 ** math.floor(math.log2(0.5 * curve.sd))
    left, top, count, order, rough = edges[0], 1, 0, 0.0, 0
    _visit(left, g, row, cell, curve, quantum * np.floor(curve.start / quantum), curve.start)
    _visit(edges[1], g, row, cell, curve, quantum * np.ceil(curve.end / quantum), curve.end)
    for _ in range(len(nodes)):
        if top == 0:
            return count
        if count + _MAX_ORDER > len(nodes) or top + 4 > len(edges) or rough > _MOST_ROUGH_PANELS:
            break
        right = edges[top]
        width, floor = right.x - left.x, cell.mapping.floor
        if left.kind == BEFORE_JUMP:
            nodes[count], nodes[count + 1] = left, right
            edges[0], top, count = right, top - 1, count + 2
            continue
        negligible = width < 1e-9 * curve.sd
        if (left.t - floor) * (right.t - floor) < 0.0 and width > 1e-2 * curve.sd:
            _find_corner(edges[top + 1], left, right, g, row, cell, curve)
            top += 1
            continue
        # Past the corner s* rises as a power of x, which crowding the nodes smooths out.
        grading = (right.kind == CORNER and left.t > floor) - (left.kind == CORNER and right.t > floor)
        grading = 0 if cell.mapping.exponent == 1.0 else grading
        stretched = width * (1.5 if grading != 0 else 1.0)
        middle = edges[top + 1]
        if order == 0.0:
            _visit(middle, g, row, cell, curve, left.x + 0.5 * width, 0.5 * (left.y + right.y))
            order = _order(cell, curve, stretched, 1.05 * max(_steepness(left, middle), _steepness(middle, right)))
        if order <= _MAX_ORDER or negligible:
            panel = nodes[count : count + (2 if negligible else math.ceil(order))]
            steepest, error = _fill_panel(panel, left, right, grading, g, row, cell, curve)
            if math.isnan(error):
                break
            smooth = error * min(1.0, 0.03 + width / curve.sd) < 1e-3 / cell.refinement**4
            order, rough = _order(cell, curve, stretched, steepest), rough + (not smooth)
            if negligible or (smooth and order < 1.06 * len(panel)):
                edges[0], top, count, order = right, top - 1, count + len(panel), 0.0
                continue
            if smooth and order <= _MAX_ORDER:
                continue
            if not (smooth or curve.is_lapse) and _split_at_jump(edges[top:], left, panel, g, row, cell, curve):
                edges[top + 1], top, order = edges[top + 3], top + 2, 0.0
                continue
        top, order = top + 1, 0.0
    return -1
