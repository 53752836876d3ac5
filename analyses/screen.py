"""A design's expected posterior, roughly, in a fraction of a second."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.analyses.plan_target import Target, named_draws, width
from bayesobs.analyses.quick_draws import quick_draws
from bayesobs.analyses.scalars import element_labels
from bayesobs.models.design import Design
from bayesobs.models.requirements import require
from bayesobs.models.sampling import resolve_seed


@dataclass(frozen=True, eq=False)
class Screen:
    """`posterior` has a few hundred rough draws, named as `identify` names them."""

    design: Design
    posterior: xr.Dataset

    def precision(self, target: str | Sequence[str] | None = None) -> float:
        """A prior's median reconstruction error or a parameter's SD; for several, their geometric mean."""
        return Target.of(self.design, target, self.posterior).precision(self.posterior)

    def summary(self) -> pd.DataFrame:
        """Each scalar's median and SD, the latter as half of the central 68% interval."""
        tables = []
        for array in self.posterior.values():
            if "component" not in array.dims:
                values = array.values.reshape(array.sizes["draw"], -1)
                columns = {"median": np.median(values, axis=0), "sd": width(values)}
                tables.append(pd.DataFrame(columns, element_labels(array)))
        return pd.concat(tables)

    def __repr__(self) -> str:
        return self.summary().to_string(float_format="{:.3g}".format)


def screen(design: Design, seed: int | None = 0, *, effort: float = 1.0) -> Screen:
    """Approximate what `identify` would find: well enough to rank designs, but not to report.

    `effort` multiplies the number of gradients, which is about a thousand.
    """
    if not isinstance(design, Design):
        raise ValueError(f"screen takes a Design, not {type(design).__name__}.")
    require("effort", effort, 0.5, 100.0)
    points = quick_draws(design.density, np.random.default_rng(resolve_seed(seed)), effort)
    return Screen(design, named_draws(design, points[None]))
