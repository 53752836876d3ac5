"""Checks that every kind of condition makes of its stimuli and observers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesobs.ops.cells import numbers
from bayesobs.ops.jit import Floats

MAX_STIMULI, MAX_TRIALS = 100_000, 10_000_000


def checked_stimuli(given: Any) -> Floats:
    stimuli = np.array(numbers("stimuli", given), ndmin=1)
    if stimuli.ndim > 1 or not stimuli.size or not (np.isfinite(stimuli) & (stimuli > 0)).all():
        raise ValueError("stimuli must be a list of one or more positive, finite numbers.")
    if len(stimuli) > MAX_STIMULI:
        raise ValueError(f"There are {len(stimuli):,} stimuli; the limit is {MAX_STIMULI:,}.")
    return stimuli


def require_near_range(stimuli: Floats, stimulus_range: tuple[float, float]) -> None:
    low, high = stimulus_range
    if stimuli.min() > 10 * high or stimuli.max() < low / 10:
        raise ValueError(
            f"The stimuli lie far outside the observer's stimulus_range, {low:g} to {high:g}. "
            "Are they in the same units?"
        )


def shared_range(observers: Sequence[Any]) -> tuple[float, float]:
    spans = {observer.mapping.stimulus_range for observer in observers}
    if len(spans) > 1:
        raise ValueError(f"Every observer needs the same stimulus_range; they have {sorted(spans)}.")
    return spans.pop()


def checked_shares(frequencies: Any, count: int) -> Floats:
    """Relative frequencies as shares that add up to 1. None is equal shares."""
    shares = np.ones(count) if frequencies is None else numbers("frequencies", frequencies)
    if shares.shape != (count,):
        raise ValueError(f"frequencies must be {count} numbers, one for each of the stimuli.")
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.max() > 0):
        raise ValueError("frequencies must be finite and not negative, and not all zero.")
    shares = shares / shares.max()
    return shares / shares.sum()
