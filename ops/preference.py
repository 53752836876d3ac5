"""The full observer's preference for the second interval, H = Pr(t2 + bias > t1 | x1, x2) − ½.

A measurement x gives lattice component m, at an offset e = μ_m − x, the posterior weight
w_m exp(−e² / 2(a² + σ̃²)), the mean x + c e and the variance c a², where c = σ̃² / (a² + σ̃²). So H is the
weighted mean, over pairs of components, of

    Φ((x2 − x1 + bias + c2 e2 − c1 e1) / τ) − ½,    τ² = (c1 + c2) a²
"""

import math
from typing import NamedTuple

import numpy as np
from numba import uint64

from bayesobs.ops.elementary import exp, normal_cdf_pdf
from bayesobs.ops.jit import Floats, Ints, allocating, inline, step

# The columns of H's derivatives. Those of the log weights follow.
BY_SD1, BY_SD2, BY_LIKELIHOOD_SD1, BY_LIKELIHOOD_SD2, BY_BIAS, BY_FIRST_MEAN, BY_SPACING, BY_WEIGHTS = range(8)
_NEGLIGIBLE = 2e-8  # Pairs of components this much lighter than the heaviest are left out.
_LANES = 16  # Lists are padded to a multiple of this, since a loop's remainder runs unvectorised.


class Interval(NamedTuple):
    sd: float
    likelihood_sd: float
    precision: float  # 1 / (a² + σ̃²)
    pull: float  # c


class Observer(NamedTuple):
    first: Interval
    second: Interval
    bias: float
    first_mean: float
    spacing: float
    size: int
    sharpness: float  # 1 / τ


class Components(NamedTuple):
    """Working space: the two posteriors, and the pairs of their components that matter."""

    log_prior: Floats
    posterior1: Floats
    posterior2: Floats
    partners: Ints  # For each first component, the span of second ones that it is paired with.
    offset1: Floats
    offset2: Floats
    weight: Floats
    vote: Floats  # weight × (Φ − ½)


class Preference(NamedTuple):
    value: float
    by_x1: float
    by_x2: float
    total: float  # The sum of the pairs' weights.
    # The weighted means of φ/τ, the derivative with respect to the bias, and of it times e1 and e2.
    density: float
    density_offset1: float
    density_offset2: float


@inline
def _padded(count: int) -> int:
    return (count + _LANES - 1) // _LANES * _LANES


@allocating
def empty_components(size: int) -> Components:
    single, pairs = np.empty((3, _padded(size))), np.empty((4, _padded(size * size) + _LANES))
    partners = np.empty((size, 2), np.int64)
    return Components(single[0], single[1], single[2], partners, pairs[0], pairs[1], pairs[2], pairs[3])


@inline
def _interval(sd: float, likelihood_sd: float, spacing: float) -> Interval:
    precision = 1.0 / (spacing * spacing + likelihood_sd * likelihood_sd)
    return Interval(sd, likelihood_sd, precision, likelihood_sd * likelihood_sd * precision)


@step
def make_observer(
    sds: Floats, bias: float, first_mean: float, spacing: float, log_prior: Floats, work: Components
) -> Observer:
    """`sds` is (σ1, σ2, σ̃1, σ̃2). The log weights are copied to `work`."""
    for m in range(len(work.log_prior)):
        work.log_prior[m] = log_prior[m] if m < len(log_prior) else -np.inf
    first, second = _interval(sds[0], sds[2], spacing), _interval(sds[1], sds[3], spacing)
    sharpness = 1.0 / (spacing * math.sqrt(first.pull + second.pull))
    return Observer(first, second, bias, first_mean, spacing, len(log_prior), sharpness)


