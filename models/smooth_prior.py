"""The smoothness hyperprior on a lattice's log weights.

    log weight(u) = tilt × u − precision × u² / 2 + roughness × Σ wave_k(u) z_k

with u in SDs of a uniform distribution over the stimuli. Precision 1 is a Gaussian that matches that
distribution, and 0 is no pull at all. A subject departs from the group in precision, tilt and a few bumps.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesobs.models import hyperpriors
from bayesobs.models.declare import Declarer, as_param
from bayesobs.models.factors import Grid, columns_of
from bayesobs.models.guide import Guide
from bayesobs.models.lattice import Lattice
from bayesobs.models.sources import Bound, Declaration, Fixed, Source, dims_of
from bayesobs.models.waves import BUMPS, WAVES, bump_basis, principal_axes, slid, wave_basis
from bayesobs.ops.cells import is_symbolic
from bayesobs.ops.jit import Floats

NAME = "prior_weights"
_ROUGHNESS = (1.0, 0.7)  # Median and log SD.
_PRECISION = (0.5, 1.2, 0.5)  # Log-normal, with this mean and SD of the log, less the third number.
_BETWEEN = 0.4  # The mean of the hyperprior on the SD of subjects' departures.
_TREND = ("precision", "tilt")


def _precision(z: Any) -> Any:
    return (pt if is_symbolic(z) else np).exp(_PRECISION[0] + _PRECISION[1] * z) - _PRECISION[2]


def _tilt_sd(precision: Any) -> Any:
    """A sharper prior needs a steeper tilt to move its peak as far."""
    return 1.05 + 0.5 * precision


def _trend(precision_z: Any, tilt_z: Any, places: Any, steepness: float) -> Any:
    """The Gaussian part of the log weights, from standard normals."""
    precision, u = _precision(precision_z), math.sqrt(12.0) * places
    return u * ((steepness * tilt_z * _tilt_sd(precision))[..., None] - 0.5 * precision[..., None] * u)


def _guided_trend(
    prefix: str, means: Any, sd: Any, guide: Guide, rest: Any, dims: tuple[str, ...], used: Any
) -> tuple[Any, Any]:
    """The standard normals of `_trend`, given the `rest` of each prior's log weights.

    `used` has the shape of `dims`, and marks the priors with trials.
    """
    index, present = np.maximum(np.cumsum(used) - 1, 0).reshape(used.shape), np.flatnonzero(used)
    rest_precision, rest_tilt = guide.trend_of(rest[present])
    guess, sureness = guide.precision()
    lifted, sureness = (guess - rest_precision + _PRECISION[2])[index], sureness[index]
    lifted = 0.5 * (lifted + pt.sqrt(lifted**2 + 0.25))
    guess, sureness = ((pt.log(lifted) - _PRECISION[0]) / _PRECISION[1], sureness * (_PRECISION[1] * lifted) ** 2)
    z = hyperpriors.guided_normal(f"{prefix}_precision_raw", means[0], sd, guess, used * sureness, dims)
    guess, sureness = guide.tilt(_precision(z).ravel()[present] + rest_precision)
    unit = _tilt_sd(_precision(z))
    guess, sureness = (guess - rest_tilt)[index] / unit, used * sureness[index] * unit**2
    tilt = hyperpriors.guided_normal(f"{prefix}_tilt_raw", means[1], sd, guess, sureness, dims)
    return z.ravel(), tilt.ravel()


@dataclass(frozen=True, eq=False)
class SmoothPrior:
    """A declaration of `prior_weights`, by subject and level."""

    lattice: Lattice
    subjects: Grid
    pooled: bool
    evidence: Floats = field(repr=False)
    """What each subject's trials at each level tell of the precision and tilt. Zero where there are none."""
    subject_sd: Any = None
    steepness: float = 1.0
    """A factor on the tilt's SD."""
    guide: Callable[[], Guide] | None = None

    @cached_property
    def source(self) -> Source:
        levels, population = self.lattice.levels, None
        if self.pooled:
            population = {"grid": asdict(levels), "places": self.lattice.places().tolist(), "steepness": self.steepness}
        return Source(NAME, Grid(self.subjects.factors + levels.factors), population=population, logged=True)

    def bind(self) -> Bound:
        lattice, whole, guide = self.lattice, self.source.grid, self.guide() if self.guide else None
        own = lattice.levels if self.pooled else whole
        places = np.tile(lattice.places(), (own.size // lattice.levels.size, 1))
        waves = self._bind_waves(own, places, guide)
        if guide and not self.pooled:
            used = self.evidence.reshape(own.shape) > 0
            trend = _guided_trend("prior", (0.0, 0.0), 1.0, guide, waves, dims_of(own), used)
        else:
            trend = tuple(pm.Normal(f"prior_{part}_raw", dims=dims_of(own) or None).ravel() for part in _TREND)
        log_weights = _trend(trend[0], trend[1], places, self.steepness) + waves
        self._record(NAME + "_group" * self.pooled, log_weights, own)
        if not self.pooled:
            return Bound(log_weights, lattice.size)
        return self._bind_subjects(trend, waves, log_weights, guide)

    def _bind_waves(self, own: Grid, places: Floats, guide: Guide | None) -> Any:
        """The roughness times a sum of waves with standard normal coefficients, for each prior of `own`."""
        alone, waves = Grid() if self.pooled else self.subjects, wave_basis(places)
        roughness = pm.LogNormal("prior_roughness", math.log(_ROUGHNESS[0]), _ROUGHNESS[1], dims=dims_of(alone) or None)
        roughness = roughness.reshape((*alone.shape, *[1] * (len(own.shape) - len(alone.shape) + 1)))
        dims, owner = dims_of(own, prior_wave=range(2 * WAVES)), np.flatnonzero(self.evidence) % own.size
        if guide is None:
            z = (roughness * pm.Normal("prior_raw", dims=dims)).reshape((own.size, -1))
            return (z[:, :, None] * waves).sum(axis=1)
        information = np.zeros((own.size, 2 * WAVES, 2 * WAVES))
        np.add.at(information, owner, guide.information(waves[owner]))
        precision, axes = principal_axes(information)
        along = hyperpriors.departures(
            "prior_raw", roughness, _ROUGHNESS[0], 0.0, precision.reshape(*own.shape, -1), dims
        )
        z = (axes * along.reshape((own.size, 1, -1))).sum(axis=2)
        # Responses show where the waves lie after the report shift, so they are sampled there.
        shift = pt.zeros(own.size)[owner].inc(guide.slide) / np.bincount(owner, minlength=own.size).clip(1)
        z = slid(z, shift / math.sqrt(12.0), places)
        return (z[:, :, None] * waves).sum(axis=1)

    def _bind_subjects(self, group_trend: Any, waves: Any, group_log_weights: Any, guide: Guide | None) -> Bound:
        whole, places = self.source.grid, self.lattice.places()
        present = np.flatnonzero(self.evidence)
        level = present % len(places)
        labels = whole.frame().astype(str).agg(", ".join, axis=1).iloc[present]
        pairs = dims_of(Grid(), subject_prior=labels if labels.is_unique else present)
        sd = hyperpriors.sd_variable("prior_subject_sd", self.subject_sd, _BETWEEN)
        dims = pairs + dims_of(Grid(), prior_bump=range(len(BUMPS)))
        heights = sd * pm.Normal("prior_subject_bumps_raw", dims=dims)
        rest = waves[level] + (heights[:, :, None] * bump_basis(places[level])).sum(axis=1)
        means = [z[level] for z in group_trend]
        if guide:
            trend = _guided_trend("prior_subject", means, sd, guide, rest, pairs, np.ones(len(present), bool))
        else:
            evidence = self.evidence.ravel()[present]
            trend = tuple(
                mean + hyperpriors.departures(f"prior_subject_{part}_raw", sd, _BETWEEN, mean, evidence, pairs)
                for part, mean in zip(_TREND, means, strict=True)
            )
        log_weights = _trend(trend[0], trend[1], places[level], self.steepness) + rest

        # A subject who never met a level is reported with the group's prior for it.
        positions = len(present) + np.arange(whole.size) % len(places)
        positions[present] = np.arange(len(present))
        self._record(NAME, pt.concatenate([log_weights, group_log_weights])[positions], whole)
        return Bound(log_weights, self.lattice.size, np.where(self.evidence.ravel() > 0, positions, 0))

    def _record(self, name: str, log_weights: Any, grid: Grid) -> None:
        weights = pt.special.softmax(log_weights, axis=-1).reshape((*grid.shape, self.lattice.size))
        pm.Deterministic(name, weights, dims=dims_of(grid, component=range(self.lattice.size)))

    def describe(self) -> tuple[str, str]:
        by = (self.lattice.levels if self.pooled else self.source.grid).columns
        structure = f"{self.lattice.size} weights" + (" by " + ", ".join(by) if by else "")
        smooth = "smooth, roughness LogNormal(median {:g}, {:g})".format(*_ROUGHNESS)
        if not self.pooled:
            return structure, smooth
        return (structure + " + (1 | subject)", f"{smooth}; SD {hyperpriors.describe_sd(self.subject_sd, _BETWEEN)}")


def new_subject(source: Source, draws: Mapping[str, Floats], frame: pd.DataFrame, noise: Any) -> Floats:
    """The weights for the rows of one unseen subject. `noise(size)` gives their standard normals."""
    recipe = source.population or {}
    places, count = np.array(recipe["places"]), len(draws["prior_raw"])
    group = [draws[f"prior_{part}_raw"].reshape(count, -1) for part in _TREND]
    departure = draws["prior_subject_sd"][:, None, None] * noise((count, len(places), len(_TREND) + len(BUMPS)))
    log_weights = (
        np.log(draws[f"{NAME}_group"].reshape(count, *places.shape).clip(1e-300))
        - _trend(group[0], group[1], places, recipe["steepness"])
        + _trend(group[0] + departure[..., 0], group[1] + departure[..., 1], places, recipe["steepness"])
        + np.einsum("dlk,lkm->dlm", departure[..., 2:], bump_basis(places))
    )
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True))[:, Grid.from_json(recipe["grid"]).locate(frame)]


