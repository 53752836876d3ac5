"""Slow, plain answers for two-interval choices, and the checks that the three kernels share."""

import numpy as np
from scipy.special import log_ndtr, ndtr, softmax

from bayesobs.ops.kernel_op import run


def probit_logp(z, choice, lapse):
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log(lapse / 2), np.log1p(-lapse) + log_ndtr((2 * choice - 1) * z))


def two_tone_logp(row, first, second, choice):
    sd1, sd2, m1, s1, m2, s2, bias, lapse = row
    k1, k2 = (1.0 if np.isinf(s) else s**2 / (s**2 + sd**2) for s, sd in ((s1, sd1), (s2, sd2)))
    gap = k2 * second + (1 - k2) * m2 - k1 * first - (1 - k1) * m1 + bias
    return probit_logp(gap / np.hypot(k1 * sd1, k2 * sd2), choice, lapse)


def trace(memory, first, restart):
    result = np.array(first)
    for n in range(1, len(first)):
        if not restart[n]:
            result[n] = memory * result[n - 1] + (1 - memory) * first[n]
    return result


class FullObserver:
    def __init__(self, row, settings):
        self.scale, self.exponent, self.sd1, self.sd2, self.likely1, self.likely2 = row[:6]
        self.bias, self.lapse, self.range, self.log_weights = row[6], row[7], settings[:2], row[12:]
        low, high = self.internal(row[8:10])
        past = row[10] * (high - low) + row[11]
        self.means, self.spacing = np.linspace(low - past, high + past, len(row) - 12, retstep=True)

    def internal(self, s):
        value, low, high = (np.log1p((np.asarray(x) / self.scale) ** self.exponent) for x in (s, *self.range))
        return 2 * (value - low) / (high - low) - 1

    def posterior(self, x, sd):
        variance = self.spacing**2 + sd**2
        weights = softmax(self.log_weights - (x[:, None] - self.means) ** 2 / (2 * variance), axis=1)
        means = (self.means * sd**2 + x[:, None] * self.spacing**2) / variance
        return weights, means, (self.spacing * sd) ** 2 / variance

    def prefers_second(self, x1, x2):
        (w1, m1, v1), (w2, m2, v2) = self.posterior(x1, self.likely1), self.posterior(x2, self.likely2)
        larger = ndtr((m2[:, None, :] - m1[:, :, None] + self.bias) / np.sqrt(v1 + v2))
        return np.einsum("im,in,imn->i", w1, w2, larger) > 0.5

    def p_second(self, first, second, step=0.05):
        """Bisect for the boundary along diagonal lines of the noise's plane, and add up the lines."""
        t1, t2 = self.internal([first, second])
        along = np.arange(-6, 6 + step / 2, step)
        below, above = np.full_like(along, -8), np.full_like(along, 8)
        for _ in range(26):
            across = (below + above) / 2
            x1, x2 = t1 + self.sd1 * (along - across) / 2**0.5, t2 + self.sd2 * (along + across) / 2**0.5
            past = self.prefers_second(x1, x2)
            below, above = np.where(past, below, across), np.where(past, across, above)
        return self.lapse / 2 + (1 - self.lapse) * softmax(-(along**2) / 2) @ ndtr(-(below + above) / 2)

    def simulate(self, first, second, count, rng):
        x1, x2 = rng.normal(self.internal([first, second]), [self.sd1, self.sd2], (count, 2)).T
        return np.where(rng.random(count) < self.lapse, rng.random(count) < 0.5, self.prefers_second(x1, x2))


def one_cell(kernel, row, data, settings=(), weights=(1.0,)):
    """A kernel's values and gradient for a single row."""
    count = np.shape(data)[1]
    values, gradient = run(kernel, [row], settings, data, np.arange(count), [0, count], weights)
    return values, gradient[0]


def assert_gradient(kernel, row, data, settings=(), columns=None, tolerance=1e-6):
    row, weights = np.array(row, float), np.random.default_rng(0).uniform(-1, 2, np.shape(data)[1])
    gradient = one_cell(kernel, row, data, settings, weights)[1]
    for column in range(len(row)) if columns is None else columns:
        nudge = 1e-5 * max(abs(row[column]), 0.05) * np.eye(len(row))[column]
        up, down = (one_cell(kernel, row + sign * nudge, data, settings, ())[0] for sign in (1, -1))
        slope = weights @ (up - down) / (2 * nudge[column])
        np.testing.assert_allclose(gradient[column], slope, rtol=tolerance, atol=tolerance * len(weights))


def path_defect(kernel, start, end, data, settings=(), panels=40):
    """The worst gap, along a line, between the change in the summed values and the gradient's integral."""
    start, direction = np.array(start, float), np.subtract(end, start)
    nodes, weights = np.polynomial.legendre.leggauss(5)

    def at(position):
        return one_cell(kernel, start + direction * position / panels, data, settings)

    rises = [weights @ [at(p + (1 + x) / 2)[1] @ direction for x in nodes] / (2 * panels) for p in range(panels)]
    totals = np.array([at(p)[0].sum() for p in range(panels + 1)])
    return np.abs(totals[1:] - totals[0] - np.cumsum(rises)).max()


def assert_cells_are_independent(kernel, rows, data, settings=()):
    """Interleaved cells, one of them empty, give what each gives alone."""
    rng = np.random.default_rng(1)
    cell, weights = rng.choice([0, 2], data.shape[1]), rng.normal(size=data.shape[1])
    starts = np.searchsorted(np.sort(cell), np.arange(4))
    stacked = [rows[0], rows[0], rows[1]]
    values, gradient = run(kernel, stacked, settings, data, np.argsort(cell, kind="stable"), starts, weights)
    assert not gradient[1].any()
    for index in (0, 2):
        alone = one_cell(kernel, stacked[index], data[:, cell == index], settings, weights[cell == index])
        np.testing.assert_allclose(values[cell == index], alone[0], rtol=1e-12)
        np.testing.assert_allclose(gradient[index], alone[1], rtol=1e-12)


def assert_survives_extremes(kernel, row, data, settings=()):
    for column in range(len(row)):
        for extreme in (np.nan, -np.inf, -1e300, -1.0, 0.0, 1e-300, 1e-12, 1e-4, 1e4, 1e12, 1e300, np.inf):
            changed = np.array(row, float)
            changed[column] = extreme
            values = one_cell(kernel, changed, data, settings)[0]
            assert not np.isinf(values).any() and not (values > 1e-6).any(), (column, extreme)
            assert np.isnan(values).all() or not np.isnan(extreme), column


def assert_frequency(choices, p):
    assert abs(np.mean(choices) - p) < 4.5 * np.sqrt(p * (1 - p) / len(choices)) + 1 / len(choices)