@step
def _posterior(start: float, spacing: float, precision: float, log_prior: Floats, weights: Floats) -> None:
    """The components' weights, relative to the heaviest. `start` is the first one's offset."""
    for m in range(len(weights)):
        offset = start + spacing * np.int32(m)
        weights[m] = log_prior[m] - 0.5 * precision * offset * offset
    even = odd = -np.inf
    for m in range(len(weights) // 2):
        even = weights[2 * m] if weights[2 * m] > even else even
        odd = weights[2 * m + 1] if weights[2 * m + 1] > odd else odd
    heaviest = max(even, odd)
    for m in range(len(weights)):
        weights[m] = exp(weights[m] - heaviest)


@step
def _list_pairs(observer: Observer, start1: float, start2: float, work: Components) -> int:
    """List the pairs that matter, and return their padded number."""
    size, spacing, posterior2 = observer.size, observer.spacing, work.posterior2
    count, low, high = 0, 0, size
    while low < high and posterior2[uint64(low)] < _NEGLIGIBLE:
        low += 1
    while low < high and posterior2[uint64(high - 1)] < _NEGLIGIBLE:
        high -= 1
    for m in range(size):
        weight1, offset1 = work.posterior1[m], start1 + spacing * m
        begin, end = low, (high if weight1 >= _NEGLIGIBLE else low)
        while begin < end and weight1 * posterior2[uint64(begin)] < _NEGLIGIBLE:
            begin += 1
        while begin < end and weight1 * posterior2[uint64(end - 1)] < _NEGLIGIBLE:
            end -= 1
        work.partners[m, 0], work.partners[m, 1] = begin, end
        for n in range(end - begin):
            at = uint64(count + n)
            work.offset1[at], work.offset2[at] = offset1, start2 + spacing * np.int32(begin + n)
            work.weight[at] = weight1 * posterior2[uint64(begin + n)]
        count += end - begin
    for k in range(count, _padded(count)):
        work.offset1[k] = work.offset2[k] = work.weight[k] = 0.0
    return _padded(count)


@step
def preference(observer: Observer, x1: float, x2: float, work: Components) -> Preference:
    """H and its derivatives with respect to the measurements."""
    first, second, sharpness = observer.first, observer.second, observer.sharpness
    start1, start2 = observer.first_mean - x1, observer.first_mean - x2
    _posterior(start1, observer.spacing, first.precision, work.log_prior, work.posterior1)
    _posterior(start2, observer.spacing, second.precision, work.log_prior, work.posterior2)
    lead, pull1, pull2 = (sharpness * (x2 - x1 + observer.bias), sharpness * first.pull, sharpness * second.pull)

    total = total1 = total2 = votes = votes1 = votes2 = density = density1 = density2 = 0.0
    for k in range(_list_pairs(observer, start1, start2, work)):
        weight, offset1, offset2 = work.weight[k], work.offset1[k], work.offset2[k]
        cdf, pdf = normal_cdf_pdf(lead + pull2 * offset2 - pull1 * offset1)
        work.vote[k] = vote = weight * (cdf - 0.5)
        total, total1, total2 = total + weight, total1 + weight * offset1, total2 + weight * offset2
        votes, votes1, votes2 = votes + vote, votes1 + vote * offset1, votes2 + vote * offset2
        pdf *= weight
        density, density1, density2 = density + pdf, density1 + pdf * offset1, density2 + pdf * offset2

    value, scale = votes / total, sharpness / total
    by_x1 = first.precision * (votes1 - value * total1) / total - (1.0 - first.pull) * scale * density
    by_x2 = second.precision * (votes2 - value * total2) / total + (1.0 - second.pull) * scale * density
    return Preference(value, by_x1, by_x2, total, scale * density, scale * density1, scale * density2)


@step
def _weight_slopes(observer: Observer, x: float, interval: Interval, by_log_weight: Floats, slopes: Floats) -> float:
    """Add the effects through one posterior's weights to `slopes`; return the one of its a² + σ̃²."""
    by_variance = by_mean = by_spacing = 0.0
    for m in range(observer.size):
        scaled = interval.precision * (observer.first_mean + observer.spacing * np.int32(m) - x)
        slopes[BY_WEIGHTS + m] += by_log_weight[m]
        by_variance += 0.5 * by_log_weight[m] * scaled * scaled
        by_mean -= by_log_weight[m] * scaled
        by_spacing -= by_log_weight[m] * scaled * np.int32(m)
    slopes[BY_FIRST_MEAN] += by_mean
    slopes[BY_SPACING] += by_spacing + 2.0 * observer.spacing * by_variance
    return by_variance


@step
def _by_log_weights(size: int, found: Preference, work: Components) -> None:
    """Replace the two posteriors by H's derivatives with respect to their log weights."""
    for n in range(size):
        work.posterior2[n] = 0.0
    count, share = 0, 1.0 / found.total
    for m in range(size):
        begin, end, row = work.partners[m, 0], work.partners[m, 1], 0.0
        for n in range(end - begin):
            at = uint64(count + n)
            excess = share * (work.vote[at] - found.value * work.weight[at])
            row += excess
            work.posterior2[uint64(begin + n)] += excess
        work.posterior1[m] = row
        count += end - begin


@step
def preference_slopes(
    observer: Observer, x1: float, x2: float, found: Preference, work: Components, slopes: Floats
) -> None:
    """The derivatives of the H just found with respect to the parameters, at fixed x1/σ1 and x2/σ2."""
    first, second, spacing = observer.first, observer.second, observer.spacing
    for column in range(len(slopes)):
        slopes[column] = 0.0
    _by_log_weights(observer.size, found, work)
    by_variance1 = _weight_slopes(observer, x1, first, work.posterior1, slopes)
    by_variance2 = _weight_slopes(observer, x2, second, work.posterior2, slopes)

    # The rest acts through the arguments of Φ.
    density, density1, density2 = found.density, found.density_offset1, found.density_offset2
    by_log_tau = -(density * (x2 - x1 + observer.bias) + second.pull * density2 - first.pull * density1)
    by_pulls = 0.5 * by_log_tau / (first.pull + second.pull)
    by_log_sd1 = 2.0 * first.pull * (1.0 - first.pull) * (by_pulls - density1)
    by_log_sd2 = 2.0 * second.pull * (1.0 - second.pull) * (by_pulls + density2)
    by_stretch1 = first.pull * (density1 + (x1 - observer.first_mean) * density)
    by_stretch2 = second.pull * (density2 + (x2 - observer.first_mean) * density)
    slopes[BY_SD1], slopes[BY_SD2] = found.by_x1 * x1 / first.sd, found.by_x2 * x2 / second.sd
    slopes[BY_LIKELIHOOD_SD1] = 2.0 * first.likelihood_sd * by_variance1 + by_log_sd1 / first.likelihood_sd
    slopes[BY_LIKELIHOOD_SD2] = 2.0 * second.likelihood_sd * by_variance2 + by_log_sd2 / second.likelihood_sd
    slopes[BY_BIAS] = density
    slopes[BY_FIRST_MEAN] += (second.pull - first.pull) * density
    slopes[BY_SPACING] += (by_stretch2 - by_stretch1 + by_log_tau - by_log_sd1 - by_log_sd2) / spacing