@dataclass(frozen=True, eq=False)
class IndependentWeights:
    """A declaration of `prior_weights` with a hyperprior of the user's, and nothing shared between priors."""

    source: Source
    size: int
    hyperprior: Any = None
    bounds: tuple[float, float] | None = None
    """Without a hyperprior, the weights before normalising are log-uniform between these."""

    def bind(self) -> Bound:
        dims = dims_of(self.source.grid, component=range(self.size))
        if self.hyperprior is None:
            low, high = np.log(self.bounds or ())
            share = 0.5 * pt.erfc(-pm.Normal("prior_raw", dims=dims) / math.sqrt(2))
            log_weights = (high - low) * share
        else:
            domain = self.bounds or (0.0, math.inf)
            log_weights = pt.log(hyperpriors.users_variable("prior_raw", self.hyperprior, dims, domain))
        pm.Deterministic(NAME, pt.special.softmax(log_weights, axis=-1), dims=dims)
        return Bound(log_weights, self.size)

    def describe(self) -> tuple[str, str]:
        by = self.source.grid.columns
        structure = f"{self.size} weights" + (" by " + ", ".join(by) if by else "")
        if self.hyperprior is None:
            return structure, "log-uniform from {:.3g} to {:.3g}".format(*self.bounds or ())
        return structure, hyperpriors.describe_distribution(self.hyperprior)


