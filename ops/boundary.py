"""The curve of measurements at which the full observer is indifferent between the two intervals.

In the coordinates u = (x1/σ1 + x2/σ2)/√2 and v = (x2/σ2 − x1/σ1)/√2 the noise is a unit Gaussian, and the
observer says "second" when v > v*(u). A Gaussian likelihood makes the preference monotone in each
measurement, so v* is unique and its slope lies within ±1. It is solved at the multiples of a step in u.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesobs.ops.jit import Floats, allocating, inline, step
from bayesobs.ops.preference import BY_WEIGHTS, Components, Observer, preference, preference_slopes

SQRT_HALF = math.sqrt(0.5)
_WIDEST_STEP = 0.8  # The trapezoid rule is good to 1e-7 on any straight boundary.
_FINEST_STEP = 0.02
_ROUGHNESS = 5e-4  # Above this, corners between the nodes begin to show in choice probabilities.
_MOST_NODES = 2**15
_TOLERANCE = 2e-5  # Newton's last step, which is still taken and leaves about its square.
_MOST_ITERATIONS = 80
SOLVED, _ROUGH, _FAILED = range(3)


class Boundary(NamedTuple):
    status: int
    start: float  # u at the first node
    step: float
    height: Floats  # v* at each node
    slopes: Floats  # Its derivatives with respect to the parameters, a row for each node.


@inline
def rotate(observer: Observer, x1: float, x2: float) -> tuple[float, float]:
    """(u, v) of a pair of measurements."""
    first, second = SQRT_HALF * x1 / observer.first.sd, SQRT_HALF * x2 / observer.second.sd
    return second + first, second - first


@step
def _solve_node(
    observer: Observer, u: float, v: float, stride: float, work: Components, slopes: Floats
) -> tuple[float, float]:
    """v* and its slope in u, by safeguarded Newton steps from v. Fills `slopes` unless it is empty."""
    unit1, unit2 = SQRT_HALF * observer.first.sd, SQRT_HALF * observer.second.sd
    below, above = -np.inf, np.inf
    for _ in range(_MOST_ITERATIONS):
        x1, x2 = unit1 * (u - v), unit2 * (u + v)
        found = preference(observer, x1, x2, work)
        by_v, by_u = unit2 * found.by_x2 - unit1 * found.by_x1, unit2 * found.by_x2 + unit1 * found.by_x1
        move = -found.value / by_v
        if abs(move) < _TOLERANCE and abs(found.value) < _TOLERANCE:
            if len(slopes):
                preference_slopes(observer, x1, x2, found, work, slopes)
                for column in range(len(slopes)):
                    slopes[column] /= -by_v  # The implicit function theorem.
            return v + move, -by_u / by_v
        if found.value > 0.0:
            above = v
        elif found.value <= 0.0:
            below = v
        else:
            break
        if below < v + move < above and abs(move) < min(stride, 0.75 * (above - below)):
            v += move
        elif above - below < np.inf:
            v = 0.5 * (below + above)
        else:
            v -= math.copysign(stride, found.value)
            stride *= 2.0
    return np.nan, np.nan


@step
def _march(
    observer: Observer, start: float, h: float, limit: float, work: Components, height: Floats, slopes: Floats
) -> int:
    """Solve the nodes in turn, each from an extrapolation of the last two. Stop at a bend too sharp for h."""
    sd1, sd2 = observer.first.sd, observer.second.sd
    guess = (start * (sd1 - sd2) - observer.bias / SQRT_HALF) / (sd1 + sd2)  # As if there were no prior.
    last = before = last_slope = before_slope = 0.0
    for node in range(len(height)):
        v, slope = _solve_node(observer, start + node * h, guess, h, work, slopes[node])
        if not abs(v) < np.inf:
            return _FAILED
        # Simpson's rule on the slopes recovers the rise wherever the step resolves the curve.
        if node > 1 and abs(v - before - h / 3.0 * (before_slope + 4.0 * last_slope + slope)) > limit:
            return _ROUGH
        height[node] = v
        rise = 5.0 * (last - v) + h * (4.0 * slope + 2.0 * last_slope) if node > 0 else h * slope
        guess = v + min(max(rise, -h), h)
        before, before_slope, last, last_slope = last, last_slope, v, slope
    return SOLVED


@allocating
def solve_boundary(
    observer: Observer, low: float, high: float, refinement: float, wanted: bool, work: Components
) -> Boundary:
    """The boundary for u from `low` to `high`, at the widest of a fixed series of steps that resolves it."""
    h = _WIDEST_STEP / refinement
    while True:
        first = np.floor(low / h)
        span = np.ceil(high / h) - first
        count = int(span) + 1 if 0.0 < span < _MOST_NODES else 0
        height, slopes = np.empty(count), np.empty((count, BY_WEIGHTS + observer.size if wanted else 0))
        finest = h * refinement < _FINEST_STEP or 1.5 * count > _MOST_NODES - 4
        limit = np.inf if finest else _ROUGHNESS / (refinement * refinement) / (refinement * refinement)
        status = _march(observer, first * h, h, limit, work, height, slopes) if count else _FAILED
        if status != _ROUGH:
            return Boundary(status, first * h, h, height, slopes)
        h /= 1.5
