"""A free parameter: one value, one for each level, or a formula with group terms."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayesobs.models import hyperpriors
from bayesobs.models.factors import Grid
from bayesobs.models.formulas import GroupTerm, Terms
from bayesobs.models.links import Link
from bayesobs.models.parameters import Kind, Param
from bayesobs.models.sources import Bound, Source, dims_of
from bayesobs.ops.jit import Floats


@dataclass(frozen=True, eq=False)
class Regression:
    """link(value) = base + effects + departures. Covariates are centred, so the base is the average value."""

    kind: Kind
    param: Param
    terms: Terms
    counts: Floats
    """Trials at each point of the grid."""
    least_given: tuple[str, Any] | None = None
    """Another variable's name, and the function of it that gives this one's lower limit."""

    @cached_property
    def source(self) -> Source:
        terms, population = self.terms, None
        if terms.groups:
            population = {
                "link": asdict(self.kind.link),
                "grid": asdict(terms.population),
                "loadings": {self._name(g, "sd"): g.loadings[terms.grid.size :].tolist() for g in terms.groups},
            }
        return Source(self.kind.name, terms.grid, population=population)

    def _name(self, group: GroupTerm, suffix: str) -> str:
        slope = "" if group.label == "1" else "_" + group.label.replace("/", "_")
        return f"{self.kind.name}_{group.factor.dim}{slope}_{suffix}"

    def bind(self) -> Bound:
        if not (self.terms.groups or self.terms.effect_labels) and self.terms.base == self.terms.grid:
            return Bound(self._base("")[0])
        typical = self._typical()
        return self.bound_at(typical + sum(self._departures(group, typical) for group in self.terms.groups))

    def bound_at(self, linked: Any) -> Bound:
        """With these values on the link scale."""
        values = self.kind.link.to_natural(linked)
        self._record(self.kind.name, values, self.terms.grid)
        return Bound(values)

    @property
    def is_log_normal(self) -> bool:
        """Whether it has one value for each subject, and those are independent log-normals given the group."""
        terms = self.terms
        if self.kind.link != Link("log") or terms.grid.columns not in ([], ["subject"]):
            return False
        if terms.groups:
            return [(group.label, Grid((group.factor,))) for group in terms.groups] == [("1", terms.grid)]
        return self.param.hyperprior is None and not terms.effect_labels and terms.base == terms.grid

    def log_normal(self) -> tuple[Any, Any, float]:
        """If `is_log_normal`, add only the group's variables. Returns the logarithm's mean, SD and usual SD."""
        if not self.terms.groups:
            return math.log(self.kind.centre), self.kind.spread, self.kind.spread
        name = self._name(self.terms.groups[0], "sd")
        return self._typical(), hyperpriors.sd_variable(name, self.param.sd, self.kind.between), self.kind.between

    def _base(self, suffix: str) -> tuple[Any, Any]:
        floor = self.least_given and self.least_given[1](pm.modelcontext(None)[self.least_given[0]])
        dims = dims_of(self.terms.base)
        return hyperpriors.base_variable(self.kind.name + suffix, self.kind, self.param.hyperprior, dims, floor)

    def _typical(self) -> Any:
        """On the link scale, before the group terms."""
        terms, size = self.terms, self.terms.grid.size
        plain = not terms.effect_labels and terms.groups and terms.base == terms.population
        base = self._base("_group" if plain else "_intercept")[1]
        if terms.base.factors:
            base = base.ravel()[terms.base.locate(terms.points)]
        typical = base + self._effects() if terms.effect_labels else base
        if terms.groups and not plain:
            population = typical[size:] if typical.ndim else typical
            self._record(f"{self.kind.name}_group", self.kind.link.to_natural(population), terms.population)
        return typical[:size] if typical.ndim else typical

    @staticmethod
    def _record(name: str, values: Any, grid: Grid) -> None:
        pm.Deterministic(name, values.reshape(grid.shape), dims=dims_of(grid) or None)

    def _effects(self) -> Any:
        name, matrix = self.kind.name, self.terms.effects
        seen = matrix[: self.terms.grid.size][self.counts > 0]
        dims = dims_of(Grid(), **{f"{name}_term": self.terms.effect_labels})
        if self.param.effects is None:
            spread = self.kind.spread / _typical_steps(seen)
            effects = pm.Normal(f"{name}_effects", 0.0, spread, dims=dims)
        else:
            effects = hyperpriors.users_variable(f"{name}_effects", self.param.effects, dims)
        return ((matrix - seen.mean(axis=0)) * effects).sum(axis=1)

    def _departures(self, group: GroupTerm, typical: Any) -> Any:
        size, levels = self.terms.grid.size, len(group.factor.levels)
        level, loadings = group.factor.locate(self.terms.points[:size]), group.loadings[:size]
        between = self.kind.between / _typical_steps(loadings[:, None])[0]
        sd = hyperpriors.sd_variable(self._name(group, "sd"), self.param.sd, between)
        # A slope shares its trials with the intercept, so it learns only from their variation.
        mean = np.bincount(level, self.counts * loadings) / np.bincount(level, self.counts).clip(1)
        usable = loadings if group.label == "1" else loadings - mean[level]
        precision = np.bincount(level, self.counts * usable**2) * self.kind.information
        anchor = typical if group.label == "1" else 0.0
        if getattr(anchor, "ndim", 0):
            anchor = pt.zeros(levels)[level].inc(anchor) / np.bincount(level)
        dims = dims_of(Grid((group.factor,)))
        values = hyperpriors.departures(self._name(group, "raw"), sd, between, anchor, precision, dims)[level]
        return values if group.label == "1" else values * loadings

    def describe(self) -> tuple[str, str]:
        terms, param, kind = self.terms, self.param, self.kind
        by = "by " + ", ".join(terms.base.columns) if terms.base.factors else ""
        formula = f"{param.formula}, {kind.link} link" if terms.groups or terms.effect_labels else ""
        parts = [hyperpriors.describe_base(kind, param.hyperprior)]
        if terms.effect_labels:
            own = param.effects is not None and hyperpriors.describe_distribution(param.effects)
            parts.append(f"effects {own or f'Normal(0, {kind.spread:.3g})'}")
        if terms.groups:
            parts.append(f"SD {hyperpriors.describe_sd(param.sd, kind.between)}")
        return ", ".join(filter(None, [formula, by])) or "one value", "; ".join(parts)


def _typical_steps(matrix: Floats) -> Floats:
    """What each column changes by: 1 for an indicator, and twice its SD for a covariate."""
    spread = 2.0 * matrix.std(axis=0)
    return np.where(np.isin(matrix, (0, 1)).all(axis=0) | (spread == 0), 1.0, spread)


def new_subject(source: Source, draws: Mapping[str, Floats], frame: pd.DataFrame, noise: Any) -> Floats:
    """A parameter's values for the rows of one unseen subject. `noise(size)` gives their standard normals."""
    recipe = source.population or {}
    link, points = Link(**recipe["link"]), Grid.from_json(recipe["grid"]).locate(frame)
    group = draws[f"{source.name}_group"]
    linked = link.from_natural(group.reshape(len(group), -1)[:, points])
    for sd, loadings in recipe["loadings"].items():
        linked = linked + (draws[sd] * noise(len(group)))[:, None] * np.array(loadings)[points]
    return link.to_natural(linked)[:, :, None]
