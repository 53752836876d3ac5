"""The mapping between task space and internal space, f(s) = A ln(1 + (s/s0)^d) + B, and the lattice on it.

Stimuli enter as their logarithms. With v = d (ln s − ln s0), the mapping is A softplus(v) + B.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesobs.ops.elementary import exp, log, log1p
from bayesobs.ops.jit import Floats, inline, kernel, step

# This far from the stimuli, in v, the mapping equals its logarithmic or power limit to rounding error.
_LIMIT = 40.0


class Mapping(NamedTuple):
    log_scale: float  # ln s0
    exponent: float  # d
    gain: float  # A
    floor: float  # B = f(0)
    # Derivatives of softplus(v) with respect to ln s0 and d, averaged over and differenced across the
    # range's ends. They carry the change of A and B.
    scale_mean: float
    scale_half_span: float
    exponent_mean: float
    exponent_half_span: float


@inline
def softplus_sigmoid(v: float) -> tuple[float, float]:
    """ln(1 + e^v) and its derivative."""
    small = exp(-abs(v))
    return (v if v > 0.0 else 0.0) + log1p(small), (1.0 if v > 0.0 else small) / (1.0 + small)


@inline
def inverse_softplus(z: float) -> tuple[float, float]:
    """The v at which softplus is z > 0, and the sigmoid there."""
    series = z * (1.0 - z * (0.5 - z * (1.0 / 6.0 - z / 24.0)))
    sigmoid = series if z < 2e-3 else 1.0 - exp(-z)
    return z + log(sigmoid), sigmoid


@step
def make_mapping(scale: float, exponent: float, low: float, high: float) -> Mapping:
    """The mapping with f(low) = −1 and f(high) = 1. `scale` may be 0 or infinite."""
    log_low, log_high = math.log(low), math.log(high)
    log_scale = min(max(np.log(scale), log_low - _LIMIT / exponent), log_high + _LIMIT / exponent)
    below, above = log_low - log_scale, log_high - log_scale
    at_low, rate_low = softplus_sigmoid(exponent * below)
    at_high, rate_high = softplus_sigmoid(exponent * above)
    gain = 2.0 / (at_high - at_low)
    return Mapping(
        log_scale,
        exponent,
        gain,
        -1.0 - gain * at_low,
        -0.5 * exponent * (rate_high + rate_low),
        -0.5 * exponent * (rate_high - rate_low),
        0.5 * (rate_high * above + rate_low * below),
        0.5 * (rate_high * above - rate_low * below),
    )


@inline
def _parameter_slopes(mapping: Mapping, t: float, offset: float, sigmoid: float) -> tuple[float, float]:
    by_scale = -mapping.exponent * sigmoid - mapping.scale_mean - t * mapping.scale_half_span
    by_exponent = offset * sigmoid - mapping.exponent_mean - t * mapping.exponent_half_span
    return mapping.gain * by_scale, mapping.gain * by_exponent


@inline
def to_internal(mapping: Mapping, log_s: float) -> tuple[float, float, float]:
    """t = f(s), and its derivatives with respect to ln s0 and d."""
    offset = log_s - mapping.log_scale
    softplus, sigmoid = softplus_sigmoid(mapping.exponent * offset)
    t = mapping.gain * softplus + mapping.floor
    by_scale, by_exponent = _parameter_slopes(mapping, t, offset, sigmoid)
    return t, by_scale, by_exponent


@inline
def to_task(mapping: Mapping, t: float) -> tuple[float, float, float, float]:
    """s = f⁻¹(t), and its derivatives with respect to t, ln s0 and d. All are 0 below f(0)."""
    z = (t - mapping.floor) / mapping.gain
    v, sigmoid = inverse_softplus(z if z > 1e-200 else 1e-200)
    offset = v / mapping.exponent
    log_s = mapping.log_scale + offset
    s = exp(log_s if log_s < 300.0 else 300.0) if z > 0.0 else 0.0
    slope = s / (mapping.gain * mapping.exponent * sigmoid)
    by_scale, by_exponent = _parameter_slopes(mapping, t, offset, sigmoid)
    return s, slope, -slope * by_scale, -slope * by_exponent


@inline
def rate(mapping: Mapping, log_s: float) -> tuple[float, float, float, float]:
    """df/d ln s, and its logarithm's derivatives with respect to ln s, ln s0 and d."""
    offset = log_s - mapping.log_scale
    sigmoid = softplus_sigmoid(mapping.exponent * offset)[1]
    bend = mapping.exponent * (1.0 - sigmoid)
    by_scale = -mapping.gain * mapping.scale_half_span - bend
    by_exponent = 1.0 / mapping.exponent + offset * (1.0 - sigmoid) - mapping.gain * mapping.exponent_half_span
    return mapping.gain * mapping.exponent * sigmoid, bend, by_scale, by_exponent


@inline
def scale_slope(scale: float, by_log_scale: float) -> float:
    """A derivative with respect to ln s0 as one with respect to s0."""
    return by_log_scale / scale if scale > 0.0 else 0.0


@step
def lattice(mapping: Mapping, extent: Floats, size: int) -> tuple[float, float]:
    """The first mean and the spacing of a prior's lattice.

    `extent` is (l, h, reach, margin): the lattice runs reach × (f(h) − f(l)) + margin past f(l) and f(h).
    """
    low, high = to_internal(mapping, log(extent[0]))[0], to_internal(mapping, log(extent[1]))[0]
    past = extent[2] * (high - low) + extent[3]
    return low - past, (high - low + 2.0 * past) / (size - 1)


@step
def lattice_pullback(
    mapping: Mapping, extent: Floats, size: int, d_first: float, d_spacing: float
) -> tuple[float, float]:
    """Derivatives with respect to a lattice's first mean and spacing, as ones with respect to ln s0 and d."""
    _, low_scale, low_exponent = to_internal(mapping, log(extent[0]))
    _, high_scale, high_exponent = to_internal(mapping, log(extent[1]))
    d_high = d_spacing * (1.0 + 2.0 * extent[2]) / (size - 1) - d_first * extent[2]
    d_low = d_first - d_high
    return d_low * low_scale + d_high * high_scale, d_low * low_exponent + d_high * high_exponent


@kernel
def map_values(scales: Floats, exponents: Floats, low: float, high: float, given: Floats, inverse: bool) -> Floats:
    """f(s) and f′(s), or f⁻¹(t) and its slope, for a row of values under each mapping."""
    result = np.empty((2, given.shape[0], given.shape[1]))
    for row in range(len(scales)):
        mapping = make_mapping(scales[row], exponents[row], low, high)
        values, mapped, slopes = given[row], result[0, row], result[1, row]
        if inverse:
            for i in range(len(values)):
                mapped[i], slopes[i], _, _ = to_task(mapping, values[i])
        else:
            for i in range(len(values)):
                s = values[i] if values[i] > 1e-300 else 1e-300
                softplus, sigmoid = softplus_sigmoid(mapping.exponent * (log(s) - mapping.log_scale))
                mapped[i] = mapping.gain * softplus + mapping.floor
                slopes[i] = mapping.gain * mapping.exponent * sigmoid / s
    return result
