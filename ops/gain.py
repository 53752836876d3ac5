"""G(y; x), minus the expected loss of the estimate y, as a Gaussian mixture in y.

It has a component for each prior component m, likelihood component j and loss component k. `prepare`
fills in what does not depend on the measurement x, and `measure` the rest. Each has its pullback below it.
"""

import math
from typing import Any

import numpy as np

from bayesobs.ops.elementary import larger, log
from bayesobs.ops.jit import Floats, step
from bayesobs.ops.layout import (
    EXPONENT,
    LOSS_EXPONENT,
    LOSS_SCALE,
    MAX_COMPONENTS,
    SCALE,
    Cell,
    component,
    component_pullback,
    log_prior_weight,
)
from bayesobs.ops.loss_space import warp, warp_pullback

type Gain = Any  # A record of dtype GAIN. Fixed offsets let the compiler see that its fields do not overlap.

_PER_COMPONENT = (
    # The posterior component is exp(base − e²/2S) N(t | lattice_mean + shrinkage × e, τ²), e = x − centre.
    *("base", "centre", "inverse_spread", "lattice_mean", "shrinkage", "tau2", "loss_mean", "loss_variance"),
    # At one x, G = Σ exp(height − precision (y − mean)²/2). `term` holds the summands at the last y.
    *("log_peak", "height", "mean", "precision", "stretch", "bend", "term"),
    # Derivatives with respect to one x's components.
    *("d_height", "d_mean", "d_variance"),
    # Their sums over every x, some weighted by e or e².
    *("sum_height", "sum_height_e", "sum_height_e2", "sum_nu", "sum_nu_e", "sum_tau2", "sum_mean", "sum_variance"),
)
# Room for `lanes`, which works on many measurements at once.
_PER_LANE = (
    *("x", "y", "slope", "bend", "pull", "mass", "sharpness", "value", "q", "first", "second", "third", "cross"),
    *("t", "t_by_y", "s", "s_by_t", "s_by_scale", "s_by_exponent"),
)
MAX_LANES = 64
GAIN = np.dtype(
    [
        *((name, "f8", (MAX_COMPONENTS,)) for name in _PER_COMPONENT),
        *((f"lane_{name}", "f8", (MAX_LANES,)) for name in _PER_LANE),
        ("size", "i8"),
        ("x", "f8"),
        ("narrowest", "f8"),
    ],
    align=True,
)
_VECTOR = 8


@step
def _set_component(g: Gain, c: int, base: float, lattice_mean: float, centre: float, shrinkage: float) -> None:
    g.base[c], g.lattice_mean[c], g.centre[c], g.shrinkage[c] = base, lattice_mean, centre, shrinkage
    g.stretch[c], g.bend[c] = 1.0, 0.0
    g.sum_height[c] = g.sum_height_e[c] = g.sum_height_e2[c] = g.sum_nu[c] = g.sum_nu_e[c] = 0.0
    g.sum_tau2[c] = g.sum_mean[c] = g.sum_variance[c] = 0.0


@step
def prepare(g: Gain, row: Floats, cell: Cell) -> None:
    """With no prior there is one flat component in place of the lattice."""
    c, narrowest = 0, math.inf
    count = cell.lattice_size if cell.has_prior else 1
    for j in range(cell.likelihood.size):
        weight, offset, sd = component(row, cell.likelihood, j)
        inverse_spread = 1.0 / (cell.spacing**2 + sd * sd) if cell.has_prior else 0.0
        shrinkage = 1.0 - sd * sd * inverse_spread
        for k in range(cell.loss.size):
            loss_weight, loss_mean, loss_sd = component(row, cell.loss, k)
            base = math.log(weight * loss_weight * (math.sqrt(inverse_spread) if cell.has_prior else 1.0))
            variance = shrinkage * sd * sd + loss_sd * loss_sd
            narrowest, log_peak = min(narrowest, math.sqrt(variance)), -0.5 * math.log(variance)
            # Weightless copies of the last component round the size up to whole vectors.
            last = j == cell.likelihood.size - 1 and k == cell.loss.size - 1
            for position in range(count + (-(c + count) % _VECTOR if last else 0)):
                m = min(position, count - 1)
                log_weight = log_prior_weight(row, cell, m) if cell.has_prior else 0.0
                mean = cell.first + m * cell.spacing
                _set_component(g, c, base + log_weight - 1e9 * (position - m), mean, mean + offset, shrinkage)
                g.inverse_spread[c], g.tau2[c] = inverse_spread, shrinkage * sd * sd
                g.loss_mean[c], g.loss_variance[c] = loss_mean, loss_sd * loss_sd
                g.precision[c], g.log_peak[c] = 1.0 / variance, log_peak
                c += 1
    g.size, g.narrowest = c, narrowest


