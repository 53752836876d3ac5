"""A change of variables that spares the sampler an estimation model's narrowest ridges.

Responses pin the slope and offset of a line through them far more tightly than they pin the noise, report
shift and prior that produce it. So a prior's precision and tilt are sampled as distances from the values
that would give that line, by a Gaussian observer's formulas. The hyperprior and the posterior are unchanged.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesobs.models.factors import first_rows
from bayesobs.models.lattice import Lattice
from bayesobs.models.lines import response_lines
from bayesobs.models.sources import Source
from bayesobs.ops.jit import Floats

_SENSORY_SHARE = 0.6  # Of the responses' variance, typically.


@dataclass(frozen=True, eq=False)
class Guide:
    """For each prior that has trials. Lengths are in SDs of a uniform distribution over its range."""

    noise: Any
    shift: Any
    blur: Floats
    """The variance of a lattice component."""
    place: Floats
    """Where the stimuli are, on average."""
    bend: Floats
    """The share by which the mapping's slope falls over a unit there."""
    lines: pd.DataFrame
    components: Floats
    """Where the lattice's components are."""

    @classmethod
    def of(cls, lattice: Lattice, sources: Mapping[str, Source], table: pd.DataFrame) -> Self:
        """In a PyMC model that already has the noise and the shift."""
        points, prior = np.unique(sources["prior_weights"].grid.locate(table), return_inverse=True)
        level, mapping = points % lattice.levels.size, lattice.mapping
        examples, unit = table.iloc[first_rows(prior)], lattice.widths()[level] / math.sqrt(12.0)

        def values(name: str) -> Any:
            source = sources[name]
            every = np.ravel(source.fixed) if source.fixed else pm.modelcontext(None)[name].ravel()
            return every[source.grid.locate(examples)]

        lines = response_lines(table, mapping, prior)
        middle = mapping([p.range for p in lattice.priors]).mean(axis=1)[level]
        slope, further = (mapping.slope(mapping.inverse(lines["stimulus"].to_numpy() + t)) / unit for t in (0, 0.01))
        # The formulas are approximate, so the line counts as no surer than they are.
        lines["offset_sd"] = np.hypot(lines["offset_sd"], 0.02 * lines["scatter"]) / unit
        lines["slope_sd"] = np.hypot(lines["slope_sd"], 0.015)
        lines["offset"] /= unit
        lines["scatter"] /= unit
        noise = values("noise_sd") if "noise_sd" in sources else values("weber_fraction") * mapping.weber_unit()
        components = math.sqrt(12.0) * lattice.places()[level]
        blur = (components[:, 1] - components[:, 0]) ** 2
        place = (lines["stimulus"].to_numpy() - middle) / unit
        return cls(
            noise / unit,
            values("report_shift") * slope,
            blur,
            place,
            unit * np.log(slope / further) / 0.01,
            lines,
            components,
        )

    @property
    def slide(self) -> Any:
        """Moving the log weights down by this, and tilting them by −shift / noise², exactly undoes the shift."""
        return self.shift * (1.0 + self.blur / self.noise**2)

    def trend_of(self, log_weights: Any) -> tuple[Any, Any]:
        """The precision and tilt that would act as these log weights do, where the estimates lie."""
        slope = self.lines["reliance"].to_numpy()
        centre = self.place + self.lines["offset"].to_numpy() - self.slide
        variance = slope**2 * (1.0 + self.noise**2) + slope * self.noise**2 + self.blur
        z = (self.components - centre[:, None]) / variance[:, None] ** 0.5
        bell = pt.exp(-0.5 * z * z) * ((self.blur / (2.0 * math.pi * variance)) ** 0.5)[:, None]
        # A Gaussian average of a derivative is one of the function itself, times a Hermite polynomial.
        precision = (log_weights * bell * (1.0 - z * z)).sum(axis=1) / variance
        return precision, (log_weights * bell * z).sum(axis=1) / variance**0.5 + precision * centre

    def information(self, curves: Floats) -> Floats:
        """Roughly, what the mean responses tell of these curves' coefficients in the log weights, beyond a line.

        `curves` has the shape (priors, curves, components), and the result (priors, curves, curves).
        """
        slope, offset, scatter, count = (
            self.lines[["reliance", "offset", "scatter", "count"]].to_numpy().T[..., None, None]
        )
        stimuli = np.linspace(-1.6, 1.6, 9)
        posterior = _SENSORY_SHARE * scatter**2 / slope
        variance = posterior * (1.0 + slope) + self.blur[:, None, None]
        z = (self.components[..., None] - self.place[:, None, None] - offset - slope * stimuli) / variance**0.5
        bells = np.exp(-0.5 * z * z)
        moves = curves @ (z * bells / bells.sum(axis=1, keepdims=True).clip(1e-9)) * posterior / variance**0.5
        line = np.linalg.qr(np.vander(stimuli, 2))[0]
        moves = (moves - moves @ line @ line.T) / scatter
        return count * moves @ moves.mT / len(stimuli)

    def precision(self) -> tuple[Any, Any]:
        """The prior precision that gives the responses' slope, and how surely: 1 over its variance."""
        odds = pt.exp(-self.bend * self.shift) / self.lines["reliance"].to_numpy() - 1.0
        ratio = self.noise**2
        unblurred = 0.5 * (odds + pt.sqrt(odds**2 + 0.001)) / ratio
        precision = unblurred * (1.0 + self.blur * unblurred / (1.0 + 0.5 * self.blur * unblurred))
        steepness = ratio / (1.0 + (ratio + self.blur) * precision) ** 2
        return precision, (steepness / self.lines["slope_sd"].to_numpy()) ** 2

    def tilt(self, precision: Any) -> tuple[Any, Any]:
        """The tilt that gives the responses' offset under this precision, and how surely."""
        stiffness = 1.0 + (self.noise**2 + self.blur) * precision
        pull = 2.0 * self.noise**2 / (stiffness + pt.sqrt(stiffness**2 + 0.25))
        unshifted = self.lines["offset"].to_numpy() / pull + precision * self.place
        tilt = unshifted - self.shift / self.noise**2 - precision * self.slide
        return tilt, (pull / self.lines["offset_sd"].to_numpy()) ** 2
