"""How far drawn priors lie from the reference's."""

import copy
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import special

from bayesobs.models.fitted import Fitted
from bayesobs.models.task_space import map_priors
from bayesobs.ops import prior
from bayesobs.ops.jit import Floats


def as_reference(fitted: Fitted, reference: xr.Dataset) -> Fitted:
    """A one-draw `Fitted` whose `array`s are the reference's, even where the model fixes other values."""
    other = copy.copy(fitted)
    other.draws = reference.expand_dims(chain=[0], draw=[0])
    other.sources = {
        name: replace(source, fixed=None) if name in reference else source for name, source in fitted.sources.items()
    }
    return other


def reconstruction_error(fitted: Fitted, reference: xr.Dataset) -> xr.DataArray:
    """KL(p ‖ p*) + KL(p* ‖ p) in task space, both renormalised over the positive part of p*'s lattice."""
    if "prior_weights" not in reference:
        raise ValueError("This design's observer has no lattice prior, so there is none to reconstruct.")
    span = fitted.stimulus_range
    true_rows = map_priors(as_reference(fitted, reference), lambda rows: rows, "column").isel(
        chain=0, draw=0, drop=True
    )

    def errors(true: xr.DataArray) -> xr.DataArray:
        if dims := [dim for dim in true.dims if dim != "column"]:
            levels = true[dims[0]]
            return xr.concat([errors(true.sel({dims[0]: level})) for level in levels.values], levels)
        stimuli, widths, _ = prior.support_nodes(true.values[None], span)

        def log_shares(rows: Floats) -> Floats:
            return special.log_softmax(prior.log_density(rows, span, stimuli[0]) + np.log(widths), axis=1)

        def divergence(rows: Floats) -> Floats:
            drawn, target = log_shares(rows), log_shares(true.values[None])
            return ((np.exp(drawn) - np.exp(target)) * (drawn - target)).sum(axis=1)

        labels = {str(dim): label.item() for dim, label in true.coords.items()}
        found = map_priors(fitted, divergence, "one", **labels).squeeze("one")
        return found.drop_vars(labels, errors="ignore").rename("reconstruction_error")

    return errors(true_rows).transpose("chain", "draw", ..., missing_dims="ignore")
