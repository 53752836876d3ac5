"""Arranging parameters and trials for a cell kernel."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesobs.ops.jit import Ints


def is_symbolic(*values: Any) -> bool:
    return any(isinstance(value, pt.TensorVariable) for value in values)


def stack_rows(*columns: Any) -> Any:
    """A kernel's rows, from scalars, vectors with one entry per cell, and (cells or 1, k) blocks.

    The result is a tensor if any column is one.
    """
    xp: Any = pt if is_symbolic(*columns) else np
    given = [xp.as_tensor(c).astype("float64") if xp is pt else np.asarray(c, dtype=float) for c in columns]
    if any(column.ndim > 2 for column in given):
        raise ValueError("A parameter must be a scalar or have one entry per cell.")
    blocks = [column if column.ndim == 2 else xp.atleast_1d(column)[:, None] for column in given]
    cells = xp.zeros((1, 1)) + sum(xp.zeros_like(block[:, :1]) for block in blocks)
    return xp.concatenate([block + cells for block in blocks], axis=1)


def group(cell: Any, n_cells: int, *sort_keys: Any) -> tuple[Ints, Ints]:
    """A kernel's `order` and `starts`: items by cell, and within a cell by each key in turn."""
    cell = np.asarray(cell)
    if cell.size and (cell.dtype.kind not in "iu" or cell.min() < 0 or cell.max() >= n_cells):
        raise ValueError(
            f"`cell` must hold whole numbers from 0 to {n_cells - 1}, the parameters' positions."
        )
    order = np.lexsort((*reversed(sort_keys), cell))
    return order, np.concatenate([[0], np.cumsum(np.bincount(cell.astype(np.int64), minlength=n_cells))])
