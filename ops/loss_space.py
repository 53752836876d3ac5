"""h = g ∘ f⁻¹, which takes internal space to the space where the loss is measured.

Below a knee, a twentieth of the least stimulus, h continues as a straight line. Swapping the two
mappings gives h⁻¹.
"""

from bayesobs.ops.elementary import log
from bayesobs.ops.jit import inline
from bayesobs.ops.mapping import Mapping, inverse_softplus, rate, to_internal

KNEE = 0.05


@inline
def _log_stimulus(source: Mapping, low: float, t: float) -> tuple[float, bool]:
    """ln f⁻¹(t), held at the knee, and whether t lies above the knee."""
    z = (t - source.floor) / source.gain
    log_s = source.log_scale + inverse_softplus(z if z > 1e-200 else 1e-200)[0] / source.exponent
    knee = log(KNEE * low)
    above = (log_s > knee) & (z > 0.0)
    return (log_s if above else knee), above


@inline
def warp(source: Mapping, target: Mapping, low: float, t: float) -> tuple[float, float, float]:
    """h(t), h′(t) and (ln h′)′(t)."""
    log_s, above = _log_stimulus(source, low, t)
    source_rate, source_bend, _, _ = rate(source, log_s)
    target_rate, target_bend, _, _ = rate(target, log_s)
    slope = target_rate / source_rate
    value = to_internal(target, log_s)[0] + slope * (t - to_internal(source, log_s)[0])
    return value, slope, ((target_bend - source_bend) / source_rate if above else 0.0)


@inline
def warp_pullback(
    source: Mapping, target: Mapping, low: float, t: float, d_value: float, d_log_slope: float
) -> tuple[float, float, float, float, float]:
    """Derivatives with respect to t, then ln s0 and d of the source, then of the target."""
    log_s, above = _log_stimulus(source, low, t)
    source_t, source_scale, source_exponent = to_internal(source, log_s)
    _, target_scale, target_exponent = to_internal(target, log_s)
    source_rate, source_bend, source_rate_scale, source_rate_exponent = rate(source, log_s)
    target_rate, target_bend, target_rate_scale, target_rate_exponent = rate(target, log_s)
    slope = target_rate / source_rate
    d_log_slope += d_value * slope * (t - source_t)
    d_t = d_value * slope + (d_log_slope * (target_bend - source_bend) / source_rate if above else 0.0)
    return (
        d_t,
        -d_t * source_scale - d_log_slope * source_rate_scale,
        -d_t * source_exponent - d_log_slope * source_rate_exponent,
        d_value * target_scale + d_log_slope * target_rate_scale,
        d_value * target_exponent + d_log_slope * target_rate_exponent,
    )
