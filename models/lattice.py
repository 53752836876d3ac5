"""Where the lattices of a fit's priors lie."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesobs.models.components import LatticePrior, Mapping
from bayesobs.models.factors import Factor, Grid, columns_of
from bayesobs.models.requirements import require, require_count
from bayesobs.models.sources import Fixed
from bayesobs.models.stimuli import require_one_distribution, stimulus_range
from bayesobs.ops.jit import Floats

EXTENT = ("prior_low", "prior_high", "prior_reach", "prior_margin")
MAX_SIZE = 129
_FEWEST, _MOST = 16, 48
_REACH = 3.2  # In SDs of the noise. Flat weights then pull the outermost stimulus in by under 1% of an SD.


def prior_levels(table: pd.DataFrame, prior_by: Any, stimuli: Sequence[str]) -> Grid:
    """The levels that have priors of their own. Subjects always have, so `subject` adds nothing."""
    if prior_by is None:
        require_one_distribution(table, stimuli)
        return Grid()
    columns = [column for column in columns_of(table, prior_by, "prior_by") if column != "subject"]
    return Grid((Factor.of(table, columns, "prior" if len(columns) > 1 else None),) if columns else ())


@dataclass(frozen=True, eq=False)
class Lattice:
    """One lattice for each of `levels`, all with the same number of components."""

    levels: Grid
    priors: list[LatticePrior]
    mapping: Mapping
    """A typical mapping, for the hyperprior's sake. The lattice itself follows the observer's own."""

    @classmethod
    def covering(
        cls,
        stimuli: Floats,
        level: Any,
        levels: Grid,
        mapping: Mapping,
        noise_sd: float,
        resolution: float,
        size: int | None = None,
        margin: float | None = None,
    ) -> Self:
        """Lattices that reach well past each level's stimuli, spaced at a share `resolution` of their range.

        Noise of `noise_sd` blurs a narrow range, which then needs fewer components.
        """
        order = np.argsort(level, kind="stable")
        parts = np.split(stimuli[order], np.cumsum(np.bincount(level))[:-1])
        ranges = [stimulus_range(part) if np.ptp(part) > 0 else (part[0], part[0]) for part in parts]
        width = float(np.diff(mapping(ranges)).max())
        spacing = resolution * max(width, 3.7 * noise_sd)
        if margin is None:
            margin = _REACH * math.hypot(noise_sd, spacing)
        require("prior_margin", margin, 0.0)
        if size is None:
            size = int(np.clip(8 * round(((width + 2 * margin) / spacing + 1) / 8), _FEWEST, _MOST))  # Whole vectors.
        require_count("prior_components", size, 3, MAX_SIZE)
        return cls(levels, [LatticePrior(np.ones(size), span, margin) for span in ranges], mapping)

    @property
    def size(self) -> int:
        return len(self.priors[0].weights)

    def extent(self) -> list[Fixed]:
        extents = np.array([prior.extent for prior in self.priors])
        return [Fixed.at(name, values, self.levels) for name, values in zip(EXTENT, extents.T, strict=True)]

    def widths(self) -> Floats:
        """Each level's range of stimuli in internal space, but no less than a few components."""
        spacings = [np.diff(prior.means(self.mapping))[0] for prior in self.priors]
        return np.maximum(np.diff(self.mapping([p.range for p in self.priors]))[:, 0], 3 * np.array(spacings))

    def places(self) -> Floats:
        """The components' distances from the middle of each level's range, in `widths`."""
        means = np.array([prior.means(self.mapping) for prior in self.priors])
        return (means - means.mean(axis=1, keepdims=True)) / self.widths()[:, None]