@step
def prepare_pullback(g: Gain, row: Floats, cell: Cell, gradient: Floats) -> tuple[float, float]:
    """Pass the sums on to the row. Returns the derivatives for the lattice's first mean and spacing."""
    c, d_first, d_spacing = 0, 0.0, 0.0
    for j in range(cell.likelihood.size):
        sd = component(row, cell.likelihood, j)[2]
        inverse_spread, shrinkage = g.inverse_spread[c], g.shrinkage[c]
        d_base = d_offset = d_spread = d_shrinkage = d_tau2 = 0.0
        for k in range(cell.loss.size):
            d_loss_weight = d_loss_mean = d_loss_variance = 0.0
            for m in range(cell.lattice_size if cell.has_prior else 1):
                d_centre = g.sum_height_e[c] * inverse_spread - g.sum_nu[c] * shrinkage
                d_offset += d_centre
                d_first += d_centre + g.sum_nu[c]
                d_spacing += m * (d_centre + g.sum_nu[c])
                d_spread += 0.5 * inverse_spread * (g.sum_height_e2[c] * inverse_spread - g.sum_height[c])
                d_shrinkage += g.sum_nu_e[c]
                d_tau2 += g.sum_tau2[c]
                d_loss_weight += g.sum_height[c]
                d_loss_mean += g.sum_mean[c]
                d_loss_variance += g.sum_variance[c]
                if cell.has_prior:
                    gradient[cell.weights_start + m] += g.sum_height[c]
                c += 1
            loss_sd = component(row, cell.loss, k)[2]
            component_pullback(row, gradient, cell.loss, k, d_loss_weight, d_loss_mean, 2 * loss_sd * d_loss_variance)
            d_base += d_loss_weight
        d_shrinkage += d_tau2 * sd * sd
        d_spread += d_shrinkage * (sd * inverse_spread) ** 2
        d_variance = d_spread + d_tau2 * shrinkage - d_shrinkage * inverse_spread
        component_pullback(row, gradient, cell.likelihood, j, d_base, d_offset, 2.0 * sd * d_variance)
        d_spacing += 2.0 * cell.spacing * d_spread
    return d_first, d_spacing


@step
def _warp_components(g: Gain, cell: Cell) -> None:
    """Linearise h about each posterior component's mean."""
    sharpest = 0.0
    for c in range(g.size):
        nu = g.lattice_mean[c] + g.shrinkage[c] * (g.x - g.centre[c])
        value, g.stretch[c], g.bend[c] = warp(cell.mapping, cell.loss_mapping, cell.low, nu)
        g.mean[c] = value + g.loss_mean[c]
        g.precision[c] = 1.0 / (g.stretch[c] * g.stretch[c] * g.tau2[c] + g.loss_variance[c])
        g.log_peak[c] = 0.5 * log(g.precision[c])
        sharpest = larger(sharpest, g.precision[c])
    g.narrowest = 1.0 / math.sqrt(sharpest)


@step
def measure(g: Gain, cell: Cell, x: float) -> None:
    """Set G to that of the measurement x, scaled so that its tallest component has height 1."""
    g.x = x
    if cell.has_loss_mapping:
        _warp_components(g, cell)
    else:
        for c in range(g.size):
            g.mean[c] = g.lattice_mean[c] + g.shrinkage[c] * (x - g.centre[c]) + g.loss_mean[c]
    tallest = -1e300
    for c in range(g.size):
        e = x - g.centre[c]
        g.height[c] = g.base[c] + g.log_peak[c] - 0.5 * e * e * g.inverse_spread[c]
        tallest = larger(tallest, g.height[c])
    for c in range(g.size):
        g.height[c] -= tallest


@step
def measure_pullback(g: Gain, cell: Cell, gradient: Floats) -> None:
    """Add one x's component derivatives to the sums."""
    for c in range(g.size):
        g.sum_mean[c] += g.d_mean[c]
        g.sum_variance[c] += g.d_variance[c]
    if cell.has_loss_mapping:
        scale = exponent = loss_scale = loss_exponent = 0.0
        for c in range(g.size):
            nu = g.lattice_mean[c] + g.shrinkage[c] * (g.x - g.centre[c])
            g.d_variance[c] *= g.stretch[c] * g.stretch[c]
            d_log_slope = 2.0 * g.d_variance[c] * g.tau2[c]
            g.d_mean[c], a, b, p, q = warp_pullback(
                cell.mapping, cell.loss_mapping, cell.low, nu, g.d_mean[c], d_log_slope
            )
            scale, exponent, loss_scale, loss_exponent = (scale + a, exponent + b, loss_scale + p, loss_exponent + q)
        gradient[SCALE] += scale
        gradient[EXPONENT] += exponent
        gradient[LOSS_SCALE] += loss_scale
        gradient[LOSS_EXPONENT] += loss_exponent
    for c in range(g.size):
        e = g.x - g.centre[c]
        g.sum_height[c] += g.d_height[c]
        g.sum_height_e[c] += g.d_height[c] * e
        g.sum_height_e2[c] += g.d_height[c] * e * e
        g.sum_nu[c] += g.d_mean[c]
        g.sum_nu_e[c] += g.d_mean[c] * e
        g.sum_tau2[c] += g.d_variance[c]
