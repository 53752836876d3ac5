"""The global maximum of G, which is the estimate of least expected loss, and its derivatives."""

import math
from typing import NamedTuple

from bayesobs.ops.elementary import exp, larger
from bayesobs.ops.gain import Gain, measure, measure_pullback
from bayesobs.ops.jit import Floats, step
from bayesobs.ops.layout import EXPONENT, LOSS_EXPONENT, LOSS_SCALE, SCALE, Cell
from bayesobs.ops.loss_space import warp, warp_pullback


class Point(NamedTuple):
    """G at y, the first three derivatives of ln G, and the SD of the components that dominate there."""

    y: float
    value: float
    slope: float
    curvature: float
    third: float
    width: float


@step
def evaluate(g: Gain, y: float) -> Point:
    total = first = second = third = precision = 0.0
    for c in range(g.size):
        z = (g.mean[c] - y) * g.precision[c]
        term = exp(g.height[c] - 0.5 * z * (g.mean[c] - y))
        g.term[c] = term
        total += term
        first += term * z
        second += term * z * z
        third += term * z * (z * z - 3.0 * g.precision[c])
        precision += term * g.precision[c]
    scale = 1.0 / total
    first, second = first * scale, (second - precision) * scale
    third = third * scale - 3.0 * first * second + 2.0 * first * first * first
    return Point(y, total, first, second - first * first, third, math.sqrt(total / precision))


@step
def climb(g: Gain, y: float) -> Point:
    """The peak uphill of y, by Halley's method on ln G. Steps are too short to pass a valley."""
    at = evaluate(g, y)
    if not at.value > 1e-100:
        for c in range(g.size):
            if g.height[c] == 0.0:
                at = evaluate(g, g.mean[c])
    below, above = -math.inf, math.inf
    for _ in range(200):
        limit = max(0.5 * at.width, abs(at.slope) * at.width * at.width)
        move = math.copysign(limit, at.slope)
        if at.curvature < 0.0:
            newton = -at.slope / at.curvature
            correction = 1.0 + 0.5 * newton * at.third / at.curvature
            move = max(-limit, min(limit, newton / correction if 0.5 < correction < 2.0 else newton))
            if abs(move) < 1e-6 * at.width:
                return Point(at.y + move, at.value, 0.0, at.curvature, at.third, at.width)
        if move > 0.0:
            below = at.y
        else:
            above = at.y
        at = evaluate(g, at.y + move if below < at.y + move < above else 0.5 * (below + above))
    return at


@step
def _bound_beyond(g: Gain, y: float, side: float) -> float:
    """No value of G past y, on that side, is greater than this."""
    total = 0.0
    for c in range(g.size):
        past = larger((y - g.mean[c]) * side, 0.0)
        total += exp(g.height[c] - 0.5 * past * past * g.precision[c])
    return total


@step
def _safe_stride(g: Gain, y: float) -> float:
    """A step from y that skips over no component."""
    stride = -1e300
    for c in range(g.size):
        sd = 1.0 / math.sqrt(g.precision[c])
        stride = larger(stride, -larger(0.7 * sd, abs(g.mean[c] - y) - 2.0 * sd))
    return -stride


@step
def _first_stride(g: Gain, peak: Point) -> float:
    """A flat top can have a twin close by, so the step away from it is short."""
    return min(g.narrowest, peak.width * max(1.7 * peak.width * math.sqrt(abs(peak.curvature)), 1e-3))


@step
def highest_peak(g: Gain, start: Point) -> Point:
    """Walk outward from one peak, climbing any other, until a bound rules out all that is left."""
    best = start
    for direction in range(2):
        side = 2.0 * direction - 1.0
        y = start.y + side * _first_stride(g, start)
        for _ in range(2000):
            if not _bound_beyond(g, y, side) > best.value:
                break
            at = evaluate(g, y)
            if at.value > best.value or (at.slope * side > 0.0 and at.value > 1e-100):
                peak = climb(g, y)
                if peak.value > best.value:
                    best = peak
                if (peak.y - y) * side > 0.0:
                    y = peak.y + side * _first_stride(g, peak)
                    continue
            y += side * _safe_stride(g, y)
    return best


@step
def drift(g: Gain, peak: Point) -> tuple[float, float]:
    """How fast the peak's place and log height change with x. It must be the last point evaluated."""
    cross = rise = 0.0
    for c in range(g.size):
        z = (g.mean[c] - peak.y) * g.precision[c]
        mean_x = g.stretch[c] * g.shrinkage[c]
        variance_x = 2.0 * mean_x * g.stretch[c] * g.bend[c] * g.tau2[c]
        log_term_x = (
            (g.centre[c] - g.x) * g.inverse_spread[c] - z * mean_x + 0.5 * (z * z - g.precision[c]) * variance_x
        )
        rise += g.term[c] * log_term_x
        cross += g.term[c] * (z * log_term_x + g.precision[c] * (mean_x - z * variance_x))
    return -cross / (peak.value * min(peak.curvature, -1e-200)), rise / peak.value


@step
def solve(g: Gain, cell: Cell, x: float, guess: float) -> tuple[float, float]:
    """The global maximiser y*(x), and its slope."""
    measure(g, cell, x)
    peak = climb(g, guess)
    slope = drift(g, peak)[0]
    best = highest_peak(g, peak)
    if best.y != peak.y:
        slope = drift(g, evaluate(g, best.y))[0]
    return best.y, slope


@step
def to_estimate(cell: Cell, y: float) -> tuple[float, float]:
    """The internal estimate t at a point y of the loss's space, and dt/dy."""
    if not cell.has_loss_mapping:
        return y, 1.0
    t, slope, _ = warp(cell.loss_mapping, cell.mapping, cell.low, y)
    return t, slope


@step
def solve_pullback(g: Gain, cell: Cell, x: float, y: float, d_t: float, d_log_height: float, gradient: Floats) -> None:
    """Pass on derivatives with respect to the estimate at a peak, and to ln G there.

    By the implicit function theorem, dy*/dθ = −∂²G/∂y∂θ ÷ ∂²G/∂y².
    """
    d_y = d_t
    if cell.has_loss_mapping:
        d_y, a, b, p, q = warp_pullback(cell.loss_mapping, cell.mapping, cell.low, y, d_t, 0.0)
        gradient[LOSS_SCALE] += a
        gradient[LOSS_EXPONENT] += b
        gradient[SCALE] += p
        gradient[EXPONENT] += q
    measure(g, cell, x)
    peak = evaluate(g, y)
    by_slope, by_height = -d_y / (peak.value * min(peak.curvature, -1e-200)), d_log_height / peak.value
    for c in range(g.size):
        z = (g.mean[c] - y) * g.precision[c]
        d_log_term = g.term[c] * (by_slope * z + by_height)
        d_z = g.term[c] * by_slope * g.precision[c]
        g.d_height[c] = d_log_term
        g.d_mean[c] = d_z - d_log_term * z
        g.d_variance[c] = 0.5 * d_log_term * (z * z - g.precision[c]) - d_z * z
    measure_pullback(g, cell, gradient)
