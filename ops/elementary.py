"""exp, log and Φ as branch-free polynomials. Unlike libm's, loops over these vectorise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from scipy.special import erfcx, exprel

from bayesobs.ops.jit import Floats, inline, intrinsic

LN2 = math.log(2.0)
INV_SQRT_2PI = 1.0 / math.sqrt(2.0 * math.pi)
LEAST_EXPONENT = -600.0  # Leaves room to multiply without reaching subnormal numbers, which are slow.


def _polynomial(function: Callable[[Floats], Floats], degree: int, low: float, high: float) -> Any:
    """A compiled Horner evaluation of the Chebyshev interpolant of `function`."""
    series = np.polynomial.Chebyshev.interpolate(function, degree, domain=[low, high])
    coefficients = series.convert(kind=np.polynomial.Polynomial).coef[::-1]

    @intrinsic
    def horner(_context: Any, _x: Any) -> Any:
        def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            total, *rest = (context.get_constant(types.float64, float(c)) for c in coefficients)
            for coefficient in rest:
                product = builder.fmul(total, args[0], flags=["contract"])
                total = builder.fadd(product, coefficient, flags=["contract"])
            return total

        return types.float64(types.float64), build

    return horner


def _bit_cast(source: Any, target: Any) -> Any:
    @intrinsic
    def cast(_context: Any, _x: Any) -> Any:
        def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), build

    return cast


@intrinsic
def larger(_context: Any, _a: Any, _b: Any) -> Any:
    """max(a, b) of two numbers that are not NaN. Unlike `max`, it vectorises as a running maximum."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        double = args[0].type
        maximum = builder.module.declare_intrinsic("llvm.maxnum", [double], ir.FunctionType(double, [double] * 2))
        return builder.call(maximum, args, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), build


_as_float = _bit_cast(types.int64, types.float64)
_as_bits = _bit_cast(types.float64, types.int64)
_exp2_slope = _polynomial(lambda f: LN2 * exprel(LN2 * f), 8, -0.5, 0.5)
_artanh_ratio = _polynomial(lambda y: np.arctanh(np.sqrt(y)) / np.sqrt(y), 6, 0.0, 0.0295)
_mills = _polynomial(lambda u: erfcx(4.0 * (1 - u) / (1 + u) / math.sqrt(2.0)) / (1 + u), 16, -1.0, 1.0)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def exp(x: float) -> float:
    """e^x to 1e-12 relative, for x up to 700. It never falls below e^LEAST_EXPONENT."""
    power = (LEAST_EXPONENT if x < LEAST_EXPONENT else x) * (1.0 / LN2)
    whole = np.rint(power)
    fraction = power - whole
    # Adding 2^52 leaves the biased exponent in the low bits.
    scale = _as_float(_as_bits(whole + (2.0**52 + 1023.0)) << 52)
    return (1.0 + fraction * _exp2_slope(fraction)) * scale


@inline
def log(x: float) -> float:
    """ln x for a positive, finite, normal x."""
    bits = _as_bits(x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = _as_float(bits - (exponent << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    # The last term passes NaN on.
    return LN2 * np.float64(np.int32(exponent)) + 2.0 * ratio * _artanh_ratio(ratio * ratio) + 0.0 * x


@inline
def log1p(x: float) -> float:
    """ln(1 + x) for x ≥ 0, keeping its relative precision as x → 0."""
    series = x * (1.0 - x * (0.5 - x * (1.0 / 3.0 - x * (0.25 - 0.2 * x))))
    return series if x < 2e-3 else log(1.0 + x)


@inline
def tail_ratio(z: float) -> float:
    """Φ(−z) / exp(−z²/2) for z ≥ 0, to 1e-10 relative: what is left of a tail without its exponent."""
    u = (4.0 - z) / (4.0 + z)
    return 0.5 * (1.0 + u) * _mills(u)


@inline
def normal_cdf_pdf(z: float) -> tuple[float, float]:
    """Φ(z) and φ(z), from one exp."""
    bell = exp(-0.5 * z * z)
    tail = bell * tail_ratio(abs(z))
    return (tail if z < 0.0 else 1.0 - tail), INV_SQRT_2PI * bell
