"""Shapes: the unimodal pair of Gaussians with mean 0, variance 1 and a given skew and excess kurtosis.

Four moments leave one of the five parameters free. A smooth rule sets the `excess` w1 − w2, and the moments
then fix the `gap` mean2 − mean1 and the `spread` var2 − var1 + excess gap² / 3. With t = w1 w2,

    skew     = 3 t gap spread
    kurtosis = 3 t spread² + (4/3) excess skew gap − (2/3) t (1 − t) gap⁴

which has one solution with spread ≥ 0, up to the components' labels.
"""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesobs.ops import kernel_op
from bayesobs.ops.jit import Floats, Ints, inline, kernel, step

MAX_SKEW = 1.5
MAX_KURTOSIS = 6.0
_EDGE_CURVATURE = 1.3
_EDGE_DEPTH = 0.48
_SLACK = 1e-9
# The parameters' slopes diverge at the Gaussian and cancel in the density. Nearer, rounding would swamp that.
_NEAREST_TO_GAUSSIAN = 1e-11
_MAX_ITERATIONS = 60

type Six = tuple[float, float, float, float, float, float]


def least_kurtosis(skew: Any) -> Any:
    """The lowest excess kurtosis allowed at this skew, for a number, an array or a tensor."""
    return _EDGE_CURVATURE * skew**2 - _EDGE_DEPTH


def max_skew(kurtosis: float) -> float:
    """The largest absolute skew allowed at this excess kurtosis; 0 at or below the lowest kurtosis."""
    return min(math.sqrt(max(kurtosis + _EDGE_DEPTH, 0.0) / _EDGE_CURVATURE), MAX_SKEW)


def check_moments(skew: float, kurtosis: float, name: str = "shape") -> None:
    """Refuse a skew and excess kurtosis outside the allowed region."""
    if not abs(skew) <= MAX_SKEW + _SLACK:
        raise ValueError(f"The {name} skew must lie between {-MAX_SKEW:g} and {MAX_SKEW:g}, not {skew:.10g}.")
    if not least_kurtosis(skew) - _SLACK <= kurtosis <= MAX_KURTOSIS + _SLACK:
        raise ValueError(
            f"With a skew of {skew:.10g}, the {name} kurtosis (excess: 0 for a Gaussian) must lie between "
            f"{least_kurtosis(skew):.10g} and {MAX_KURTOSIS:g}, not {kurtosis:.10g}."
        )


def unit_mixtures(skew: Any, kurtosis: Any, *, mode_at_zero: bool = False) -> Any:
    """One row (w1, w2, mean1, mean2, sd1, sd2) per shape, NaN outside the allowed region.

    The result is a differentiable tensor if either moment is one. `mode_at_zero` centres each
    mixture on its mode instead of its mean.
    """
    symbolic = isinstance(skew, pt.TensorVariable) or isinstance(kurtosis, pt.TensorVariable)
    arrays: Any = pt if symbolic else np
    rows = arrays.stack(arrays.broadcast_arrays(*map(arrays.atleast_1d, (skew, kurtosis))), axis=1)
    if rows.ndim != 2:
        raise ValueError("skew and kurtosis must be numbers or one-dimensional.")
    count = rows.type.shape[0] if symbolic else len(rows)
    # A known length makes the bookkeeping constant, which keeps it out of the graph.
    arrays, count = (pt, rows.shape[0]) if count is None else (np, count)
    cells = arrays.zeros((0, 6 * count)), arrays.arange(6 * count), 6 * arrays.arange(count + 1)
    return kernel_op.apply(_mixtures, rows, np.array([float(mode_at_zero)]), *cells).reshape((count, 6))


_least_kurtosis = inline(least_kurtosis)


@inline
def _excess_weight(skew: float, kurtosis: float) -> tuple[float, float, float]:
    """w1 − w2, fitted to stay near the maximum of entropy, and its slopes in skew and kurtosis.

    It vanishes with its slopes at zero skew and negative kurtosis, where only equal weights let the
    mixtures of either sign of skew join smoothly.
    """
    square, tails = skew * skew, max(kurtosis, 0.0)
    damping = 1.0 + square * (6.0 + 2.6 * square)
    drive = (2.4 * square + 2.8 * tails * tails) / damping
    squash = 1.0 / math.sqrt(1.0 + drive * drive)
    slope = 0.94 * squash * squash * squash / damping
    by_square = slope * (2.4 - drive * (6.0 + 5.2 * square))
    return 0.94 * drive * squash, 2.0 * skew * by_square, slope * 5.6 * tails


