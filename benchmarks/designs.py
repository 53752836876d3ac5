"""Effective draws a CPU second on BSL: ours, plain JAX under the same NUTS, and adaptive Metropolis.

All three sample the same 41 unconstrained variables with one chain, tuning included in the time.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import nutpie
import plain_jax
from arviz_stats.base import array_stats
from kernel_cases import microseconds
from nutpie.compiled_pyfunc import from_pyfunc
from plain_jax import Effort
from scipy import special
from threadpoolctl import threadpool_limits

from bayesobs.analyses.case_studies import TIMING_RANGES, timing_designs
from bayesobs.models import results
from bayesobs.models.design import Design
from bayesobs.models.design_condition import quadrature
from bayesobs.models.estimation_task import kurtosis_from_tails
from bayesobs.models.fitted import Fitted
from bayesobs.ops import responses, unit_mixtures

NUTS = {"chains": 1, "tune": 300, "target_accept": 0.85, "maxdepth": 7, "adaptation": "low_rank", "seed": 1}
STEP = 1e-5
# From least to most. The first that is as accurate as our kernel on posterior draws is timed.
EFFORTS = [
    Effort(nodes, lapses, steps, reach, 4.5)
    for nodes, lapses, steps, reach in [
        (32, 24, 1, 5.0),
        (48, 24, 2, 6.0),
        (64, 32, 2, 7.0),
        (96, 32, 3, 8.0),
        (128, 48, 3, 9.0),
        (192, 48, 4, 10.0),
    ]
]


def nuts(compiled: Any, draws: int) -> tuple[np.ndarray, float, int]:
    """The draws, the CPU seconds and the number of gradients."""
    start = time.process_time()
    trace = nutpie.sample(compiled, draws=draws, progress_bar=False, **NUTS)
    seconds = time.process_time() - start
    steps = sum(int(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats"))
    return trace["posterior"]["point"].values[0], seconds, steps


def jax_density(design: Design, effort: Effort) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """BSL's log posterior. JAX is spared making mixtures from moments: it is given them, with slopes."""
    grid, starts, at_reference = quadrature(list(design.conditions.values()), design.assumptions)
    names = [name.removesuffix("_raw") for name in design.density.shapes][:-1]
    levels = design.sources["prior_weights"].grid.coords["condition"]
    links = {name: design.declared[name].kind.link for name in names}

    def natural(z: Any, name: str) -> Any:
        logged = links[name].axis == "log"
        low, high = np.log(links[name].bounds) if logged else links[name].bounds
        value = low + (high - low) * jax.scipy.special.ndtr(z[names.index(name)])
        return jnp.exp(value) if logged else value

    def mixture(z: np.ndarray, stem: str) -> np.ndarray:
        at = names.index(f"{stem}_skew")
        skew, tails = special.ndtr(z[at : at + 2] + STEP * np.array([[0, 0], [1, 0], [0, 1]])).T
        skew = links[f"{stem}_skew"].bounds[1] * (2 * skew - 1)
        rows = unit_mixtures(skew, kurtosis_from_tails(skew, tails), mode_at_zero=stem == "loss")
        return np.vstack([rows[:1], (rows[1:] - rows[0]) / STEP])

    def logp(z: Any, mixtures: Any) -> Any:
        p = {name: natural(z, name) for name in names} | {"stimulus_range": design.task.stimulus_range}
        for stem, given in zip(("noise", "loss"), mixtures, strict=True):
            moved = (z - plain_jax.constant(z))[names.index(f"{stem}_skew") :][:2]
            p[f"{stem}_shape"] = (given[0] + moved @ given[1:]).reshape(3, 2)
        weights = jax.nn.softmax(12 * jax.scipy.special.ndtr(z[len(names) :].reshape(2, -1)))
        total = jax.scipy.stats.norm.logpdf(z).sum() - at_reference
        for name, start, end in zip(design.conditions, starts, starts[1:], strict=False):
            stimulus, response, weight, width = grid[:, start:end].reshape(4, 11, -1)
            own = p | {"prior_range": TIMING_RANGES[name], "prior_weights": weights[levels.index(name)]}
            log_density = plain_jax.grid_logp(own, response[0], stimulus[:, 0], effort)
            log_mass = jnp.log((width * jnp.exp(log_density)).sum(axis=1, keepdims=True))
            total += (weight * (log_density - log_mass)).sum()
        return total

    jitted = jax.jit(jax.value_and_grad(logp))

    def density(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = jitted(z, np.array([mixture(z, "noise"), mixture(z, "loss")]))
        return float(value), np.array(gradient)

    return density


def matched_jax(design: Design, points: np.ndarray) -> Any:
    """The cheapest version whose error is ours or less on 9 draws in 10. It may fail on the rest."""
    fine = Design(design.conditions, protocol="paper")
    fine.task = type(design.task)(**vars(design.task) | {"refinement": 3.0})
    del fine.pymc_model
    exact = np.array([fine.density(z)[0] for z in points])

    def error(density: Any) -> float:
        errors = np.nan_to_num(np.abs([density(z)[0] for z in points] - exact), nan=np.inf)
        return float(np.quantile(errors, 0.9, method="lower"))

    allowed = error(design.density)
    for effort in EFFORTS:
        density = jax_density(design, effort)
        if (found := error(density)) <= allowed:
            break
    print(f"Error in the log density: ours {allowed:.1e} nat, JAX {found:.1e} with {effort}", flush=True)
    return density


def metropolis(design: Design, start: np.ndarray, steps: int) -> tuple[np.ndarray, int]:
    """Haario's adaptive Metropolis, with its scale tuned to accept 23%. The first fifth is left out."""
    rng, size = np.random.default_rng(1), len(start)
    chain, point, logp = np.empty((steps, size)), start, design.density(start)[0]
    root, scale = 0.1 * np.eye(size), 2.38 / np.sqrt(size)
    for first in range(0, steps, 500):
        moves, accepted = scale * rng.standard_normal((500, size)) @ root.T, 0
        for i, (move, threshold) in enumerate(zip(moves, -rng.standard_exponential(500), strict=True), first):
            if (proposed := design.density(point + move)[0]) - logp > threshold:
                point, logp, accepted = point + move, proposed, accepted + 1
            chain[i] = point
        scale *= np.exp((accepted / 500 - 0.234) * 2 / (1 + first / 5000) ** 0.5)
        if first >= 2000:
            root = np.linalg.cholesky(np.cov(chain[: first + 500 : 10].T) + 1e-4 * np.eye(size))
    return chain[steps // 5 :: 10], steps


def value_only_seconds(design: Design, points: np.ndarray) -> float:
    """The kernel alone, with no gradient: all that Metropolis is charged for."""
    fitted = Fitted(results.bare(design, design.density.variables(points[None])))
    rows = fitted.gathered(design.table.drop_duplicates("block"))
    observers = [design.task.observers(each, design.task.settings()) for each in rows]
    grid, starts, _ = quadrature(list(design.conditions.values()), design.assumptions)
    (total,) = microseconds(lambda: [responses.expected_logp(each, grid, starts) for each in observers])
    return 1e-6 * total / len(points)


def show(name: str, draws: np.ndarray, seconds: float, evaluations: int) -> None:
    ess = array_stats.ess(draws.T[:, None], method="bulk")
    least, median = ess.min(), np.median(ess)
    print(
        f"{name:22}{seconds:8.1f}{1e6 * seconds / evaluations:8.0f}{least:10.0f}{median:10.0f}"
        f"{least / seconds:10.2f}{median / seconds:10.2f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=700)
    parser.add_argument("--metropolis-steps", type=int, default=300_000)
    arguments = parser.parse_args()
    design = timing_designs()["BSL"]
    draws, *cost = nuts(design.density.compiled, arguments.draws)
    checked = draws[:: max(len(draws) // 100, 1)]
    density = matched_jax(design, checked)
    print(f"{'':22}   CPU s µs/step least ESS    median   least/s  median/s")
    show("ours", draws, *cost)
    theirs = from_pyfunc(
        design.density.size,
        lambda: density,
        lambda *_: lambda z: {"point": z.copy()},
        [np.dtype(float)],
        [(design.density.size,)],
        ["point"],
        make_initial_point_fn=lambda seed: design.density.start(np.random.default_rng(seed)),
    )
    show("JAX under NUTS", *nuts(theirs, arguments.draws))
    chain, steps = metropolis(design, draws[-1], arguments.metropolis_steps // 500 * 500)
    show("adaptive Metropolis", chain, steps * value_only_seconds(design, checked), steps)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
