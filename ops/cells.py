"""Arranging parameters and trials for a cell kernel."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesobs.ops.jit import Floats, Ints


def is_symbolic(*values: Any) -> bool:
    return any(isinstance(value, pt.TensorVariable) for value in values)


def numbers(name: str, values: Any) -> Floats:
    """Data as an array of floats."""
    try:
        return np.asarray(values, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be an array of numbers, not {type(values).__name__}.") from None


def stack_rows(*columns: Any) -> Any:
    """A kernel's rows, from scalars, vectors with one entry per cell, and (cells or 1, k) blocks.

    The result is a tensor if any column is one.
    """
    given = [_as_floats(column) for column in columns]
    xp: Any = pt if is_symbolic(*given) else np
    if any(column.ndim > 2 for column in given):
        raise ValueError("A parameter must be a scalar or have one entry per cell.")
    shapes = [column.type.shape if is_symbolic(column) else column.shape for column in given]
    lengths = {shape[0] for shape in shapes if shape} - {1, None}
    if len(lengths) > 1:
        raise ValueError(f"Parameters must have one entry per cell, but their lengths are {sorted(lengths)}.")
    if xp is pt and not any(None in shape for shape in shapes):
        return _gather_rows(given, shapes)
    blocks = [column if column.ndim == 2 else xp.atleast_1d(column)[:, None] for column in given]
    cells = xp.zeros((1, 1)) + sum(xp.zeros_like(block[:, :1]) for block in blocks)
    return xp.concatenate([block + cells for block in blocks], axis=1)


def _as_floats(column: Any) -> Any:
    if isinstance(column, list | tuple) and is_symbolic(*column):
        column = pt.stack(column)
    return column.astype("float64") if is_symbolic(column) else np.asarray(column, dtype=float)


def _gather_rows(columns: list[Any], shapes: list[tuple[int, ...]]) -> Any:
    """The same rows as one look-up into all the values, which compiles and runs faster than many joins."""
    constants_first = sorted(range(len(columns)), key=lambda i: is_symbolic(columns[i]))
    places, start = {}, 0
    for i in constants_first:
        size = math.prod(shapes[i])
        places[i], start = np.arange(start, start + size).reshape(shapes[i]), start + size
    constants = np.concatenate([[], *(c.ravel() for c in columns if not is_symbolic(c))])
    values = pt.concatenate([constants, *(c.ravel() for c in columns if is_symbolic(c))])
    return values[stack_rows(*(places[i] for i in range(len(columns)))).astype(np.int64)]


def group(cell: Any, n_cells: int, *sort_keys: Any) -> tuple[Ints, Ints]:
    """A kernel's `order` and `starts`: items by cell, and within a cell by each key in turn."""
    cell = np.asarray(cell)
    if cell.size and (cell.dtype.kind not in "iu" or cell.min() < 0 or cell.max() >= n_cells):
        raise ValueError(f"`cell` must hold whole numbers from 0 to {n_cells - 1}, the parameters' positions.")
    order = np.lexsort((*reversed(sort_keys), cell))
    return order, np.concatenate([[0], np.cumsum(np.bincount(cell.astype(np.int64), minlength=n_cells))])
