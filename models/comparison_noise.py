"""Declaring the noise of two intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesobs.models.columns import CANONICAL, group_codes, name_key
from bayesobs.models.comparison_task import INTERVALS
from bayesobs.models.declare import Declarer, as_param, is_number
from bayesobs.models.sources import Declaration, Fixed
from bayesobs.models.task import interval_view
from bayesobs.ops.jit import Floats

NOISE = ("noise_sd", "noise_ratio", "first_sd", "second_sd")
_MOST_CONDITIONS = 12


def declare_noise(
    declarer: Declarer,
    given: Mapping[str, Any],
    *,
    tilted: bool = True,
    weber_unit: float = 1.0,
    conditions: Sequence[str] | None = None,
) -> list[Declaration]:
    """`first_sd` and `second_sd` if either is given, and otherwise one noise and, if `tilted`, their ratio.

    Choices measure the total noise well and its split poorly, and a subject who is noisy in one interval
    tends to be so in the other. So the second form suits both the sampler and the pooling of subjects.
    """
    own = [name for name in ("first_sd", "second_sd") if name in given]
    common = [name for name in ("noise_sd", "weber_fraction", "noise_ratio") if name in given]
    if (own and common) or {"noise_sd", "weber_fraction"} <= set(given):
        first, second = [*own[:1], *common][:2]
        raise ValueError(f"{first} and {second} describe the same noise in two ways. Give one of them.")
    if own:
        views = {f"{i}_sd": replace(declarer, table=interval_view(declarer.table, i)) for i in INTERVALS}
        return [view(name, given.get(name)) for name, view in views.items()]
    name = "weber_fraction" if "weber_fraction" in given else "noise_sd"
    conditions = interval_conditions(declarer.table) if conditions is None else conditions
    noise = declare_for_both(
        declarer, name, given.get(name), conditions, weber_unit if name == "weber_fraction" else 1.0
    )
    if "noise_ratio" in given or (tilted and "interval" not in noise.source.grid.columns):
        return [noise, declarer("noise_ratio", given.get("noise_ratio"))]
    return [noise]


def declare_for_both(
    declarer: Declarer, name: str, spec: Any, conditions: Sequence[str], unit: float = 1.0
) -> Declaration:
    """An SD that each interval looks up by its own conditions. By default, each has its own value."""
    kind = declarer.kind("first_sd")
    kind = replace(kind, name=name, centre=kind.centre / unit, information=kind.information / 2)
    if not (is_number(spec) or isinstance(spec, Fixed)):
        spec = as_param(name, spec)
        if spec.formula is None and not spec.by:
            spec = replace(spec, by=conditions)
    return replace(declarer, table=both_intervals(declarer.table))(name, spec, kind)


def both_intervals(table: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([interval_view(table, interval) for interval in INTERVALS], ignore_index=True)


def interval_conditions(table: pd.DataFrame) -> list[str]:
    """The conditions that each interval has its own of, as `first_contrast` and `second_contrast`.

    Columns with many values are measurements, and those that rename the stimulus or interval add nothing.
    """
    keys = {name_key(column): column for column in table}
    stimuli, found = pd.concat([table[interval] for interval in INTERVALS], ignore_index=True), []
    for column in table:
        name = column[len("first_") :]
        if not name_key(column).startswith("first_") or f"second_{name_key(name)}" not in keys:
            continue
        pair = [table[column], table[keys[f"second_{name_key(name)}"]]]
        labels = pd.concat(pair, ignore_index=True).astype(str)
        renames = labels.nunique() == stimuli.nunique() == labels.groupby(stimuli).nunique().sum()
        varies = max(half.nunique() for half in pair) > 1
        if varies and labels.nunique() <= _MOST_CONDITIONS and not renames and name_key(name) not in CANONICAL:
            found.append(name)
    return found


def typical_difference(first: Floats, second: Floats) -> float:
    """The scale of the default hyperpriors. Experimenters choose differences that are near threshold."""
    differences = np.abs(second - first)
    if not differences.any():
        return float(np.std(first))
    return float(np.median(differences[differences > 0]))


def for_full_observer(declarer: Declarer, first: Floats, second: Floats) -> Declarer:
    """With the default hyperpriors that suit choices between these stimuli, in internal space."""
    units = {**declarer.units, "difference": typical_difference(first, second)}
    # Choices reveal a prior through a difference of two pulls, so experiments use steep ones, such as that over speeds.
    return replace(declarer, units=units, steepness=3.0)


def rough_noise(table: pd.DataFrame, first: Floats, second: Floats) -> float:
    """A generous guess at the noisier subjects' SD, from their accuracy."""
    correct = np.where(first == second, 0.5, (second > first) == (table["choice"] == 1))
    accuracy = pd.Series(correct).groupby(group_codes(table, ["subject"])).mean().quantile(0.1)
    factor = 1.0 / (math.sqrt(2.0) * special.ndtri(np.clip(accuracy, 0.57, 0.95)))
    # On a coarse ladder, so that a few trials more or less do not move the lattice.
    return typical_difference(first, second) * 1.5 ** math.ceil(math.log(factor, 1.5))
