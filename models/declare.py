"""From what a user says of a parameter (a number, a distribution, a formula or a Param) to a declaration."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.models.factors import columns_of
from bayesobs.models.formulas import formula_terms
from bayesobs.models.hyperpriors import check_distribution
from bayesobs.models.links import Link
from bayesobs.models.parameters import PARAMETERS, Kind, Param
from bayesobs.models.regression import Regression
from bayesobs.models.sources import Declaration, Fixed, has_subjects
from bayesobs.ops.cells import is_symbolic
from bayesobs.ops.shapes import MAX_KURTOSIS, check_moments, least_kurtosis, max_skew

POOLINGS = ("partial", "none", "full")


def check_names(given: Iterable[str], known: Iterable[str], what: str = "parameter") -> None:
    known = list(known)
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(str(name), known, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"There are: {', '.join(known)}."
            raise ValueError(f"There is no {what} {name!r} here. {hint}")


def is_number(spec: Any) -> bool:
    return isinstance(spec, Real) and not isinstance(spec, bool)


def as_param(name: str, spec: Any) -> Param:
    """The long form of a free parameter."""
    if spec is None or (isinstance(spec, str) and spec == "free"):
        return Param()
    param = Param(spec) if isinstance(spec, str) else Param(hyperprior=spec) if is_symbolic(spec) else spec
    if not isinstance(param, Param) or not isinstance(param.formula, str | None):
        raise ValueError(f"{name} must be a number, a PyMC distribution, a formula, 'free' or a Param, not {spec!r}.")
    for distribution in param.hyperprior, param.effects, param.sd:
        if distribution is not None:
            check_distribution(name, distribution)
    return param


@dataclass(frozen=True, eq=False)
class Declarer:
    """Declares parameters over one table of trials. `units` scale the default hyperpriors."""

    table: pd.DataFrame
    units: Mapping[str, float]
    pooling: str = "partial"
    steepness: float = 1.0
    """A factor on the SD of a smooth prior's tilt."""

    def __post_init__(self) -> None:
        if self.pooling not in POOLINGS:
            raise ValueError(f"pooling must be 'partial', 'none' or 'full', not {self.pooling!r}.")

    @property
    def subject_pooling(self) -> str:
        return self.pooling if self.pooling != "full" and has_subjects(self.table) else "full"

    def kind(self, name: str) -> Kind:
        return PARAMETERS[name].in_units(**self.units)

    def __call__(self, name: str, spec: Any = None, kind: Kind | None = None) -> Declaration:
        """`spec` may also be a ready `Fixed`. None is the parameter's default."""
        kind = kind or self.kind(name)
        spec = kind.fixed if spec is None else spec
        if isinstance(spec, Fixed):
            return spec
        if is_number(spec):
            low, high = kind.limits or kind.domain
            if not low <= float(spec) <= high or (math.isinf(spec) and not name.endswith("_scale")):
                raise ValueError(f"{name} must be a finite number from {low:g} to {high:g}, not {spec!r}.")
            return Fixed.at(name, spec)
        param = as_param(name, spec)
        by = columns_of(self.table, param.by, f"`by` of {name}")
        if param.formula is None:
            pooling = "full" if "subject" in by else self.subject_pooling
            param = replace(param, formula="1 + (1 | subject)" if pooling == "partial" else "1")
            by += ["subject"] * (pooling == "none")
        terms = formula_terms(name, param.formula or "", by, self.table)
        for field, needs in ("effects", terms.effect_labels), ("sd", terms.groups):
            if getattr(param, field) is not None and not needs:
                raise ValueError(f"{name} has a hyperprior for `{field}`, but its formula has no such term.")
        counts = np.bincount(terms.grid.locate(self.table), minlength=terms.grid.size).astype(float)
        return Regression(_bounded(kind, param), param, terms, counts)

    def shape(self, stem: str, skew: Any = None, kurtosis: Any = None) -> list[Declaration]:
        """A skew and a kurtosis that stay feasible together. If both are free, the second is `*_tails`."""
        kinds = self.kind(f"{stem}_skew"), self.kind(f"{stem}_kurtosis")
        first, second = (self(kind.name, spec) for kind, spec in zip(kinds, (skew, kurtosis), strict=True))
        skews, kurtoses = first.source.fixed, second.source.fixed
        if skews and kurtoses:
            for one_skew, one_kurtosis in np.broadcast(np.ravel(skews), np.ravel(kurtoses)):
                check_moments(one_skew, one_kurtosis, stem)
        elif kurtoses:
            most = max_skew(float(np.min(kurtoses)))
            first = self(kinds[0].name, skew, replace(kinds[0], link=Link("identity", (-most, most))))
        elif skews:
            link = Link("kurtosis", (least_kurtosis(float(np.abs(skews).max())), MAX_KURTOSIS))
            second = self(kinds[1].name, kurtosis, replace(kinds[1], link=link))
        elif isinstance(second, Regression):
            second = self._kurtosis_beside_free_skew(stem, second)
        return [first, second]

    def _kurtosis_beside_free_skew(self, stem: str, kurtosis: Regression) -> Declaration:
        param = kurtosis.param
        if param.hyperprior is None and param.bounds is None:
            return self(f"{stem}_tails", param)
        if param.hyperprior is None or kurtosis.terms.groups or kurtosis.terms.effect_labels:
            raise ValueError(
                f"With a free {stem}_skew, the least {stem}_kurtosis is not fixed. Leave out its hyperprior and "
                "bounds, or give it a hyperprior and the formula '1'."
            )
        return replace(kurtosis, least_given=(f"{stem}_skew", _least_for_all))


def _least_for_all(skew: Any) -> Any:
    return least_kurtosis(skew).max()


def _bounded(kind: Kind, param: Param) -> Kind:
    if param.bounds is None:
        return kind
    least, most = kind.limits or kind.domain
    least = min(least, kind.domain[0]) if kind.link.bounds is None else least
    try:
        low, high = map(float, param.bounds)
    except TypeError, ValueError:
        low = high = math.nan
    if not (least <= low < high <= most and math.isfinite(high - low)):
        raise ValueError(
            f"The bounds of {kind.name} must be two finite, increasing numbers from {least:g} to {most:g}, "
            f"not {param.bounds!r}."
        )
    if param.axis not in (None, "identity", "log") or (param.axis == "log" and low <= 0):
        raise ValueError(f"The axis of {kind.name} must be 'identity' or, with positive bounds, 'log'.")
    linear = kind.link.axis == "logit" or (kind.link.axis == "log" and low == 0)
    link = Link(param.axis or ("identity" if linear else kind.link.axis), (low, high))
    return replace(kind, link=link, spread=1.0, between=0.5, information=kind.information * kind.spread**2)
