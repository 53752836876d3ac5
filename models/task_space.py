"""A result's priors and noise in the stimulus's own units, for any task with a mapping."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayesobs.models.components import LatticePrior
from bayesobs.models.lattice import EXTENT
from bayesobs.ops import prior
from bayesobs.ops.jit import Floats
from bayesobs.ops.weber import weber_units

if TYPE_CHECKING:
    from bayesobs.models.fitted import Fitted

MOMENTS = ("prior_mean", "prior_sd", "prior_skew", "prior_kurtosis")
_MAPPING = ("mapping_scale", "mapping_exponent")
_ROWS_AT_ONCE = 4096


def lattice_prior(values: Mapping[str, Floats]) -> LatticePrior | None:
    if "prior_weights" not in values:
        return None
    low, high, reach, margin = (float(values[name][0]) for name in EXTENT)
    return LatticePrior(values["prior_weights"], (low, high), None if reach else margin)


def noise_measures(fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
    """Whichever of `noise_sd` and `weber_fraction` the model did not declare."""
    low, high = fitted.stimulus_range
    scale, exponent = xr.broadcast(*(fitted.array(name, group) for name in _MAPPING))
    mappings = np.column_stack([scale.values.ravel(), exponent.values.ravel()])
    unit = scale.copy(data=weber_units(mappings, [low, high, math.sqrt(low * high)]).reshape(scale.shape))
    if "weber_fraction" in fitted.sources:
        return {"noise_sd": fitted.array("weber_fraction", group) * unit}
    return {"weber_fraction": fitted.array("noise_sd", group) / unit}


def map_priors(
    fitted: Fitted, function: Callable[[Floats], Floats], dim: str, group: bool = False, **labels: Any
) -> xr.DataArray:
    """Apply a function of rows, as `bayesobs.ops.prior` takes them, to every draw of every prior.

    It gives a vector for each row, which becomes the dimension `dim`. `labels` select, as in `sel`.
    """
    arrays = [fitted.array(name, group) for name in (*_MAPPING, *EXTENT, "prior_weights")]
    arrays = [a.sel({d: label for d, label in labels.items() if d in a.dims}) for a in arrays]

    def apply(*parts: Floats) -> Floats:
        shape = np.broadcast_shapes(*(part.shape for part in parts[:-1]), parts[-1].shape[:-1])
        columns = np.column_stack([np.broadcast_to(part, shape).ravel() for part in parts[:-1]])
        weights = np.broadcast_to(parts[-1], (*shape, parts[-1].shape[-1])).reshape(len(columns), -1)
        chunks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(columns), _ROWS_AT_ONCE))
        results = [function(np.hstack([columns[c], np.log(np.maximum(weights[c], 1e-300))])) for c in chunks]
        return np.concatenate(results).reshape(*shape, -1)

    cores: list[list[str]] = [[] for _ in arrays[:-1]] + [["component"]]
    return xr.apply_ufunc(apply, *arrays, input_core_dims=cores, output_core_dims=[[dim]])


def prior_moments(fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
    if "prior_weights" not in fitted.sources:
        return {}
    moments = map_priors(fitted, lambda rows: prior.moments(rows, fitted.stimulus_range).T, "moment", group)
    return {name: moments.isel(moment=i) for i, name in enumerate(MOMENTS)}


def prior_density(fitted: Fitted, stimuli: Any = None, group: bool = False, **labels: Any) -> xr.DataArray:
    """The prior's density over positive stimuli, for every draw. By default, somewhat past the stimulus range."""
    if "prior_weights" not in fitted.sources:
        raise ValueError("This model has no lattice prior.")
    low, high = fitted.stimulus_range
    if stimuli is None:
        past = min(max((high / low) ** 0.25, 1.4), 2.0)
        stimuli = np.geomspace(low / past, high * past, 161)
    stimuli = np.atleast_1d(np.asarray(stimuli, dtype=float))
    if stimuli.ndim > 1 or not (np.isfinite(stimuli) & (stimuli > 0)).all():
        raise ValueError("stimuli must be a list of positive, finite numbers.")

    def density(rows: Floats) -> Floats:
        return np.exp(prior.log_density(rows, (low, high), stimuli) - prior.log_positive_mass(rows, (low, high)))

    return map_priors(fitted, density, "stimulus", group, **labels).assign_coords(stimulus=stimuli)
