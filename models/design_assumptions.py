"""What the analyst of a design would know, share between conditions, and leave free."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.models.components import LatticePrior
from bayesobs.models.components import Mapping as StimulusMapping
from bayesobs.models.declare import Declarer, as_param, check_names
from bayesobs.models.factors import Grid, columns_of, first_rows
from bayesobs.models.lattice import Lattice, prior_levels
from bayesobs.models.parameters import Param
from bayesobs.models.requirements import require
from bayesobs.models.smooth_prior import NAME as WEIGHTS
from bayesobs.models.smooth_prior import declare_weights
from bayesobs.models.sources import Declaration, Fixed
from bayesobs.ops.jit import Floats

PROTOCOLS = ("fit", "paper")
_LISTS = ("known", "shared", "per_condition")


def paper_hyperpriors(greatest_stimulus: float) -> dict[str, Param]:
    """Independent uniform hyperpriors, in the logarithm for parameters that span decades."""
    noise = Param(bounds=(0.03, 1.0))
    scale = Param(bounds=(0.001 * greatest_stimulus, 10.0 * greatest_stimulus))
    return {
        **dict.fromkeys(("mapping_scale", "loss_scale"), scale),
        **dict.fromkeys(("noise_sd", "likelihood_sd"), noise),
        "loss_sd": Param(bounds=(0.05, 3.0)),
        "report_sd": Param(bounds=(0.001 * greatest_stimulus, 0.1 * greatest_stimulus)),
        "report_weber": Param(bounds=(0.01, 0.4), axis="identity"),
        "lapse": Param(bounds=(0.0, 0.2)),
        WEIGHTS: Param(bounds=(math.exp(-12.0), 1.0)),
    }


@dataclass(frozen=True, eq=False)
class Assumptions:
    """A design's arguments, but for its conditions. `references` have a value for each row of a table."""

    known: Sequence[str] = ()
    shared: Sequence[str] = ()
    per_condition: Sequence[str] = ()
    protocol: str = "fit"
    window: Any = None
    prior_by: Any = None
    refinement: float = 1.0
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise ValueError(f"protocol must be 'fit' or 'paper', not {self.protocol!r}.")
        require("refinement", self.refinement, 0.5, 16.0)
        for argument in _LISTS:
            names = getattr(self, argument)
            names = [names] if isinstance(names, str) else names
            if isinstance(names, Mapping) or not isinstance(names, Collection):
                raise ValueError(f"{argument} must be a list of parameters' names, not {names!r}.")
            object.__setattr__(self, argument, tuple(names))
        given = {name: spec for name, spec in self.parameters.items() if spec is not None}
        object.__setattr__(self, "parameters", given)

    def check(self, names: Collection[str]) -> None:
        check_names(self.parameters, names)
        for argument in _LISTS:
            try:
                check_names(getattr(self, argument), names)
            except ValueError as error:
                raise ValueError(f"{argument}: {error}") from None
        for name in names:
            said = [argument for argument in _LISTS if name in getattr(self, argument)]
            if len(said) > 1:
                raise ValueError(f"{name} is in both {said[0]} and {said[1]}. Choose one.")
            if name in self.known and name in self.parameters:
                raise ValueError(f"{name} is in known, and is also given a value or hyperprior. Choose one.")

    def mentions(self, *names: str) -> bool:
        return bool(set(names) & {*self.known, *self.shared, *self.per_condition, *self.parameters})

    def specs(
        self,
        table: pd.DataFrame,
        references: Mapping[str, Floats],
        free: Collection[str],
        hyperpriors: Mapping[str, Param],
        by: Sequence[str] = ("condition",),
    ) -> dict[str, Any]:
        """What to tell a `Declarer` of each parameter.

        Those in `free` are free unless known, and the rest are known unless mentioned. `hyperpriors` stand in
        for the default ones. Values that differ have one for each level of the columns `by`.
        """
        specs = {}
        for name, values in references.items():
            differs = bool((values != values[0]).any())
            spec = self.parameters.get(name)
            if name in self.known or not (name in free or self.mentions(name)):
                grid = Grid.of(table, by if differs else [])
                spec = Fixed.at(name, at_points(grid, table, values), grid) if differs else float(values[0])
            elif not isinstance(spec, Real | Fixed):
                spec = self._param(name, hyperpriors)
                structured = spec.formula is not None or spec.by or name in self.shared
                if name in self.per_condition or (differs and not structured):
                    spec = replace(spec, by=list(by))
            specs[name] = spec
        return specs

    def _param(self, name: str, hyperpriors: Mapping[str, Param]) -> Param:
        param, default = as_param(name, self.parameters.get(name)), hyperpriors.get(name)
        if default is None or param.hyperprior is not None or param.bounds is not None:
            return param
        return replace(param, bounds=default.bounds, axis=default.axis)

    def declare_priors(
        self,
        declarer: Declarer,
        priors: Mapping[str, LatticePrior],
        mapping: StimulusMapping,
        hyperpriors: Mapping[str, Param],
    ) -> list[Declaration]:
        """The extents and weights of priors that lie on the lattices of each condition's reference."""
        table, spec = declarer.table, self.parameters.get(WEIGHTS)
        if len(sizes := {len(prior.weights) for prior in priors.values()}) > 1:
            raise ValueError(f"Every condition's prior needs as many weights; they have {sorted(sizes)}.")
        by = self.prior_by
        if by is None and isinstance(spec, Param) and spec.by:
            by = spec.by
        elif by is None:
            apart = len(set(priors.values())) > 1 and WEIGHTS not in self.shared
            by = ["condition"] * (apart or WEIGHTS in self.per_condition)
        levels = prior_levels(table, columns_of(table, by, "prior_by"), [])
        level, names = levels.locate(table), table["condition"].to_numpy()
        leaders = names[first_rows(level)]
        for name, leader in dict.fromkeys(zip(names, leaders[level], strict=True)):
            if priors[name].extent != priors[leader].extent:
                raise ValueError(f"{leader!r} and {name!r} cannot share a prior: their lattices differ.")
        lattice = Lattice(levels, [priors[name] for name in leaders], mapping)
        if WEIGHTS in self.known:
            spec = [prior.weights for prior in lattice.priors]
        elif not isinstance(spec, Real | list | tuple | np.ndarray):
            spec = self._param(WEIGHTS, hyperpriors)
            if spec.formula is not None:
                raise ValueError(f"In a design, {WEIGHTS} takes no formula. Use prior_by.")
        return [*lattice.extent(), declare_weights(declarer, lattice, spec, 1.0)]


def at_points(grid: Grid, table: pd.DataFrame, values: Floats) -> Floats:
    """One row's value for each point of the grid, and NaN where the table has none."""
    found = np.full((grid.size, *values.shape[1:]), np.nan)
    found[grid.locate(table)] = values
    return found


def labelled_references(
    declared: Sequence[Declaration],
    table: pd.DataFrame,
    references: Mapping[str, Floats],
    by: Sequence[str] = ("condition",),
) -> xr.Dataset:
    """The references, each on its parameter's grid or, if it varies within that, by the columns `by`."""
    grids = {declaration.source.name: declaration.source.grid for declaration in declared}
    arrays = {}
    for name, values in references.items():
        grid = grids.get(name, Grid())
        if (at_points(grid, table, values)[grid.locate(table)] != values).any():
            grid = Grid.of(table, by)
        found = at_points(grid, table, values).reshape((*grid.shape, *values.shape[1:]))
        arrays[name] = xr.DataArray(found, grid.coords, (*grid.dims, *["component"] * (values.ndim - 1)))
    reference = xr.Dataset(arrays)
    if "component" in reference.dims:
        reference = reference.assign_coords(component=np.arange(reference.sizes["component"]))
    return reference
