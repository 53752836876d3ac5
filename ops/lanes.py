"""The maximiser for many measurements at once, one in each vector lane, when the loss is wide.

It settles only the lanes whose peak it can prove to be the highest, and leaves the rest to `maximiser`.
Write G = Σ h k(y), where k is a bell of precision p and height 1, with H = Σ h, P = Σ h p and Q = Σ h p k.
By Jensen's inequality G is concave wherever Q > P/√e. Between a peak and any point as high, P − Q is at most
(P − Q at the peak) + max(p) (H − G at the peak). If that is below (1 − 1/√e) P, there is no such point.
"""

from bayesobs.ops.elementary import exp
from bayesobs.ops.gain import Gain
from bayesobs.ops.jit import inline, step

_CONCAVE = 0.39
_WEIGHTLESS = -1e5
_MOST_STEPS = 4


@step
def whole_vectors(g: Gain, count: int) -> int:
    """Round the lanes in use up with weightless copies of the last."""
    size = (count + 7) // 8 * 8
    for i in range(count, size):
        g.lane_x[i], g.lane_y[i], g.lane_pull[i] = g.lane_x[count - 1], g.lane_y[count - 1], 0.0
    return size


@inline
def _component(g: Gain, c: int) -> tuple[float, float, float, float, float, float]:
    mean = g.lattice_mean[c] + g.loss_mean[c]
    return g.base[c] + g.log_peak[c], g.centre[c], g.inverse_spread[c], mean, g.shrinkage[c], g.precision[c]


@step
def _start(g: Gain, size: int) -> None:
    """H, P, and the peak that G would have if every bell were a parabola."""
    for i in range(size):
        g.lane_mass[i] = g.lane_sharpness[i] = g.lane_y[i] = 0.0
    for c in range(g.size):
        base, centre, inverse_spread, mean, shrinkage, precision = _component(g, c)
        for i in range(size if base > _WEIGHTLESS else 0):
            e = g.lane_x[i] - centre
            height = exp(base - 0.5 * inverse_spread * e * e)
            g.lane_mass[i] += height
            g.lane_sharpness[i] += height * precision
            g.lane_y[i] += height * precision * (mean + shrinkage * e)
    for i in range(size):
        g.lane_y[i] /= g.lane_sharpness[i]


@step
def _evaluate(g: Gain, size: int) -> None:
    """G, Q, the first three derivatives of G in y (the second without its −Q), and ∂²G/∂y∂x."""
    for i in range(size):
        g.lane_value[i] = g.lane_q[i] = g.lane_first[i] = g.lane_second[i] = 0.0
        g.lane_third[i] = g.lane_cross[i] = 0.0
    for c in range(g.size):
        base, centre, inverse_spread, mean, shrinkage, precision = _component(g, c)
        for i in range(size if base > _WEIGHTLESS else 0):
            e = g.lane_x[i] - centre
            gap = mean + shrinkage * e - g.lane_y[i]
            z, fall = gap * precision, inverse_spread * e
            term = exp(base - 0.5 * (fall * e + z * gap))
            pulled = term * z
            g.lane_value[i] += term
            g.lane_q[i] += term * precision
            g.lane_first[i] += pulled
            g.lane_second[i] += pulled * z
            g.lane_third[i] += pulled * (z * z - 3.0 * precision)
            g.lane_cross[i] += term * (precision * shrinkage) - pulled * (fall + z * shrinkage)


@step
def _improve(g: Gain, size: int) -> int:
    """One step of Halley's method. Returns the number of lanes that another step might settle."""
    sharpest, hopeful = 1.0 / (g.narrowest * g.narrowest), 0
    for i in range(size):
        bend = g.lane_second[i] - g.lane_q[i]
        newton = -g.lane_first[i] / bend
        move = newton / (1.0 + 0.5 * newton * g.lane_third[i] / bend)
        shortfall = g.lane_sharpness[i] - g.lane_q[i] + sharpest * (g.lane_mass[i] - g.lane_value[i])
        proven = (shortfall < _CONCAVE * g.lane_sharpness[i]) & (g.lane_mass[i] > 1e-200)
        still = newton * newton * sharpest < 1e-11
        g.lane_y[i] += move if proven else 0.0
        g.lane_slope[i] = -g.lane_cross[i] / bend
        g.lane_bend[i] = bend if proven & still else 0.0
        hopeful += proven & (not still)
    return hopeful


@step
def solve_lanes(g: Gain, size: int) -> None:
    """For each `lane_x`: y*, its slope, and ∂²G/∂y² there as `lane_bend`, or 0 if the lane is unsettled."""
    _start(g, size)
    for _ in range(_MOST_STEPS):
        _evaluate(g, size)
        if _improve(g, size) == 0:
            break


@step
def lanes_pullback(g: Gain, count: int) -> None:
    """`solve_pullback` for settled lanes, whose `lane_pull` is −(the derivative for y*) ÷ `lane_bend`."""
    size = whole_vectors(g, count)
    for c in range(g.size):
        base, centre, inverse_spread, mean, shrinkage, precision = _component(g, c)
        if base <= _WEIGHTLESS:
            continue
        height = height_e = height_e2 = nu = nu_e = variance = 0.0
        for i in range(size):
            e = g.lane_x[i] - centre
            gap = mean + shrinkage * e - g.lane_y[i]
            z = gap * precision
            term = g.lane_pull[i] * exp(base - 0.5 * (inverse_spread * e * e + z * gap))
            d_height, d_mean = term * z, term * (precision - z * z)
            height += d_height
            height_e += d_height * e
            height_e2 += d_height * e * e
            nu += d_mean
            nu_e += d_mean * e
            variance += d_height * (0.5 * z * z - 1.5 * precision)
        g.sum_height[c] += height
        g.sum_height_e[c] += height_e
        g.sum_height_e2[c] += height_e2
        g.sum_nu[c] += nu
        g.sum_nu_e[c] += nu_e
        g.sum_mean[c] += nu
        g.sum_tau2[c] += variance
        g.sum_variance[c] += variance
