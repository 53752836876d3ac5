"""The estimation observer by brute force in plain NumPy, from an Observer's fields."""

import numpy as np
from scipy import stats


def normal(x, mean, variance):
    return np.exp(-0.5 * (x - mean) ** 2 / variance) / np.sqrt(2 * np.pi * variance)


def _bare(mapping, s):
    if mapping.scale == 0:
        return np.log(s)
    if mapping.scale == np.inf:
        return s**mapping.exponent
    return np.log1p((s / mapping.scale) ** mapping.exponent)


def forward(mapping, s):
    low, high = _bare(mapping, np.array(mapping.stimulus_range))
    return 2 * (_bare(mapping, np.asarray(s, dtype=float)) - low) / (high - low) - 1


def inverse(mapping, t):
    low, high = _bare(mapping, np.array(mapping.stimulus_range))
    bare = low + (t + 1) * (high - low) / 2
    if mapping.scale == 0:
        return np.exp(bare)
    if mapping.scale == np.inf:
        return np.maximum(bare, 0) ** (1 / mapping.exponent)
    return mapping.scale * np.expm1(np.maximum(bare, 0)) ** (1 / mapping.exponent)


def components(shape, mode_at_zero=False):
    """(weight, mean, variance) of each of a shape's Gaussians."""
    if not hasattr(shape, "weights"):
        if shape.skew == shape.kurtosis == 0:
            return [(1.0, 0.0, shape.sd**2)]
        shape = shape.mixture(mode_at_zero=mode_at_zero)
    return list(zip(shape.weights, shape.means, shape.sds**2, strict=True))


def density(parts, x):
    return sum(weight * normal(x, mean, variance) for weight, mean, variance in parts)


def lattice(observer):
    prior = observer.prior
    low, high = forward(observer.mapping, prior.range)
    past = (high - low) / 4 if prior.margin is None else prior.margin
    means, spacing = np.linspace(low - past, high + past, len(prior.weights), retstep=True)
    return [(weight, mean, spacing**2) for weight, mean in zip(prior.weights, means, strict=True)]


def _gain(observer, x):
    """Weights, means and variances of minus the expected loss, with axes component and x."""
    parts = []
    for weight, offset, variance in components(observer.likelihood or observer.noise):
        posterior = [(np.log(weight) + 0 * x, x - offset, variance)]
        if observer.prior:
            posterior = [
                (
                    np.log(w * weight) + stats.norm.logpdf(mean, x - offset, np.sqrt(a2 + variance)),
                    (mean * variance + (x - offset) * a2) / (a2 + variance),
                    a2 * variance / (a2 + variance),
                )
                for w, mean, a2 in lattice(observer)
                if w > 0
            ]
        for loss_weight, loss_mean, loss_variance in components(observer.loss, mode_at_zero=True):
            parts += [
                (g + np.log(loss_weight), nu + loss_mean, tau2 + loss_variance + 0 * x) for g, nu, tau2 in posterior
            ]
    log_weights, means, variances = np.array(parts).transpose(1, 0, 2)
    return np.exp(log_weights - log_weights.max(axis=0)), means, variances


def estimate(observer, x, candidates=150):
    """The best of evenly spaced candidates, polished by Newton's method."""
    weights, means, variances = _gain(observer, np.asarray(x, dtype=float))
    tried = np.linspace(means.min(axis=0), means.max(axis=0), candidates)
    heights = [(weights * normal(t, means, variances)).sum(axis=0) for t in tried]
    t = np.take_along_axis(tried, np.argmax(heights, axis=0)[None], axis=0)[0]
    for _ in range(6):
        terms, z = weights * normal(t, means, variances), (means - t) / variances
        t = t - (terms * z).sum(axis=0) / (terms * (z * z - 1 / variances)).sum(axis=0)
    return t


def estimate_under_exact_loss(observer, x, points=1500):
    """The loss measured through `loss_mapping`, integrated over the posterior with nothing linearised."""
    means = [mean for _, mean, _ in lattice(observer)]
    past = 6 * (means[1] - means[0])
    t = np.linspace(means[0] - past, means[-1] + past, points)
    warped = forward(observer.loss_mapping, inverse(observer.mapping, t))
    likelihood = density(components(observer.likelihood or observer.noise), x[:, None] - t)
    gains = (likelihood * density(lattice(observer), t)) @ density(
        components(observer.loss, mode_at_zero=True), warped - warped[:, None]
    )
    best, each = gains.argmax(axis=1), np.arange(len(x))
    before, at, after = (gains[each, best + step] for step in (-1, 0, 1))
    return t[best] + (t[1] - t[0]) * 0.5 * (before - after) / (before - 2 * at + after)


def response_pdf(observer, responses, stimuli, points=1500):
    """A row for each stimulus, by the trapezoid rule, so a jump of the estimate costs accuracy."""
    report, noise = observer.report, components(observer.noise)

    def reported(t):
        s = inverse(observer.mapping, t)[:, None]
        return normal(responses, report.gain * s + report.shift, report.sd**2 + (report.weber * s) ** 2)

    centres = forward(observer.mapping, stimuli)
    reach = max(abs(mean) + 7 * np.sqrt(variance) for _, mean, variance in noise)
    x, step = np.linspace(centres.min() - reach, centres.max() + reach, points, retstep=True)
    pdf = (1 - observer.lapse) * step * density(noise, x - centres[:, None]) @ reported(estimate(observer, x))
    if observer.lapse:
        parts = lattice(observer)
        past = 7 * np.sqrt(parts[0][2])
        t, step = np.linspace(parts[0][1] - past, parts[-1][1] + past, 4 * points, retstep=True)
        pdf += observer.lapse * step * density(parts, t) @ reported(t)
    low, high = observer.mapping.stimulus_range
    return (1 - observer.outlier) * pdf + observer.outlier * stats.t.pdf(responses, 5, (low + high) / 2, high / 3)
