"""The log probability of a choice made with lapses, P = lapse/2 + (1 − lapse) P0, finite in every tail."""

import numpy as np

from bayesobs.ops.elementary import INV_SQRT_2PI, exp, log, tail_ratio
from bayesobs.ops.jit import inline

# A P0 below about e^−DEEPEST is carried as one of that size and a `depth`, the rest of its exponent.
DEEPEST = 500.0
_NO_LAPSE = 1e-200
_FARTHEST = 1e9  # tail_ratio rounds to 0 not far beyond.


@inline
def checked_lapse(lapse: float, others_valid: bool) -> float:
    """The lapse rate, or a NaN that marks every result of a cell whose parameters are invalid."""
    return lapse if others_valid and 0.0 <= lapse <= 1.0 else np.nan


@inline
def lapsed_logp(p0: float, depth: float, lapse: float) -> tuple[float, float, float]:
    """ln P for P0 = p0 e^−depth, and its derivatives with respect to p0 and the lapse rate."""
    p = 0.5 * lapse + (1.0 - lapse) * p0
    inverse = 1.0 / p
    return log(p) - (depth if lapse < _NO_LAPSE else 0.0), (1.0 - lapse) * inverse, (0.5 - p0) * inverse


@inline
def tail(z: float, bell: float) -> float:
    """Φ(−|z|) times the factor by which `bell` exceeds exp(−z²/2)."""
    return bell * tail_ratio(_FARTHEST if abs(z) > _FARTHEST else abs(z))


@inline
def probit_logp(z: float, lapse: float) -> tuple[float, float, float]:
    """ln P for P0 = Φ(z), and its derivatives with respect to z and the lapse rate."""
    exponent = 0.5 * z * z
    bell = exp(-(DEEPEST if exponent > DEEPEST else exponent))
    smaller = tail(z, bell)
    depth = exponent - DEEPEST if (z < 0.0) & (exponent > DEEPEST) else 0.0
    logp, by_p0, by_lapse = lapsed_logp(smaller if z < 0.0 else 1.0 - smaller, depth, lapse)
    return logp, by_p0 * INV_SQRT_2PI * bell, by_lapse
