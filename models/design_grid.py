"""Quadrature for an expected log likelihood: a few stimuli that stand for many, and a grid of responses."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.integrate import cumulative_simpson
from scipy.interpolate import CubicHermiteSpline

from bayesobs.models.observer import Observer
from bayesobs.ops.jit import Floats

MAX_POINTS = 500_000
_FEW_STIMULI = 32
_STEP = 0.6  # Between responses, in the nearest stimulus's response SDs.
_CORE = 2.5  # Past this many SDs from every stimulus, the steps grow geometrically.
_TOLERANCE = 2e-4  # On each stimulus's total mass and entropy.
_TAIL = 1e-6  # The mass that may be left out on each side.


class ResponseGrid(NamedTuple):
    responses: Floats
    widths: Floats
    log_density: Floats
    """The reference's, a row for each stimulus. In a window, it is renormalised there."""

    @property
    def mass(self) -> Floats:
        return self.widths * np.exp(self.log_density)


def representative_stimuli(observer: Observer, stimuli: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Where distinct stimuli lie much closer than the noise can tell apart, two stand for each bin of them.

    They keep the bin's first three moments, so the error is of fourth order in its width.
    """
    stimuli, shares = stimuli[shares > 0], shares[shares > 0]
    if len(stimuli) <= _FEW_STIMULI:
        return stimuli, shares
    internal = observer.mapping(stimuli)
    width = 0.5 * min(max(observer.noise.sd, 0.05), 0.3)
    edges = np.flatnonzero(np.diff((internal - internal[0]) // width)) + 1
    bins = map(_two_point_rule, np.split(stimuli, edges), np.split(shares, edges), strict=True)
    stimuli, shares = np.hstack(list(bins))
    return stimuli, shares


def _two_point_rule(stimuli: Floats, shares: Floats) -> Floats:
    if len(stimuli) <= 2:
        return np.array([stimuli, shares])
    mean = np.average(stimuli, weights=shares)
    sd = math.sqrt(np.average((stimuli - mean) ** 2, weights=shares))
    if sd < 1e-9 * mean:
        return np.array([[mean], [shares.sum()]])
    skew = np.average(((stimuli - mean) / sd) ** 3, weights=shares)
    roots = 0.5 * (skew + np.array([-1.0, 1.0]) * math.hypot(skew, 2.0))
    return np.array([mean + sd * roots, shares.sum() / (1.0 + roots**2)])


@lru_cache(maxsize=256)
def response_grid(
    observer: Observer, stimuli: tuple[float, ...], window: tuple[float, float] | None, refinement: float
) -> ResponseGrid:
    """One grid for all the stimuli, refined until it integrates the reference's every response density."""
    column = np.array(stimuli)[:, None]
    closeness, scan = _closeness(observer, column[:, 0])
    low, high = window or _extent(observer, column, scan)
    scan = np.unique(np.clip([low, *scan, high], low, high))
    scan = np.interp(np.arange(0, len(scan) - 0.9, 0.25), np.arange(len(scan)), scan)
    distance = cumulative_simpson(closeness(scan), x=scan, initial=0.0)
    response_at = CubicHermiteSpline(distance, scan, 1.0 / closeness(scan))

    def grid(step: float) -> ResponseGrid:
        # A density that dies away at both ends suits the midpoint rule; one cut off by a window does not.
        count = math.ceil(distance[-1] / step * (1.3 if window else 1.0)) + 2
        if count * len(stimuli) > MAX_POINTS or count > 5000:
            raise ValueError(
                f"The observer's responses to these {len(stimuli)} stimuli are too fine to integrate within "
                f"the limit of {MAX_POINTS:,} points. Give it more report noise, or use fewer stimuli."
            )
        midpoints = (2.0 * np.arange(count) + 1.0) / count - 1.0, np.full(count, 2.0 / count)
        places, weights = special.roots_legendre(count) if window else midpoints
        responses = response_at(0.5 * distance[-1] * (places + 1.0))
        widths = 0.5 * distance[-1] * weights / closeness(responses)
        return ResponseGrid(responses, widths, observer.response_logpdf(responses, column))

    step, coarse = _STEP, grid(_STEP)
    while not _agree(coarse, fine := grid(step / 1.3)):
        step, coarse = step / 1.3, fine
    found = coarse if refinement == 1 else grid(step / refinement)
    if window is None:
        return found
    inside = found.mass.sum(axis=1, keepdims=True)
    if inside.min() < 1e-3:
        raise ValueError(
            f"The window from {low:g} to {high:g} holds almost no response to {stimuli[inside.argmin()]:g}."
        )
    return found._replace(log_density=found.log_density - np.log(inside))


def _closeness(observer: Observer, stimuli: Floats) -> tuple[Callable[[Floats], Floats], Floats]:
    """How closely responses should be spaced, as a smooth function; and responses that resolve it."""
    attentive, report = replace(observer, lapse=0.0, outlier=0.0), observer.report
    means, sds = attentive.response_moments(stimuli)
    # Estimates of exactly zero make a peak of their own, as narrow as the constant report noise.
    narrowest = max(report.sd, 1e-6 * observer.mapping.stimulus_range[0])
    if observer.response_pdf(report.shift, stimuli[0]) * narrowest > 10 * _TAIL and narrowest < sds.min():
        means, sds = np.append(means, report.shift), np.append(sds, narrowest)
    # Overlapping stimuli share their responses.
    crowding = (((1.0 + ((means[:, None] - means) / (_CORE * sds)) ** 2) * (sds / sds[:, None]) ** 2) ** -2).sum(1)

    def closeness(responses: Floats) -> Floats:
        spreads = sds**2 + ((responses[:, None] - means) / _CORE) ** 2
        return (spreads**-2 @ (1.0 / crowding)) ** 0.25

    far = 1e3 * max(observer.mapping.stimulus_range[1], stimuli[-1])
    above, below = [float(means[0])], [float(means[0])]
    for path, sign in (above, 1.0), (below, -1.0):
        while abs(path[-1]) < far:
            path.append(path[-1] + sign * 0.15 * np.hypot(sds, (path[-1] - means) / _CORE).min())
    return closeness, np.array(below[:0:-1] + above)


def _extent(observer: Observer, column: Floats, scan: Floats) -> tuple[float, float]:
    mass = observer.response_pdf(scan, column[[0, len(column) // 2, -1]]).max(axis=0) * np.gradient(scan)
    kept = np.flatnonzero((np.cumsum(mass) > _TAIL) & (np.cumsum(mass[::-1])[::-1] > _TAIL))
    return scan[kept[0]], scan[kept[-1]]


def _agree(coarse: ResponseGrid, fine: ResponseGrid) -> bool:
    total = fine.mass.sum(axis=1, keepdims=True)
    # About its mean, so that the test is the same in any units.
    level = (fine.mass * fine.log_density).sum(axis=1, keepdims=True) / total
    errors = coarse.mass.sum(axis=1) - total[:, 0], 0.2 * (coarse.mass * (coarse.log_density - level)).sum(1)
    return bool((np.abs(errors) < _TOLERANCE * np.maximum(total[:, 0], 1e-3)).all())
