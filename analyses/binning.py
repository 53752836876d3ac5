"""Sort stimuli into a few bins for plotting, and summarise the responses in each."""

import numpy as np

from bayesobs.ops.jit import Floats, Ints

_SLICES = 100
_WILD = 4.5  # In robust SDs from the median.


def stimulus_bins(values: Floats, most: int = 12, fewest: int = 8) -> Ints:
    """Each value's bin, in increasing order: at most `most` bins, of at least `fewest` values.

    Thin slices merge by Ward's rule, so a jittered level stays whole and strays join a neighbour.
    """
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    if low == high:
        return np.zeros(len(values), dtype=np.int64)
    place = np.clip((values - low) / (high - low), 0.0, 1.0)
    slices = np.unique(np.round(place * _SLICES), return_inverse=True)[1]
    count, total = np.bincount(slices).astype(float), np.bincount(slices, place)
    starts = np.arange(len(count))
    while len(count) > 1:
        gaps = np.diff(total / count)
        cost = gaps**2 / (1 / count[1:] + 1 / count[:-1])
        needed = (gaps < 0.4 / most) | (np.minimum(count[1:], count[:-1]) < max(fewest, len(values) / 200))
        if not needed.any() and len(count) <= most:
            break
        upper = 1 + np.argmin(np.where(needed, cost, np.inf) if needed.any() else cost)
        count[upper - 1] += count[upper]
        total[upper - 1] += total[upper]
        count, total, starts = (np.delete(array, upper) for array in (count, total, starts))
    return np.searchsorted(starts, slices, side="right") - 1


def bin_centres(values: Floats, bins: Ints) -> Floats:
    return np.array([np.median(values[bins == code]) for code in range(bins.max() + 1)])


def tame_moments(errors: Floats) -> tuple[Floats, Floats]:
    """The mean and variance along the last axis, without wild values. One value has a variance of 0."""
    distance = np.abs(errors - np.median(errors, axis=-1, keepdims=True))
    # Rounded responses often tie, so the spread is an upper quartile, and at least the smallest step.
    quartile = np.quantile(distance, 0.75, axis=-1, keepdims=True, method="lower")
    tied = (quartile == 0) & (errors.shape[-1] > 4)
    step = np.where(distance > 0, distance, np.inf).min(axis=-1, keepdims=True)
    tame = distance <= _WILD * np.where(tied, step, quartile) / 1.15
    count = tame.sum(axis=-1)
    mean = np.where(tame, errors, 0.0).sum(axis=-1) / count
    squares = (np.where(tame, errors - mean[..., None], 0.0) ** 2).sum(axis=-1)
    return mean, squares / np.maximum(count - 1, 1)
