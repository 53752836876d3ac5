"""Whether ranks are uniform, by the largest departure of their distribution function.

The statistic is the least two-sided binomial tail over all thresholds. Its null distribution is computed
exactly, so that p-values stay right however far a correction for many parameters pushes them.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import binom, poisson

from bayesobs.ops.jit import Floats, Ints


def counts_below(ranks: Ints, draws: int) -> Ints:
    """How many of the ranks, which run from 0 to `draws`, lie below 1, 2, ..., `draws`."""
    return np.cumsum(np.bincount(ranks, minlength=draws + 1))[:-1]


def _tails(size: int, draws: int) -> Floats:
    """The smaller tail probability of each count (columns) at each threshold (rows)."""
    share, count = np.arange(1, draws + 1)[:, None] / (draws + 1), np.arange(size + 1)
    return np.minimum(binom.cdf(count, size, share), binom.sf(count - 1, size, share))


def _chance_of_leaving(allowed: NDArray[np.bool_]) -> float:
    # Uniform ranks are independent Poisson counts in each bin, given their total.
    draws, size = len(allowed), allowed.shape[1] - 1
    step = poisson.pmf(np.arange(size + 1), size / (draws + 1))
    inside = step
    for permitted in allowed:
        inside = np.convolve(inside * permitted, step)[: size + 1]
    return float(np.clip(1.0 - inside[-1] / poisson.pmf(size, size), 0.0, 1.0))


def uniformity(ranks: Ints, draws: int) -> float:
    """The probability that uniform ranks would depart as far as these."""
    tails = _tails(len(ranks), draws)
    least = tails[np.arange(draws), counts_below(ranks, draws)].min()
    return _chance_of_leaving(tails > least * (1 + 1e-9))


def band(size: int, draws: int, level: float) -> tuple[Ints, Ints]:
    """Limits that `counts_below` of uniform ranks leaves anywhere with a probability of about `level`."""
    tails = _tails(size, draws)
    least = brentq(lambda log: _chance_of_leaving(tails > np.exp(log)) - level, -60.0, 0.0, xtol=0.01)
    allowed = tails > np.exp(least)
    return allowed.argmax(axis=1), size - allowed[:, ::-1].argmax(axis=1)


def holm(p_values: Floats) -> Floats:
    """p-values corrected for their number, whatever their dependence."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)
