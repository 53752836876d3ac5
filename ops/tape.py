"""A log density as a tape of scalar steps and kernel calls, and the compiled loop that plays it.

Compiling a PyTensor graph takes tens of seconds, longer than most fits. This loop is compiled once and
serves every model. Memory holds the constants, then the point, then one result for each step. A step
has two operands and records its two partial derivatives, so the gradient is a single pass backwards.
"""

import math
from typing import Any

import numpy as np
from numba import carray, uint64

from bayesobs.ops.callbacks import NOT_FINITE, expand_callback, log_density_callback, pointer
from bayesobs.ops.jit import Floats, Ints, allocating, inline, step
from bayesobs.ops.kernel_op import call_at

(ADD, MUL, SUB, DIV, POW, KEEP, LESS, NOT_MORE, EQUAL, LARGER, SKIP) = range(11)
(EXP, LOG, LOG1P, EXPM1, SQRT, ABS, SIGMOID, SOFTPLUS, ERF, ERFC, SIN, COS) = range(11, 23)
# A kernel call. Its values go to the steps from AT on or, if SUMMED, straight into the log density.
(AT, FUNCTION, SUMMED, ROWS, CELLS, WIDTH, SETTINGS, N_SETTINGS, DATA, DATA_ROWS, ITEMS, ORDER, STARTS) = range(13)
CALL_FIELDS = 13
# The header, which is all that the sampler hands over. Arrays appear as addresses.
(CONSTANTS, N_CONSTANTS, STEPS, N_STEPS, CALLS, N_CALLS, TOTAL) = range(7)
_TWO_OVER_ROOT_PI = 2.0 / math.sqrt(math.pi)


@inline
def _binary(code: int, x: float, y: float) -> tuple[float, float, float]:
    if code == ADD:
        return x + y, 1.0, 1.0
    if code == MUL:
        return x * y, y, x
    if code == SUB:
        return x - y, 1.0, -1.0
    if code == DIV:
        return x / y, 1.0 / y, -x / (y * y)
    if code == KEEP:
        return (x, 1.0, 0.0) if y != 0.0 else (0.0, 0.0, 0.0)
    if code == POW:
        value = x**y
        return value, y * x ** (y - 1.0), value * np.log(x) if x > 0.0 else 0.0
    if code == LARGER:
        return (x, 1.0, 0.0) if x >= y else (y, 0.0, 1.0)
    holds = x < y if code == LESS else x <= y if code == NOT_MORE else x == y
    return 1.0 if holds else 0.0, 0.0, 0.0


@inline
def _unary(code: int, x: float) -> tuple[float, float]:
    if code == EXP:
        value = math.exp(x)
        return value, value
    if code == LOG:
        return np.log(x), 1.0 / x
    if code == LOG1P:
        return np.log1p(x), 1.0 / (1.0 + x)
    if code == EXPM1:
        return math.expm1(x), math.exp(x)
    if code == SQRT:
        return np.sqrt(x), 0.5 / np.sqrt(x)
    if code == ABS:
        return abs(x), 1.0 if x > 0.0 else -1.0
    if code in (SIN, COS):
        return (math.sin(x), math.cos(x)) if code == SIN else (math.cos(x), -math.sin(x))
    if code in (ERF, ERFC):
        slope = _TWO_OVER_ROOT_PI * math.exp(-x * x)
        return (math.erf(x), slope) if code == ERF else (math.erfc(x), -slope)
    small = math.exp(-abs(x))
    sigmoid = (1.0 if x > 0.0 else small) / (1.0 + small)
    if code == SIGMOID:
        return sigmoid, small / (1.0 + small) ** 2
    return max(x, 0.0) + math.log1p(small), sigmoid


@step
def _forward(steps: Ints, start: int, end: int, first: int, memory: Floats, slopes: Floats) -> None:
    for i in range(uint64(start), uint64(end)):
        code, x = steps[i, 0], memory[uint64(steps[i, 1])]
        if code < SKIP:
            memory[uint64(first) + i], slopes[i, 0], slopes[i, 1] = _binary(code, x, memory[uint64(steps[i, 2])])
        elif code > SKIP:
            memory[uint64(first) + i], slopes[i, 0] = _unary(code, x)
            slopes[i, 1] = 0.0


