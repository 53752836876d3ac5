"""The central intervals that tables and plots report."""

from typing import Any

import numpy as np

PROBABILITY = 0.89
"""Their default mass, as in ArviZ."""


def interval(draws: Any, probability: float = PROBABILITY, axis: int = 0) -> Any:
    """The lower end, the median and the upper end, along a new first axis."""
    if not 0 < probability < 1:
        raise ValueError(f"probability must lie between 0 and 1, not {probability!r}.")
    return np.quantile(draws, [(1 - probability) / 2, 0.5, (1 + probability) / 2], axis=axis)
