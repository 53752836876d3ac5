"""A cell's two-interval trials as contiguous arrays, with each run of identical trials held once."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from bayesobs.ops.jit import Floats, Ints, allocating, inline, step


class Trials(NamedTuple):
    first: Floats
    second: Floats
    side: Floats  # +1 where the second was chosen, −1 where the first was.
    weight: Floats
    logp: Floats
    run: Ints  # For each of the cell's items, its place in the arrays above.


@step
def largest_cell(starts: Ints) -> int:
    size = 0
    for cell in range(len(starts) - 1):
        size = max(size, starts[cell + 1] - starts[cell])
    return size


@allocating
def empty_trials(starts: Ints) -> Trials:
    size = largest_cell(starts) + 8
    rows = np.empty((5, size))
    return Trials(rows[0], rows[1], rows[2], rows[3], rows[4], np.empty(size, np.int64))


@allocating
def starting_at(trials: Trials, i: int) -> Trials:
    first, second, side, weight, logp, run = trials
    return Trials(first[i:], second[i:], side[i:], weight[i:], logp[i:], run)


@inline
def item_weight(weights: Floats, item: int) -> float:
    return weights[item] if len(weights) > 1 else (weights[0] if len(weights) else 0.0)


@inline
def _multiplicity(data: Floats, item: int) -> float:
    """How many trials an item stands for. A design gives that as a fourth row of data."""
    return data[3, item] if len(data) > 3 else 1.0


@step
def gather(data: Floats, items: Ints, weights: Floats, trials: Trials) -> int:
    """Copy the items' (first, second, choice) into `trials`, and count the runs."""
    run, total = -1, 0.0
    first = second = choice = np.nan
    for i in range(len(items)):
        item = uint64(items[i])  # An unsigned index skips the test for counting from the end.
        fresh = (data[0, item] != first) | (data[1, item] != second) | (data[2, item] != choice)
        first, second, choice = data[0, item], data[1, item], data[2, item]
        run += fresh
        total = total * (not fresh) + item_weight(weights, item) * _multiplicity(data, item)
        at = uint64(run)
        trials.first[at], trials.second[at], trials.side[at] = first, second, 2.0 * choice - 1.0
        trials.weight[at], trials.run[i] = total, run
    return run + 1


@step
def scatter(data: Floats, trials: Trials, items: Ints, values: Floats) -> None:
    """Give every item its run's log probability."""
    for i in range(len(items)):
        item = uint64(items[i])
        values[item] = trials.logp[uint64(trials.run[i])] * _multiplicity(data, item)
