"""A change of variables for the three noises of an estimation model. The hyperprior and the posterior are unchanged.

Responses pin the sum of the sensory and report variances, and hardly its division. In the noises' logarithms that
is a sharply bent ridge. So the sampler gets their ratios, and their common level as a distance from the ridge.
"""

import math
from collections.abc import Mapping as Table
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesobs.models import hyperpriors
from bayesobs.models.components import Mapping
from bayesobs.models.factors import joint_codes
from bayesobs.models.lines import response_lines
from bayesobs.models.regression import Regression
from bayesobs.models.sources import Bound, Declaration, Source, dims_of
from bayesobs.ops.jit import Floats, Ints

_NOISES = ("report_weber", "report_sd", "noise_sd", "weber_fraction")
# Each further noise over the total of those before it, and roughly what a trial tells of that ratio's logarithm.
_RATIOS = {"report_ratio_raw": 0.001, "sensory_ratio_raw": 0.02}


def about_total(
    declared: Table[str, Declaration], table: pd.DataFrame, mapping: Mapping, prior: Ints
) -> dict[str, Declaration]:
    """The noises' declarations, if each is log-normal with one value for each subject. `prior` groups the trials."""
    parts = [d for name in _NOISES if isinstance(d := declared.get(name), Regression) and d.is_log_normal]
    if len(parts) < 3 or any(part.terms.grid != parts[0].terms.grid for part in parts):
        return {}
    total = _Total(parts, table, mapping, prior)
    return {part.kind.name: _Part(part, total) for part in parts}


@dataclass(frozen=True, eq=False)
class _Total:
    parts: list[Regression]
    table: pd.DataFrame
    mapping: Mapping
    prior: Ints

    def _loadings(self) -> list[Floats]:
        """For each noise and subject, the log of the SD that a unit of it gives the responses, over their scatter."""
        noise, owner = self.parts[-1], self.parts[-1].terms.grid.locate(self.table)
        group = joint_codes([owner, self.prior], len(owner))
        lines = response_lines(self.table, self.mapping, group)
        stimulus = self.mapping.inverse(lines["stimulus"].to_numpy())
        unit = float(self.mapping.weber_unit()) if noise.kind.name == "weber_fraction" else 1.0
        slope = self.mapping.slope(stimulus)
        logs = np.log([slope * stimulus, slope, unit * lines["reliance"]] / lines["scatter"].to_numpy())
        return [(np.bincount(owner, log[group]) / np.bincount(owner)).reshape(noise.terms.grid.shape) for log in logs]

    @cached_property
    def bound(self) -> dict[str, Bound]:
        """Independent normals are their differences and, independently of those, their precision-weighted mean."""
        grid, loadings = self.parts[0].terms.grid, self._loadings()
        counts, dims = np.bincount(grid.locate(self.table)).astype(float).reshape(grid.shape), dims_of(grid)
        means, sds, usual = zip(*(part.log_normal() for part in self.parts), strict=True)
        logs, variance = [means[0] + pt.zeros(grid.shape)], sds[0] ** 2

        def total() -> Any:
            variances = (pt.exp(2.0 * (log + loading)) for log, loading in zip(logs, loadings, strict=False))
            return 0.5 * pt.log(sum(variances))

        for i, (name, information) in enumerate(_RATIOS.items(), start=1):
            spread, anchor = pt.sqrt(variance + sds[i] ** 2), means[i] + loadings[i] - total()
            gap = hyperpriors.departures(
                name, spread, math.hypot(*usual[i - 1 : i + 1]), anchor, counts * information, dims
            )
            share = variance / spread**2
            logs, variance = [*(log - share * gap for log in logs), means[i] + (1.0 - share) * gap], share * sds[i] ** 2
        # The formulas are approximate, so the scatter counts as known to 3% at best.
        sureness = 1.0 / (1.0 / counts + 0.03**2)
        level = hyperpriors.guided_normal("total_noise_raw", 0.0, pt.sqrt(variance), -total(), sureness, dims)
        return {part.kind.name: part.bound_at(log + level) for part, log in zip(self.parts, logs, strict=True)}


@dataclass(frozen=True, eq=False)
class _Part:
    own: Regression
    total: _Total

    @property
    def source(self) -> Source:
        return self.own.source

    def bind(self) -> Any:
        return self.total.bound[self.own.kind.name]

    def describe(self) -> tuple[str, str]:
        return self.own.describe()
