"""log p(response | stimulus) for scattered trials, a block of neighbours at a time.

A block skips the terms that are far from all its trials, so sorting trials (`locality_keys`) saves time.
"""

from typing import Any

import numpy as np

from bayesobs.ops.elementary import exp, larger, log
from bayesobs.ops.jit import Floats, Ints, allocating, step
from bayesobs.ops.layout import EXPONENT, OUTLIER, SCALE, Cell
from bayesobs.ops.mapping import to_internal
from bayesobs.ops.report import outlier_density
from bayesobs.ops.terms import (
    HEIGHT,
    KEENNESS,
    LEAST_DENSITY,
    MEAN,
    PLACE,
    SHARPNESS,
    SUM,
    SUM_U,
    SUM_UU,
    SUM_Z,
    SUM_ZZ,
)

type Block = Any  # A record of dtype BLOCK.

SIZE = 64
_FIELDS = ("t", "t_by_scale", "t_by_exponent", "response", "outlier", "density", "log_density", "d_density", "d_t")
BLOCK = np.dtype([*((name, "f8", (SIZE,)) for name in _FIELDS), ("size", "i8")], align=True)
_BELLS = np.dtype([("bell", "f8", (SIZE,)), ("term", "i8")], align=True)
# Densities, per unit of the greatest stimulus. Terms below the first are skipped. A block with a trial below
# the second, where they might have mattered, is done again with more.
_NEGLIGIBLE, _SAFE = 1e-8, 1e-4


def locality_keys(cell: Ints, stimulus: Floats, response: Floats) -> tuple[Ints, Floats]:
    """Sort keys that make each block a small tile: strips of similar stimuli, each ordered by response."""
    by_stimulus = np.lexsort((response, stimulus, cell))
    counts = np.bincount(cell)
    rank = np.empty(len(cell), dtype=np.int64)
    rank[by_stimulus] = np.arange(len(cell)) - np.repeat(np.cumsum(counts) - counts, counts)
    blocks_per_strip = np.floor(np.sqrt(counts / SIZE) * 0.8).clip(1).astype(np.int64)
    return rank // (SIZE * blocks_per_strip[cell]), response


@step
def _load(block: Block, cell: Cell, data: Floats, trials: Ints) -> None:
    """Short blocks are filled to whole vectors with copies of their last trial."""
    block.size = min(SIZE, (len(trials) + 7) // 8 * 8)
    wildest = 1e30 * cell.high  # Its density is LEAST_DENSITY, and its square does not overflow.
    for i in range(block.size):
        trial = trials[min(i, len(trials) - 1)]
        block.t[i], block.response[i] = data[0, trial], min(max(data[1, trial], -wildest), wildest)
    for i in range(block.size):
        block.t[i], block.t_by_scale[i], block.t_by_exponent[i] = to_internal(cell.mapping, log(block.t[i]))
        block.outlier[i] = outlier_density(cell, block.response[i])
        block.d_density[i] = block.d_t[i] = 0.0


@step
def _choose_terms(block: Block, terms: Floats, bounds: Floats, bells: Any, least: float) -> int:
    """List the terms that reach `least` somewhere in the block's bounding box."""
    t_low = t_high = r_low = r_high = -1e300
    for i in range(block.size):
        t_low, t_high = larger(t_low, -block.t[i]), larger(t_high, block.t[i])
        r_low, r_high = larger(r_low, -block.response[i]), larger(r_high, block.response[i])
    for k in range(len(bounds)):
        u = larger(larger(-t_low - terms[PLACE, k], terms[PLACE, k] - t_high), 0.0) * terms[SHARPNESS, k]
        z = larger(larger(-r_low - terms[MEAN, k], terms[MEAN, k] - r_high), 0.0) * terms[KEENNESS, k]
        bounds[k] = terms[HEIGHT, k] * exp(-0.5 * (u * u + z * z))
    count = 0
    for k in range(len(bounds)):
        bells[count].term = k
        count += bounds[k] >= least or terms[HEIGHT, k] == 0.0  # A jump's nodes are weightless, yet have a gradient.
    return count


@step
def _densities(block: Block, terms: Floats, bells: Any, outlier: float) -> float:
    """Sum the listed terms at each trial. Returns the least density."""
    for i in range(block.size):
        block.density[i] = outlier * block.outlier[i] + LEAST_DENSITY
    for j in range(len(bells)):
        k, entry = bells[j].term, bells[j]
        height, place, sharpness = terms[HEIGHT, k], terms[PLACE, k], terms[SHARPNESS, k]
        mean, keenness = terms[MEAN, k], terms[KEENNESS, k]
        for i in range(block.size):
            u, z = (block.t[i] - place) * sharpness, (block.response[i] - mean) * keenness
            bell = exp(-0.5 * (u * u + z * z))
            entry.bell[i] = bell
            block.density[i] += height * bell
    least = -1e300
    for i in range(block.size):
        block.log_density[i] = log(block.density[i])
        least = larger(least, -block.density[i])
    return -least


@step
def _densities_pullback(block: Block, terms: Floats, bells: Any, gradient: Floats) -> None:
    for j in range(len(bells)):
        k, entry = bells[j].term, bells[j]
        place, sharpness, mean, keenness = (terms[PLACE, k], terms[SHARPNESS, k], terms[MEAN, k], terms[KEENNESS, k])
        pull = terms[HEIGHT, k] * sharpness * sharpness
        total = by_u = by_uu = by_z = by_zz = 0.0
        for i in range(block.size):
            part, u, z = entry.bell[i] * block.d_density[i], block.t[i] - place, block.response[i] - mean
            total += part
            by_u += part * u
            by_uu += part * u * u
            by_z += part * z
            by_zz += part * z * z
            block.d_t[i] -= pull * (part * u)
        terms[SUM, k] += total
        terms[SUM_U, k] += by_u * sharpness
        terms[SUM_UU, k] += by_uu * sharpness * sharpness
        terms[SUM_Z, k] += by_z * keenness
        terms[SUM_ZZ, k] += by_zz * keenness * keenness
    scale = exponent = outlier = 0.0
    for i in range(block.size):
        scale += block.d_t[i] * block.t_by_scale[i]
        exponent += block.d_t[i] * block.t_by_exponent[i]
        outlier += block.d_density[i] * block.outlier[i]
    gradient[SCALE] += scale
    gradient[EXPONENT] += exponent
    gradient[OUTLIER] += outlier


@allocating
def trial_log_densities(
    terms: Floats,
    row: Floats,
    cell: Cell,
    data: Floats,
    trials: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    """`data` rows are stimulus and response."""
    blocks, bounds = np.empty(1, dtype=BLOCK), np.empty(terms.shape[1])
    block, bells = blocks[0], np.empty(terms.shape[1] + 1, dtype=_BELLS)
    for start in range(0, len(trials), SIZE):
        members = trials[start : start + SIZE]
        _load(block, cell, data, members)
        count = _choose_terms(block, terms, bounds, bells, _NEGLIGIBLE / cell.high)
        least = _densities(block, terms, bells[:count], row[OUTLIER])
        if least < _SAFE / cell.high:
            count = _choose_terms(block, terms, bounds, bells, least * _NEGLIGIBLE / _SAFE)
            _densities(block, terms, bells[:count], row[OUTLIER])
        for i in range(len(members)):
            values[members[i]] = block.log_density[i]
        if len(weights) > 0:
            for i in range(len(members)):
                block.d_density[i] = weights[members[i] if len(weights) > 1 else 0] / block.density[i]
            _densities_pullback(block, terms, bells[:count], gradient)
    blocks[0].size = 0  # A record does not keep its array alive.