@step
def _backward(steps: Ints, start: int, end: int, first: int, adjoints: Floats, slopes: Floats) -> None:
    for back in range(end - start):
        i = uint64(end - 1 - back)
        adjoint = adjoints[uint64(first) + i]
        # Skipping zeros keeps NaN in a branch that was not taken out of the gradient.
        if adjoint != 0.0 and steps[i, 0] != SKIP:
            adjoints[uint64(steps[i, 1])] += adjoint * slopes[i, 0]
            adjoints[uint64(steps[i, 2])] += adjoint * slopes[i, 1]


@allocating
def _call(call: Ints, memory: Floats, adjoints: Floats, weights: Floats, values: Floats) -> None:
    shape, items = (call[CELLS], call[WIDTH]), call[ITEMS]
    places = carray(pointer(call[ROWS]), shape, np.int64)
    rows, gradient = np.empty(shape), np.zeros(shape)
    for c in range(shape[0]):
        for k in range(shape[1]):
            rows[c, k] = memory[places[c, k]]
    settings = carray(pointer(call[SETTINGS]), (call[N_SETTINGS],), np.float64)
    data = carray(pointer(call[DATA]), (call[DATA_ROWS], items), np.float64)
    order = carray(pointer(call[ORDER]), (items,), np.int64)
    starts = carray(pointer(call[STARTS]), (shape[0] + 1,), np.int64)
    call_at(call[FUNCTION], rows, settings, data, order, starts, weights, values, gradient)
    for c in range(shape[0] if len(weights) else 0):
        for k in range(shape[1]):
            adjoints[places[c, k]] += gradient[c, k]


@allocating
def _play(header: Ints, point: Floats, gradient: Floats) -> float:
    constants = carray(pointer(header[CONSTANTS]), (header[N_CONSTANTS],), np.float64)
    steps = carray(pointer(header[STEPS]), (header[N_STEPS], 3), np.int32)
    calls = carray(pointer(header[CALLS]), (header[N_CALLS], CALL_FIELDS), np.int64)
    first = len(constants) + len(point)
    memory, adjoints = np.empty(first + len(steps)), np.zeros(first + len(steps))
    slopes, unit = np.empty((len(steps), 2)), np.ones(1)
    for i in range(len(constants)):
        memory[i] = constants[i]
    for i in range(len(point)):
        memory[len(constants) + i] = point[i]

    total, done = 0.0, 0
    for call in calls:
        _forward(steps, done, call[AT], first, memory, slopes)
        done = call[AT]
        values = np.empty(call[ITEMS]) if call[SUMMED] else memory[first + done : first + done + call[ITEMS]]
        _call(call, memory, adjoints, unit[: call[SUMMED]], values)
        for i in range(len(values) if call[SUMMED] else 0):
            total += values[i]
    _forward(steps, done, len(steps), first, memory, slopes)

    adjoints[header[TOTAL]] += 1.0
    done = len(steps)
    for back in range(len(calls)):
        call = calls[len(calls) - 1 - back]
        _backward(steps, call[AT], done, first, adjoints, slopes)
        done = call[AT]
        if not call[SUMMED]:
            weights = adjoints[first + done : first + done + call[ITEMS]]
            _call(call, memory, adjoints, weights, np.empty(call[ITEMS]))
    _backward(steps, 0, done, first, adjoints, slopes)
    for i in range(len(point)):
        gradient[i] = adjoints[len(constants) + i]
    return total + memory[header[TOTAL]]


@log_density_callback
def log_density(size: int, point: Any, gradient: Any, value: Any, header: Any) -> int:
    slopes = carray(gradient, (size,))
    value[0] = _play(carray(header, (TOTAL + 1,), np.int64), carray(point, (size,)), slopes)
    finite = math.isfinite(value[0])
    for slope in slopes:
        finite &= math.isfinite(slope)
    return 0 if finite else NOT_FINITE


@expand_callback
def copy_point(size: int, _size: int, point: Any, copy: Any, _header: Any) -> int:
    for i in range(size):
        copy[i] = point[i]
    return 0