@inline
def _inverse_jacobian(excess: float, gap: float, spread: float) -> tuple[float, float, float, float]:
    """The slopes of gap in skew and kurtosis, then those of spread, at fixed weights."""
    t = 0.25 * (1.0 - excess * excess)
    skew_gap, skew_spread = 3.0 * t * spread, 3.0 * t * gap
    kurtosis_gap = 8.0 * t * gap * (excess * spread - (1.0 - t) * gap * gap / 3.0)
    kurtosis_spread = t * (6.0 * spread + 4.0 * excess * gap * gap)
    # The determinant is a positive definite form in spread and gap², so only the Gaussian is singular.
    scale = 1.0 / (skew_gap * kurtosis_spread - skew_spread * kurtosis_gap)
    return scale * kurtosis_spread, -scale * skew_spread, -scale * kurtosis_gap, scale * skew_gap


@step
def _match_moments(skew: float, kurtosis: float, excess: float) -> tuple[float, float]:
    """The gap and spread, by Newton's method from a guess that is exact at zero skew."""
    t = 0.25 * (1.0 - excess * excess)
    flattening = 2.0 / 3.0 * t * (1.0 - t)
    product = skew / (3.0 * t)
    size = math.hypot(kurtosis, (flattening * (skew * product) ** 2) ** (1.0 / 3.0))
    if kurtosis > 0.0:
        spread = math.sqrt(size / (3.0 * t))
        gap = product / spread
    else:
        gap = math.copysign(math.sqrt(math.sqrt(size / flattening)), skew)
        spread = product / gap
    for _ in range(_MAX_ITERATIONS):
        square = gap * gap
        skew_error = 3.0 * t * gap * spread - skew
        kurtosis_error = t * spread * (3.0 * spread + 4.0 * excess * square) - flattening * square**2 - kurtosis
        gap_skew, gap_kurtosis, spread_skew, spread_kurtosis = _inverse_jacobian(excess, gap, spread)
        gap -= gap_skew * skew_error + gap_kurtosis * kurtosis_error
        spread -= spread_skew * skew_error + spread_kurtosis * kurtosis_error
        # Convergence is quadratic, so the step just taken has reached rounding error.
        if abs(skew_error) <= 1e-9 * (abs(skew) + size) and abs(kurtosis_error) <= 1e-9 * size:
            break
    return gap, spread


@inline
def _components(excess: float, gap: float, spread: float) -> Six:
    w1, w2 = 0.5 + 0.5 * excess, 0.5 - 0.5 * excess
    within, difference = 1.0 - w1 * w2 * gap * gap, spread - excess * gap * gap / 3.0
    return (w1, w2, -w2 * gap, w1 * gap, math.sqrt(within - w2 * difference), math.sqrt(within + w1 * difference))


@step
def _mode(mixture: Six) -> tuple[float, Six]:
    """The mode and its slopes in the six parameters, by Newton's method kept between the means."""
    w1, w2, mean1, mean2, sd1, sd2 = mixture
    low, high = min(mean1, mean2), max(mean1, mean2)
    x, change = 0.0, 1.0
    for _ in range(_MAX_ITERATIONS):
        z1, z2 = (x - mean1) / sd1, (x - mean2) / sd2
        # Each component's density over its sd, up to a shared factor.
        pull1, pull2 = w1 / (sd1 * sd1), w2 / (sd2 * sd2) * math.exp(0.5 * (z1 * z1 - z2 * z2))
        bend1, bend2 = pull1 * (1.0 - z1 * z1) / sd1, pull2 * (1.0 - z2 * z2) / sd2
        rise, bend = -(pull1 * z1 + pull2 * z2), bend1 + bend2
        if abs(change) < 1e-10:
            break
        low, high = (x, high) if rise > 0.0 else (low, x)
        change = rise / bend
        if not (bend > 0.0 and low - 1e-12 <= x + change <= high + 1e-12):
            change = 0.5 * (low + high) - x
        x += change
    shift1, shift2 = pull1 * z1 / bend, pull2 * z2 / bend
    by_sd1, by_sd2 = shift1 * (3.0 - z1 * z1) / sd1, shift2 * (3.0 - z2 * z2) / sd2
    return x, (-shift1 / w1, -shift2 / w2, bend1 / bend, bend2 / bend, by_sd1, by_sd2)


