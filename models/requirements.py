"""Checks of users' arguments, each with one clear message."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesobs.ops.jit import Floats


def require(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> None:
    """Refuse anything but a finite number from `low` (or `above` it) to `high`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not (number and (low < value if above else low <= value) and value <= high):
        lower = "" if low == -math.inf else f" {'above' if above else 'of at least'} {low:g}"
        upper = "" if high == math.inf else f" and at most {high:g}"
        raise ValueError(f"{name} must be a finite number{lower}{upper}, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    if not isinstance(value, Integral) or value < least or (most is not None and int(value) > most):
        kind = "positive whole number" if most is None else f"whole number from {least} to {most:,}"
        raise ValueError(f"{name} must be a {kind}, not {value!r}.")


def finite_list(name: str, values: Any) -> Floats:
    try:
        array = np.array(values, dtype=float)
    except TypeError, ValueError:
        array = np.array(np.nan)
    if array.ndim != 1 or not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a list of finite numbers.")
    array.flags.writeable = False
    return array


def positive_range(name: str, values: Any, *, strict: bool = True) -> tuple[float, float]:
    ends = finite_list(name, values)
    if len(ends) != 2 or not 0 < ends[0] <= ends[1] or (strict and ends[0] == ends[1]):
        raise ValueError(f"{name} must be two positive, increasing numbers, not {values!r}.")
    return float(ends[0]), float(ends[1])
