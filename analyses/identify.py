"""The observers that an experiment could not tell from the true one."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.models.design import Design
from bayesobs.models.design_error import as_reference
from bayesobs.models.fitted import Fitted
from bayesobs.models.power_law import power_laws
from bayesobs.models.task_space import prior_density

POWER_LAW_RANGE = 4.0  # Stimuli that span a smaller factor say nothing of a power law.
_CHECKED_DRAWS, _CHECKED_STIMULI = 200, 40


def identify(design: Design, seed: int | None = None, **options: Any) -> xr.DataTree:
    """Sample a design's expected posterior: the hyperprior times exp(expected log likelihood).

    `options` are those of a model's `fit`. Beside a fit's groups, the result has:

    - `reference`: the true values, under the posterior's names, and the true `prior_density`;
    - `predictive_check`: the outcome's mean and SD for each stimulus, of some draws and of the reference.

    Its posterior has each draw's `reconstruction_error` and, if the stimuli span a factor of 4, the
    `prior_power` and `prior_knee` of a power law.
    """
    if not isinstance(design, Design):
        raise ValueError(f"identify takes a Design, not {type(design).__name__}.")
    result = design.fit(seed, **options)
    fitted = Fitted(result)
    result["predictive_check"] = xr.DataTree(_predictive_check(design, fitted))
    if "task_prior" in result.children:
        _describe_priors(result, as_reference(fitted, design.reference))
    return result


def _describe_priors(result: xr.DataTree, true: Fitted) -> None:
    density = prior_density(true, result["task_prior"]["stimulus"].values)
    result["reference"]["prior_density"] = density.isel(chain=0, draw=0, drop=True)
    low, high = true.stimulus_range
    if high < POWER_LAW_RANGE * low:
        return
    for group in "posterior", "prior":
        fits = power_laws(Fitted(result, group))
        result[group].update({name: fit for name, fit in fits.items() if "draw" in fit.dims})
    result["reference"].update({n: fit.isel(chain=0, draw=0, drop=True) for n, fit in power_laws(true).items()})


def _predictive_check(design: Design, fitted: Fitted) -> xr.Dataset:
    shown, true = [], []
    for name, rows in design.table[design.table["trials"] > 0].groupby("block", sort=False):
        # A long list of stimuli is checked at a few, each of which takes its neighbours' trials.
        bins = np.arange(len(rows)) * min(_CHECKED_STIMULI, len(rows)) // len(rows)
        picked = rows[np.diff(bins, prepend=-1) > 0].assign(trials=np.bincount(bins, rows["trials"]))
        shown.append(picked)
        true.append(design.conditions[str(name)].moments(picked))
    table, (mean, sd) = pd.concat(shown), np.hstack(true)
    check = fitted.thinned(_CHECKED_DRAWS).moments(table)
    columns = {name: ("row", table[name].to_numpy(float)) for name in (*design.task.stimuli, "trials")}
    columns |= {"reference_mean": ("row", mean), "reference_sd": ("row", sd)}
    return check.assign(columns).assign(condition=("row", table["block"].to_numpy(str)))