@inline
def _pull_back(excess: float, gap: float, spread: float, mixture: Six, by: Six) -> tuple[float, float, float]:
    """Slopes in skew, kurtosis and excess (the other two fixed), from those in the six parameters."""
    w1, w2, _, _, sd1, sd2 = mixture
    t, square = w1 * w2, gap * gap
    by_var1, by_var2 = 0.5 * by[4] / sd1, 0.5 * by[5] / sd2
    by_within, by_spread = by_var1 + by_var2, w1 * by_var2 - w2 * by_var1
    by_gap = w1 * by[3] - w2 * by[2] - 2.0 * gap * (t * by_within + excess * by_spread / 3.0)
    by_excess = 0.5 * (by[0] - by[1] + gap * (by[2] + by[3]) + by_within * spread)
    by_excess += square * (excess * by_within - by_spread) / 3.0

    gap_skew, gap_kurtosis, spread_skew, spread_kurtosis = _inverse_jacobian(excess, gap, spread)
    by_skew = by_gap * gap_skew + by_spread * spread_skew
    by_kurtosis = by_gap * gap_kurtosis + by_spread * spread_kurtosis
    # A change of weights alone would move the moments; gap and spread undo that.
    skew_excess = -1.5 * excess * gap * spread
    kurtosis_excess = (12.0 * t - 2.0) * spread * square
    kurtosis_excess += excess * ((1.0 - 2.0 * t) * square * square / 3.0 - 1.5 * spread * spread)
    return by_skew, by_kurtosis, by_excess - by_skew * skew_excess - by_kurtosis * kurtosis_excess


@inline
def _shape(skew: float, kurtosis: float, mode_at_zero: bool, by: Six) -> tuple[Six, float, float]:
    """One mixture, and the slopes in skew and kurtosis of its six parameters weighted with `by`."""
    # The doubled slack keeps a differently rounded edge from refusing what check_moments accepts.
    in_range = _least_kurtosis(skew) - 2.0 * _SLACK <= kurtosis <= MAX_KURTOSIS + _SLACK
    if not (in_range and abs(skew) <= MAX_SKEW + _SLACK):
        return (np.nan, np.nan, np.nan, np.nan, np.nan, np.nan), np.nan, np.nan
    if skew == 0.0 and kurtosis == 0.0:
        return (0.5, 0.5, 0.0, 0.0, 1.0, 1.0), 0.0, 0.0
    if max(abs(skew), abs(kurtosis)) < _NEAREST_TO_GAUSSIAN:
        kurtosis = _NEAREST_TO_GAUSSIAN

    excess, excess_skew, excess_kurtosis = _excess_weight(skew, kurtosis)
    gap, spread = _match_moments(skew, kurtosis, excess)
    mixture = _components(excess, gap, spread)
    if mode_at_zero:
        mode, slopes = _mode(mixture)
        w1, w2, mean1, mean2, sd1, sd2 = mixture
        mixture = (w1, w2, mean1 - mode, mean2 - mode, sd1, sd2)
        by_mode = -(by[2] + by[3])
        by = (
            by[0] + by_mode * slopes[0],
            by[1] + by_mode * slopes[1],
            by[2] + by_mode * slopes[2],
            by[3] + by_mode * slopes[3],
            by[4] + by_mode * slopes[4],
            by[5] + by_mode * slopes[5],
        )
    by_skew, by_kurtosis, by_excess = _pull_back(excess, gap, spread, mixture, by)
    return mixture, by_skew + by_excess * excess_skew, by_kurtosis + by_excess * excess_kurtosis


@kernel
def _mixtures(
    rows: Floats,
    settings: Floats,
    data: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    """Cell kernel: rows (skew, kurtosis), settings (mode_at_zero,), and each cell's six items in turn."""
    for cell in range(len(rows)):
        i = starts[cell]
        if len(weights) > 1:
            by = (weights[i], weights[i + 1], weights[i + 2], weights[i + 3], weights[i + 4], weights[i + 5])
        else:
            each = weights[0] if len(weights) else 0.0
            by = (each, each, each, each, each, each)
        mixture, by_skew, by_kurtosis = _shape(rows[cell, 0], rows[cell, 1], settings[0] != 0.0, by)
        for item in range(6):
            values[i + item] = mixture[item]
        if len(weights):
            gradient[cell, 0] += by_skew
            gradient[cell, 1] += by_kurtosis
