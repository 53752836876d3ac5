"""The estimation likelihood as a skilled user would write it: plain JAX, float64, jitted, with autodiff.

It takes the savings that such a user would find. One trapezoid grid of measurements serves every trial,
repeated stimuli are mapped once, a design's grid is a matrix product, and only the last Newton step is
differentiated. It climbs from the posterior mean, so it is right only if the expected loss has one minimum.

Parameters are a dict with the names of `bayesobs.ops.observers`. A shape is (weights, means, SDs).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import t as student

jax.config.update("jax_enable_x64", True)

GAUSSIAN = np.array([[1.0], [0.0], [1.0]])
constant = jax.lax.stop_gradient


class Effort(NamedTuple):
    measurements: int
    lapses: int
    newton_steps: int
    reach: float  # Of the measurement grid past the stimuli, in noise SDs.
    lapse_reach: float  # Of the lapse grid past the lattice, in its spacings.


def normal(x: Any, mean: Any, sd: Any) -> Any:
    return jnp.exp(-0.5 * ((x - mean) * (1 / sd)) ** 2) * (1 / (np.sqrt(2 * np.pi) * sd))


def mapping(p: dict[str, Any]) -> tuple[Any, Any]:
    scale, exponent = p["mapping_scale"], p.get("mapping_exponent")

    def bare(s: Any) -> Any:
        return jnp.log1p(s / scale if exponent is None else (s / scale) ** exponent)

    low, high = bare(jnp.array(p["stimulus_range"]))
    gain = 2 / (high - low)

    def inverse(t: Any) -> Any:
        ratio = jnp.expm1(jnp.maximum((t + 1) / gain + low, 1e-100))
        return scale * (ratio if exponent is None else ratio ** (1 / exponent))

    return (lambda s: gain * (bare(s) - low) - 1), inverse


def shape(p: dict[str, Any], name: str) -> tuple[Any, Any, Any]:
    weights, means, sds = p.get(f"{name}_shape", GAUSSIAN)
    return weights, p[f"{name}_sd"] * means, p[f"{name}_sd"] * sds


def estimate(p: dict[str, Any], x: Any, lattice: Any, steps: int) -> Any:
    """Axes are loss component, likelihood component, prior component and measurement."""
    weight, offset, sd = (a[:, None, None] for a in shape(p, "noise"))
    loss_weight, loss_mean, loss_sd = (a[:, None, None, None] for a in shape(p, "loss"))
    means, a2 = lattice[:, None], (lattice[1] - lattice[0]) ** 2
    mass = p["prior_weights"][:, None] * weight * normal(x - offset, means, jnp.sqrt(a2 + sd**2))
    nu = means + (x - offset - means) * (a2 / (a2 + sd**2))
    precision = 1 / (a2 * sd**2 / (a2 + sd**2) + loss_sd**2)
    gain = mass * (loss_weight * jnp.sqrt(precision)), nu + loss_mean, precision

    def newton(t: Any, height: Any, mean: Any, precision: Any) -> Any:
        z = (mean - t) * precision
        term = height * jnp.exp(-0.5 * z * (mean - t))
        return t - (term * z).sum((0, 1, 2)) / (term * (z * z - precision)).sum((0, 1, 2))

    t = constant((mass * nu).sum((0, 1)) / mass.sum((0, 1)))
    for _ in range(steps - 1):
        t = newton(t, *constant(gain))
    return newton(t, *gain)


def factors(p: dict[str, Any], response: Any, stimulus: Any, effort: Effort) -> tuple[Any, Any, Any]:
    """p(x | s) dx, p(r | x), and the density of the responses that do not depend on the stimulus."""
    forward, inverse = mapping(p)
    low, high = forward(jnp.array(p["prior_range"]))
    past = p.get("prior_margin", 0.25 * (high - low))
    lattice = jnp.linspace(low - past, high + past, len(p["prior_weights"]))
    spacing = lattice[1] - lattice[0]

    def reported(t: Any) -> Any:
        s = inverse(t)
        sd = jnp.sqrt(p["report_sd"] ** 2 + (p["report_weber"] * s) ** 2)
        return normal(response[:, None], s + p.get("report_shift", 0.0), sd)

    reach = effort.reach * p["noise_sd"]
    x = jnp.linspace(low - reach, high + reach, effort.measurements)
    errors = x - forward(stimulus)[:, None]
    sensing = sum(w * normal(errors, mean, sd) for w, mean, sd in zip(*shape(p, "noise"), strict=True))
    beyond = effort.lapse_reach * spacing
    t = jnp.linspace(lattice[0] - beyond, lattice[-1] + beyond, effort.lapses)
    lapsed = reported(t) @ (normal(t[:, None], lattice, spacing) @ p["prior_weights"] * (t[1] - t[0]))
    outlier, (least, greatest) = p.get("outlier", 0.0), p["stimulus_range"]
    rest = (1 - outlier) * p["lapse"] * lapsed
    if "outlier" in p:
        rest += outlier * student.pdf(response, 5, (least + greatest) / 2, greatest / 3)
    share = (1 - outlier) * (1 - p["lapse"]) * (x[1] - x[0])
    return sensing * share, reported(estimate(p, x, lattice, effort.newton_steps)), rest


def trial_logp(p: dict[str, Any], response: Any, stimulus: Any, effort: Effort) -> Any:
    levels, level = np.unique(stimulus, return_inverse=True)
    if len(levels) > 100:
        sensing, reporting, rest = factors(p, response, stimulus, effort)
        return jnp.log((sensing * reporting).sum(1) + rest)
    sensing, reporting, rest = factors(p, response, levels, effort)
    return jnp.log((sensing[level] * reporting).sum(1) + rest)


def grid_logp(p: dict[str, Any], responses: Any, stimuli: Any, effort: Effort) -> Any:
    """log p(response | stimulus), a row for each stimulus."""
    sensing, reporting, rest = factors(p, responses, stimuli, effort)
    return jnp.log(sensing @ reporting.T + rest)
