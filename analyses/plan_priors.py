"""The priors of observers who have learnt the stimuli that they are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.models.components import LatticePrior
from bayesobs.models.design import Design
from bayesobs.models.two_tone import TwoToneObserver

_ALIKE = 0.15  # The most that a learnt prior differs from its stimuli: in total variation, or in their SDs.
_SMALLEST_WEIGHT = 1e-3


def follows_stimuli(design: Design) -> bool:
    """Whether every reference prior is, near enough, the distribution of its stimuli."""
    learnt, given = with_learnt_priors(design, design.conditions, {}), design.conditions
    hosts = [name for name, condition in given.items() if not condition.host(given)]
    return all(_distance(given[name].observer, learnt[name].observer) < _ALIKE for name in hosts)  # type: ignore[attr-defined]


def with_learnt_priors(design: Design, conditions: Mapping[str, Any], bases: Mapping[str, str]) -> dict[str, Any]:
    """Conditions whose `bases` share a prior in `design` learn one from all their stimuli together."""
    given: dict[str, Any] = design.conditions
    groups: dict[Any, list[str]] = {}
    for name, condition in conditions.items():
        if not getattr(condition, "control", False):
            observer = given[bases.get(name, name)].observer
            two_tone = isinstance(observer, TwoToneObserver)
            prior = (observer.first_prior, observer.second_prior) if two_tone else observer.prior
            groups.setdefault(prior, []).append(name)
    learnt = dict(conditions)
    for prior, names in groups.items():
        rows = pd.concat([conditions[name].rows() for name in names])
        for name in names if prior else ():
            observer = _learner(conditions[name].observer, rows, design.task.stimuli)
            learnt[name] = replace(conditions[name], observer=observer)
    return learnt


def _learner(observer: Any, rows: pd.DataFrame, stimuli: Sequence[str]) -> Any:
    if isinstance(observer, TwoToneObserver):
        values = rows[list(stimuli)].to_numpy()
        values = np.log(values) if observer.log_scale else values
        mean = np.average(values, axis=0, weights=rows["trials"])
        sd = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=rows["trials"]))
        return replace(observer, first_prior=(mean[0], sd[0]), second_prior=(mean[1], sd[1]))
    counts = rows.melt("trials", list(stimuli)).groupby("value")["trials"].sum()
    # The density falls to zero at a level that is not shown, and ends with the last that is.
    shown = np.flatnonzero(counts)
    counts, old = counts.iloc[max(shown[0] - 1, 0) : shown[-1] + 2], observer.prior
    if len(counts) < 2:
        return observer
    levels = counts.index.to_numpy(float)
    prior = LatticePrior.from_density(
        lambda s: np.interp(s, levels, counts.to_numpy() / np.gradient(levels), left=0.0, right=0.0),
        (levels[0], levels[-1]),
        observer.mapping,
        components=len(old.weights),
        margin=old.margin,
    )
    # As the given reference does, it stays inside a hyperprior that bounds the weights.
    least = min(old.weights.min() / old.weights.max(), _SMALLEST_WEIGHT) * prior.weights.max()
    return replace(observer, prior=replace(prior, weights=np.maximum(prior.weights, least)))


def _distance(given: Any, learnt: Any) -> float:
    if isinstance(given, TwoToneObserver):
        old, new = (np.array([each.first_prior, each.second_prior]) for each in (given, learnt))
        return float(np.abs(old - new).max() / max(new[:, 1].max(), 1e-12))
    if given.prior is None:
        return np.inf
    low, high = given.mapping.stimulus_range
    stimuli = np.geomspace(low / 4, high * 4, 600)
    old, new = (each.prior.pdf(stimuli, each.mapping) * stimuli for each in (given, learnt))
    return float(np.abs(old / old.sum() - new / new.sum()).sum() / 2)
