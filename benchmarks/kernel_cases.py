"""The estimation problems that the kernel benchmarks time, and the timer."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesobs.models.components import LatticePrior
from bayesobs.ops import responses

# A typical subject of an interval-timing study, in seconds, under the default fit's parameters.
FIT_FIXED = {"stimulus_range": (0.45, 0.975), "prior_range": (0.45, 0.975), "prior_margin": 0.75}
FIT_FREE = {
    "mapping_scale": 0.05,
    "noise_sd": 0.26,
    "loss_sd": 1.0,
    "report_sd": 0.02,
    "report_weber": 0.05,
    "report_shift": 0.01,
    "lapse": 0.02,
    "outlier": 0.005,
    "prior_weights": np.exp(-0.5 * np.linspace(-2.5, 2.5, 25) ** 2),
}
BSL_RANGE, BSL_CONDITIONS = (0.494, 1.2), ((0.494, 0.847), (0.847, 1.2))
BSL_FREE = {
    "mapping_scale": 0.01,
    "mapping_exponent": 1.0,
    "noise_sd": 0.225,
    "loss_sd": 1.13,
    "report_sd": 0.003,
    "report_weber": 0.07,
    "lapse": 0.03,
    "noise_moments": np.array([0.1, 0.3]),
    "loss_moments": np.array([0.2, 1.0]),
    "prior_weights": np.array([LatticePrior.uniform(span).weights + 1e-3 for span in BSL_CONDITIONS]),
}


class Trials(NamedTuple):
    response: np.ndarray
    stimulus: np.ndarray


def trials(count: int, levels: int | None = None) -> Trials:
    rng, span = np.random.default_rng(count), FIT_FIXED["stimulus_range"]
    stimulus = rng.uniform(*span, count) if levels is None else rng.choice(np.linspace(*span, levels), count)
    observer = responses.observers(**FIT_FIXED, **FIT_FREE)
    arranged = responses.arrange(observer, None, stimulus)
    return Trials(responses.arranged_draws(observer, rng, stimulus, *arranged), stimulus)


def bsl_observers(free: dict[str, Any], refinement: float = 1.0) -> responses.Observers:
    rest = dict(free)
    noise, loss = rest.pop("noise_moments"), rest.pop("loss_moments")
    return responses.observers(
        stimulus_range=BSL_RANGE,
        prior_range=tuple(np.transpose(BSL_CONDITIONS)),
        noise_shape=(noise[0], noise[1]),
        loss_shape=(loss[0], loss[1]),
        refinement=refinement,
        **rest,
    )


def bsl_grid() -> np.ndarray:
    """The kernel's grid, with axes field, condition, stimulus and response. Each condition has 500 trials."""
    abscissae, widths = np.polynomial.legendre.leggauss(32)
    grid = np.zeros((4, 2, 11, 32))
    for condition, (low, high) in enumerate(BSL_CONDITIONS):
        grid[0, condition] = np.linspace(low, high, 11)[:, None]
        grid[1, condition] = 0.65 * low + (1.35 * high - 0.65 * low) * (abscissae + 1) / 2
    cell = np.repeat([0, 1], 11 * 32)
    mass = widths * np.exp(responses.response_logp(bsl_observers(BSL_FREE), grid[1], grid[0], cell)).reshape(2, 11, 32)
    grid[2] = 500 / 11 * mass / mass.sum(axis=-1, keepdims=True)
    return grid


def points(free: dict[str, Any], wide: bool, count: int = 12) -> list[dict[str, Any]]:
    """Every parameter times a log-normal factor with an SD of 0.2.

    `wide` also spreads the two that data determine poorly: report noise down to a seventh, which takes
    BSL's to the lower end of its hyperprior, and the loss's SD from a third to three times.
    """
    rng = np.random.default_rng(0)
    found = [{k: v * rng.lognormal(0, 0.2, np.shape(v)) for k, v in free.items()} for _ in range(count)]
    factors = np.geomspace(1, 1 / 7, count), rng.permutation(np.geomspace(1 / 3, 3, count))
    for point, report, loss in zip(found, *factors, strict=True):
        point["prior_weights"] /= point["prior_weights"].sum(axis=-1, keepdims=True)
        if wide:
            point["report_sd"] *= report
            point["report_weber"] *= report
            point["loss_sd"] *= loss
    return found


def microseconds(*calls: Callable[[], Any]) -> list[float]:
    """Each call's CPU time: the least of five rounds, taken in turn so that all see the same machine."""
    best = [np.inf] * len(calls)
    for _ in range(5):
        for index, call in enumerate(calls):
            call()
            start, count = time.process_time(), 0
            while (spent := time.process_time() - start) < 0.03:
                call()
                count += 1
            best[index] = min(best[index], 1e6 * spent / count)
    return best
