"""A design with other conditions or other reference observers, but the same analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayesobs.analyses.plan_target import ADDED_NOISE, BASE
from bayesobs.models.declare import as_param
from bayesobs.models.design import Design
from bayesobs.models.fitted import Fitted

NOISE = ("noise_sd", "weber_fraction", "likelihood_sd", "noise_ratio", "first_sd")
MAX_REFERENCES, _PILOT_DRAWS = 50, 4


def rebuilt(design: Design, conditions: Mapping[str, Any]) -> Design:
    """Each parameter is shared as it is in `design`, except that each added noise has its own SD."""
    assumptions = design.assumptions
    noisy = ADDED_NOISE in next(iter(conditions.values())).labels and ADDED_NOISE not in design.table
    parameters, prior_by = dict(assumptions.parameters), None

    def renamed(columns: Sequence[str]) -> list[str]:
        return [BASE if noisy and column == "condition" else column for column in columns]

    for name, source in design.sources.items():
        if name == "prior_weights":
            prior_by = renamed(source.grid.columns)
        elif source.fixed is None and set(source.grid.columns) <= set(design.table):
            name = name.replace("_tails", "_kurtosis")
            param = as_param(name, parameters.get(name))
            own = [param.by] if isinstance(param.by, str) else param.by
            by = renamed(own if param.formula else source.grid.columns)
            if by := by + [ADDED_NOISE] * (noisy and name in NOISE):
                parameters[name] = replace(param, by=by)
    restated = {name for name, spec in parameters.items() if getattr(spec, "by", None)} | {"prior_weights"}
    settings = {name: value for name, value in vars(assumptions).items() if name != "parameters"}
    settings |= {"prior_by": prior_by, "per_condition": sorted(set(assumptions.per_condition) - restated)}
    return Design(conditions, **settings, **parameters)


def reference_designs(design: Design, references: Any) -> list[Design]:
    """The design for each reference: an observer, observers by condition, or one of a result's draws."""
    if references is None:
        return [design]
    if isinstance(references, xr.DataTree):
        references = pilot_observers(design, references)
    if not isinstance(references, Sequence) or not 1 <= len(references) <= MAX_REFERENCES:
        raise ValueError(f"references must be a result, or a list of 1 to {MAX_REFERENCES} observers.")
    hosts = {name: condition.host(design.conditions) or name for name, condition in design.conditions.items()}
    designs = []
    for reference in references:
        observers = reference if isinstance(reference, Mapping) else dict.fromkeys(hosts, reference)
        if missing := set(hosts.values()) - set(observers):
            raise ValueError(f"One of the references has no observer for the condition {min(missing)!r}.")
        conditions: dict[str, Any] = design.conditions
        designs.append(rebuilt(design, {n: replace(c, observer=observers[hosts[n]]) for n, c in conditions.items()}))
    return designs


def pilot_observers(design: Design, result: xr.DataTree, count: int = _PILOT_DRAWS) -> list[dict[str, Any]]:
    """Evenly spaced draws of a result. A condition finds its levels by its labels, or else by its name."""
    fitted = Fitted(result)
    factors = [factor for source in fitted.sources.values() for factor in source.grid.factors]
    levels = {
        column: {str(level[i]) for level in factor.levels}
        for factor in factors
        for i, column in enumerate(factor.columns)
    }
    labels = {
        name: {column: name for column, own in levels.items() if name in own and column != "subject"}
        | {key: value for key, value in condition.labels.items() if key in levels or key in fitted.table}
        for name, condition in design.conditions.items()
        if not condition.host(design.conditions)
    }
    draws = np.unique(((np.arange(count) + 0.5) * fitted.count / count).astype(int)).tolist()
    return [{name: fitted.observer(draw, **own) for name, own in labels.items()} for draw in draws]