def declare_weights(declarer: Declarer, lattice: Lattice, spec: Any, information: Any) -> Declaration:
    """`information` is roughly what a trial at each level tells of the prior's precision."""
    levels, table = lattice.levels, declarer.table
    if isinstance(spec, int | float | list | tuple | np.ndarray):
        try:
            weights = np.broadcast_to(np.asarray(spec, dtype=float), (levels.size, lattice.size))
        except ValueError:
            weights = np.zeros((1, 1))
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.sum(axis=1).min() > 0):
            raise ValueError(f"Fixed {NAME} must be {lattice.size} numbers, none negative, for each prior.")
        return Fixed.at(NAME, weights / weights.sum(axis=1, keepdims=True), levels, logged=True)

    param, pooling = as_param(NAME, spec), declarer.subject_pooling
    if param.formula is not None:
        pooling = "partial" if "|" in param.formula else "full"
    if "subject" in columns_of(table, param.by, f"`by` of {NAME}"):
        pooling = "none"
    subjects = Grid() if pooling == "full" else Grid.of(table, columns_of(table, "subject", NAME))
    whole = Grid(subjects.factors + levels.factors)
    if param.hyperprior is not None or param.bounds is not None:
        if param.bounds is not None and not 0 < param.bounds[0] < param.bounds[1] < math.inf:
            raise ValueError(f"The bounds of {NAME} must be positive and increasing, not {param.bounds!r}.")
        return IndependentWeights(Source(NAME, whole, logged=True), lattice.size, param.hyperprior, param.bounds)
    counts = np.bincount(whole.locate(table), minlength=whole.size).reshape(-1, levels.size)
    return SmoothPrior(lattice, subjects, pooling == "partial", counts * information, param.sd, declarer.steepness)
