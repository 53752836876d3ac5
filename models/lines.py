"""Straight lines through responses in internal space: the rough picture that sizes lattices and guides samplers."""

import numpy as np
import pandas as pd

from bayesobs.models.components import Mapping
from bayesobs.ops.jit import Ints


def response_lines(table: pd.DataFrame, mapping: Mapping, group: Ints) -> pd.DataFrame:
    """For each group of trials: the mean `stimulus`, the `offset` there, the `slope`, and their errors.

    `reliance` is the slope, kept to what an observer's reliance on the measurement can be.
    Wild responses count for nothing, and a slope that the trials leave open comes out as 1.
    """
    low, high = mapping.stimulus_range
    x, y = (mapping(table[name].to_numpy().clip(low / 4, high * 4)) for name in ("stimulus", "response"))
    least = 0.02 * float(mapping.weber_unit())
    residual = y - x - pd.Series(y - x).groupby(group).transform("median").to_numpy()
    for _ in range(3):
        scatter = np.maximum(1.48 * pd.Series(np.abs(residual)).groupby(group).median().to_numpy(), least)
        weight = np.abs(residual) < 3.5 * scatter[group]
        count = np.bincount(group, weight)
        centre, offset = np.bincount(group, weight * x) / count, np.bincount(group, weight * (y - x)) / count
        from_centre, error = x - centre[group], y - x - offset[group]
        leverage = np.bincount(group, weight * from_centre**2) + scatter**2
        change = np.bincount(group, weight * from_centre * error) / leverage
        residual = error - change[group] * from_centre
    # A few trials can agree by chance.
    unsure = scatter + 10.0 * least / count
    columns = {"stimulus": centre, "offset": offset, "slope": 1.0 + change, "scatter": scatter, "count": count}
    columns["reliance"] = columns["slope"].clip(0.2, 1.0)
    return pd.DataFrame(columns | {"offset_sd": unsure / np.sqrt(count), "slope_sd": unsure / np.sqrt(leverage)})
