"""Priors summarised as power laws: ln p(s) = c − power × ln(s² + knee²)."""

import numpy as np
import xarray as xr

from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import map_priors
from bayesobs.ops import prior
from bayesobs.ops.jit import Floats

NAMES = ("prior_power", "prior_knee")
_STIMULI, _KNEES = 48, 240


def power_laws(fitted: Fitted) -> dict[str, xr.DataArray]:
    """The least-squares fit to each draw's prior, at stimuli evenly spaced in log over the stimulus range."""
    span = fitted.stimulus_range
    stimuli = np.geomspace(*span, _STIMULI)
    fits = map_priors(fitted, lambda rows: fit_power_law(stimuli, prior.log_density(rows, span, stimuli)), "fit")
    return {name: fits.isel(fit=i) for i, name in enumerate(NAMES)}


def fit_power_law(stimuli: Floats, log_densities: Floats) -> Floats:
    """The power and knee of each row. Knees are sought from a tenth of the least stimulus to the greatest.

    Below that all knees fit alike, and above it a knee and a power cannot be told apart.
    """

    def curves(log_knees: Floats) -> Floats:
        values = -np.log(stimuli**2 + np.exp(2.0 * log_knees)[:, None])
        return values - values.mean(axis=1, keepdims=True)

    log_knees, step = np.linspace(np.log(stimuli.min() / 10), np.log(stimuli.max()), _KNEES, retstep=True)
    candidates = curves(log_knees)
    explained = (log_densities @ candidates.T) ** 2 / np.vecdot(candidates, candidates)
    best = explained.argmax(axis=1)
    middle = best.clip(1, _KNEES - 2)
    left, centre, right = np.take_along_axis(explained, middle[:, None] + np.arange(-1, 2), axis=1).T
    bend = 2.0 * centre - left - right
    vertex = np.divide(0.5 * (right - left), bend, out=np.zeros(len(bend)), where=(best == middle) & (bend > 0))
    found = log_knees[best] + step * vertex
    curve = curves(found)
    return np.column_stack([np.vecdot(log_densities, curve) / np.vecdot(curve, curve), np.exp(found)])
