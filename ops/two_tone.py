"""The two-tone observer: a Gaussian prior and Gaussian noise in each interval.

With k = prior variance / (prior variance + σ²), a percept is m + k (measurement − m), so that

    P0("second") = Φ((m2 + k2 (f2 − m2) − m1 − k1 (f1 − m1) + bias) / √(k1² σ1² + k2² σ2²))
"""

import math

import numpy as np

from bayesobs.ops.elementary import normal_cdf_pdf
from bayesobs.ops.jit import Floats, Ints, inline, kernel, step
from bayesobs.ops.lapse import checked_lapse, probit_logp
from bayesobs.ops.pairs import Trials, empty_trials, gather, scatter

COLUMNS = (
    "first_sd",
    "second_sd",
    "first_prior_mean",
    "first_prior_sd",
    "second_prior_mean",
    "second_prior_sd",
    "bias",
    "lapse",
)
# With both prior SDs at 0 the percepts are fixed and P0 is a step. This keeps its logarithm finite.
_LEAST_VARIANCE = 1e-40


@inline
def _reliance(sd: float, prior_sd: float) -> float:
    """k, the weight of the measurement in the percept."""
    ratio = sd / prior_sd
    return 1.0 / (1.0 + ratio * ratio)


@inline
def _interval_pullback(sd: float, prior_sd: float, d_reliance: float, d_variance: float) -> tuple[float, float]:
    """Derivatives with respect to k and the percept's variance k²σ², as ones with respect to the two SDs."""
    k = _reliance(sd, prior_sd)
    d_log_prior_sd = 2.0 * k * (1.0 - k) * (d_reliance + 2.0 * k * sd * sd * d_variance)
    d_sd = 2.0 * k * k * sd * d_variance - d_log_prior_sd / sd
    return d_sd, (d_log_prior_sd / prior_sd if prior_sd > 0.0 else 0.0)


@inline
def _decision(row: Floats) -> tuple[float, float, float, float]:
    """k1, k2, m2 − m1 + bias, and 1 over the SD of the percepts' difference."""
    sd1, sd2 = row[0], row[1]
    k1, k2 = _reliance(sd1, row[3]), _reliance(sd2, row[5])
    variance = (k1 * sd1) * (k1 * sd1) + (k2 * sd2) * (k2 * sd2)
    return k1, k2, row[4] - row[2] + row[6], 1.0 / math.sqrt(variance + _LEAST_VARIANCE)


@step
def _cell(row: Floats, trials: Trials, count: int, wanted: bool, gradient: Floats) -> None:
    sd1, sd2, mean1, prior_sd1, mean2, prior_sd2 = row[0], row[1], row[2], row[3], row[4], row[5]
    k1, k2, offset, precision = _decision(row)
    valid = 0.0 < sd1 < 1e100 and 0.0 < sd2 < 1e100 and prior_sd1 >= 0.0 and prior_sd2 >= 0.0
    lapse = checked_lapse(row[7], valid and abs(offset) < 1e100)

    d_offset = d_k1 = d_k2 = d_log_precision = d_lapse = 0.0
    for i in range(count):
        first, second, scale = trials.first[i] - mean1, trials.second[i] - mean2, trials.side[i] * precision
        z = scale * (k2 * second - k1 * first + offset)
        trials.logp[i], by_z, by_lapse = probit_logp(z, lapse)
        d_z = trials.weight[i] * by_z
        d_offset += d_z * scale
        d_k1 -= d_z * scale * first
        d_k2 += d_z * scale * second
        d_log_precision += d_z * z
        d_lapse += trials.weight[i] * by_lapse
    if not wanted:
        return

    d_variance = -0.5 * d_log_precision * precision * precision
    d_sd1, d_prior_sd1 = _interval_pullback(sd1, prior_sd1, d_k1, d_variance)
    d_sd2, d_prior_sd2 = _interval_pullback(sd2, prior_sd2, d_k2, d_variance)
    d_mean1, d_mean2 = (k1 - 1.0) * d_offset, (1.0 - k2) * d_offset
    slopes = (d_sd1, d_sd2, d_mean1, d_prior_sd1, d_mean2, d_prior_sd2, d_offset, d_lapse)
    for column in range(len(slopes)):
        gradient[column] += slopes[column]


@kernel
def two_tone_logp(
    rows: Floats,
    settings: Floats,
    data: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    """Cell kernel: ln P(choice). Rows hold COLUMNS; `data` is (first, second, choice); no settings."""
    trials = empty_trials(starts)
    for cell in range(len(rows)):
        items = order[starts[cell] : starts[cell + 1]]
        count = gather(data, items, weights, trials)
        _cell(rows[cell], trials, count, len(weights) > 0, gradient[cell])
        scatter(data, trials, items, values)


@kernel
def squared_errors(rows: Floats, first: Floats, second: Floats, choice: Floats) -> Floats:
    """Σ (choice − P0("second"))² over one set of trials, under each row of COLUMNS. Lapses play no part."""
    totals = np.empty(len(rows))
    for at in range(len(rows)):
        k1, k2, offset, precision = _decision(rows[at])
        mean1, mean2, total = rows[at, 2], rows[at, 4], 0.0
        for i in range(len(choice)):
            z = precision * (k2 * (second[i] - mean2) - k1 * (first[i] - mean1) + offset)
            error = choice[i] - normal_cdf_pdf(z)[0]
            total += error * error
        totals[at] = total
    return totals
