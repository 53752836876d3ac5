"""A density whose separate modes are laid over one another, so that a chain need not cross between them.

Mode k takes a shared point z to θ_k = centre_k + frame_k z. Gates w_k(θ), which sum to 1, share each θ out
among the modes. Drawing z from

    q(z) = Σ_k |frame_k| w_k(θ_k) p(θ_k)

and then k in proportion to its term gives an exact draw θ_k from p, however poor the frames. The sampler's
point is z and, last, a standard normal that picks k.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types

from bayesobs.ops.callbacks import NOT_FINITE, expand_callback, log_density_callback, pointer
from bayesobs.ops.jit import Floats, Ints, allocating, intrinsic, step

# The header: p as a callback and its own header, then the modes' arrays, as addresses.
(FUNCTION, INNER_HEADER, MODES, CENTRES, FRAMES, LOG_VOLUMES, GATES) = range(7)


def header_of(function: int, inner_header: Ints, arrays: list[Floats]) -> Ints:
    """`arrays` are centres, frames, their log determinants and gates, in C order. The caller keeps them alive.

    w(θ) is the softmax of gates @ (θ, 1).
    """
    return np.array([function, inner_header.ctypes.data, len(arrays[0]), *(array.ctypes.data for array in arrays)])


@intrinsic
def _call(_context: Any, function, size, point, gradient, value, header) -> Any:  # type: ignore[no-untyped-def]
    """Call a log density callback. All its arguments but `size` are given as addresses."""

    def build(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        whole, address = ir.IntType(64), ir.IntType(8).as_pointer()
        callee = builder.inttoptr(args[0], ir.FunctionType(whole, [whole, *[address] * 4]).as_pointer())
        return builder.call(callee, [args[1], *(builder.inttoptr(arg, address) for arg in args[2:])])

    return types.int64(*[types.int64] * 6), build


@step
def _softmax(values: Floats) -> float:
    """Turn logarithms into shares, in place, and return the log of their total."""
    largest, total = -math.inf, 0.0
    for value in values:
        largest = max(largest, value)
    for k in range(len(values)):
        values[k] = math.exp(values[k] - largest)
        total += values[k]
    for k in range(len(values)):
        values[k] /= total
    return largest + math.log(total)


@step
def _log_gate(gates: Floats, mode: int, point: Floats, shares: Floats, gradient: Floats) -> float:
    """ln w_mode(point). Its gradient is added to `gradient`."""
    for k in range(len(gates)):
        shares[k] = gates[k, len(point)]
        for i in range(len(point)):
            shares[k] += gates[k, i] * point[i]
    own = shares[mode]
    total = _softmax(shares)
    for k in range(len(gates)):
        for i in range(len(point)):
            gradient[i] += ((k == mode) - shares[k]) * gates[k, i]
    return own - total


@allocating
def _terms(header: Ints, z: Floats) -> tuple[Floats, Floats, Floats]:
    """For each mode: θ, the log of its term, and that log's gradient in z."""
    modes, size = header[MODES], len(z)
    centres = carray(pointer(header[CENTRES]), (modes, size), np.float64)
    frames = carray(pointer(header[FRAMES]), (modes, size, size), np.float64)
    log_volumes = carray(pointer(header[LOG_VOLUMES]), (modes,), np.float64)
    gates = carray(pointer(header[GATES]), (modes, size + 1), np.float64)
    points, logs, slopes = np.empty((modes, size)), np.empty(modes), np.zeros((modes, size))
    gradient, shares = np.empty(size), np.empty(modes)
    for k in range(modes):
        for i in range(size):
            total = centres[k, i]
            for j in range(size):
                total += frames[k, i, j] * z[j]
            points[k, i] = total
        given, value = points[k].ctypes.data, logs[k:].ctypes.data
        if _call(header[FUNCTION], size, given, gradient.ctypes.data, value, header[INNER_HEADER]):
            logs[k] = -math.inf
            continue
        logs[k] += log_volumes[k] + _log_gate(gates, k, points[k], shares, gradient)
        for i in range(size):
            for j in range(size):
                slopes[k, j] += gradient[i] * frames[k, i, j]
    return points, logs, slopes


@log_density_callback
def log_density(size: int, point: Any, gradient: Any, value: Any, header: Any) -> int:
    last = size - 1
    _, shares, slopes = _terms(carray(header, (GATES + 1,), np.int64), carray(point, (last,)))
    value[0], gradient[last] = _softmax(shares) - 0.5 * point[last] ** 2, -point[last]
    for i in range(last):
        gradient[i] = 0.0
        for k in range(len(shares)):
            gradient[i] += shares[k] * slopes[k, i]
    return 0 if math.isfinite(value[0]) else NOT_FINITE


@expand_callback
def pick_point(_size: int, size: int, point: Any, picked: Any, header: Any) -> int:
    points, shares, _ = _terms(carray(header, (GATES + 1,), np.int64), carray(point, (size,)))
    _softmax(shares)
    mode, left = 0, 0.5 * math.erfc(point[size] / math.sqrt(2.0))
    while mode < len(shares) - 1 and left >= shares[mode]:
        mode, left = mode + 1, left - shares[mode]
    for i in range(size):
        picked[i] = points[mode, i]
    return 0
