"""The estimation kernel, in a compiled PyTensor function, against `plain_jax` at the same accuracy.

Accuracy is the RMS error of a log density, over a set of parameter points, against the kernel refined
threefold. JAX gets the least effort that is as accurate as the kernel at its default refinement.
"""

from collections.abc import Callable
from functools import cache
from typing import Any
from unittest import mock

import jax
import kernel_cases as cases
import numpy as np
import plain_jax
import pytensor
import pytensor.tensor as pt
import scipy.stats
from plain_jax import Effort

from bayesobs.ops import responses, unit_mixtures

type Parameters = dict[str, Any]
CHECKED = 700  # Accuracy is judged on this many trials, spread over the responses, to keep the search short.


def flatten(parameters: Parameters) -> np.ndarray:
    return np.concatenate([np.ravel(value) for value in parameters.values()])


def unflatten(vector: Any, like: Parameters) -> Parameters:
    parts, start = {}, 0
    for name, value in like.items():
        end = start + np.size(value)
        parts[name] = vector[start:end].reshape(np.shape(value)) if np.ndim(value) else vector[start]
        start = end
    return parts


def least_effort(points: list[Parameters], ours: Any, theirs: Any, weights: Any) -> tuple[Effort, str]:
    """Start generously, then cut each kind of effort in turn for as long as the error allows."""
    exact = np.array([ours(point, 3.0) for point in points])
    weights = weights * (exact > -12.0)  # Both versions cut off tails beyond this, each in its own way.

    def error(found: Any) -> float:
        return float(np.sqrt(np.mean(weights * (np.array(found) - exact) ** 2) / np.mean(weights)))

    def their_error(effort: Effort) -> float:
        # Running the same code on NumPy spares compiling it for every size.
        with mock.patch.multiple(plain_jax, jnp=np, student=scipy.stats.t, constant=lambda x: x):
            return error([theirs(point, effort) for point in points])

    allowed = error([ours(point, 1.0) for point in points])
    effort = Effort(measurements=384, lapses=256, newton_steps=4, reach=7.0, lapse_reach=5.5)
    assert their_error(effort) <= allowed, "The two versions disagree."
    strides = {"lapse_reach": 0.5, "lapses": 4, "newton_steps": 1, "reach": 0.5, "measurements": 4}
    for field, stride in strides.items():
        low, high = 0, round(getattr(effort, field) / stride)
        while high - low > 1:
            middle = (low + high) // 2
            enough = their_error(effort._replace(**{field: middle * stride})) <= allowed
            low, high = (low, middle) if enough else (middle, high)
        effort = effort._replace(**{field: high * stride})
    return effort, f"{allowed:8.0e} {their_error(effort):8.0e}   {tuple(effort)}"


def compiled(like: Parameters, logp: Callable[..., Any], *data: Any) -> Any:
    vector = pt.vector(shape=flatten(like).shape)
    total = logp(unflatten(vector, like), *data).sum()
    return pytensor.function([vector, *data], [total, pt.grad(total, vector)]).vm.jit_fn


def race(ours: Any, our_points: list[Parameters], theirs: Any, their_points: list[Parameters]) -> str:
    jitted = jax.jit(jax.value_and_grad(lambda vector: theirs(unflatten(vector, their_points[0]))))
    our_inputs, their_inputs = list(map(flatten, our_points)), list(map(flatten, their_points))
    (value, slope), (their_value, their_slope) = ours(our_inputs[0]), jitted(their_inputs[0])
    np.testing.assert_allclose(value, their_value, rtol=1e-4)
    np.testing.assert_allclose(slope[:7], their_slope[:7], atol=0.01 * np.abs(slope[:7]).max())
    times = cases.microseconds(
        lambda: [ours(vector) for vector in our_inputs],
        lambda: [np.asarray(jitted(vector)[1]) for vector in their_inputs],
    )
    our_time, their_time = np.divide(times, len(our_points))
    return f"{our_time:8.0f} {their_time:8.0f} {their_time / our_time:6.1f}"


def fit_observers(point: Parameters, refinement: float = 1.0) -> responses.Observers:
    return responses.observers(**cases.FIT_FIXED, **point, refinement=refinement)


@cache
def compiled_fit() -> Any:
    data = pt.dvector(), pt.dvector(), pt.lvector(), pt.lvector()
    return compiled(cases.FIT_FREE, lambda p, *data: responses.arranged_logp(fit_observers(p), *data), *data)


def compare_trials(count: int, levels: int | None, wide: bool) -> str:
    (response, stimulus), points = cases.trials(count, levels), cases.points(cases.FIT_FREE, wide)
    ranks = np.linspace(0, count - 1, min(count, CHECKED)).astype(int)
    checked = response[response.argsort()[ranks]], stimulus[response.argsort()[ranks]]
    effort, accuracy = least_effort(
        points,
        lambda p, refinement: responses.response_logp(fit_observers(p, refinement), *checked),
        lambda p, effort: plain_jax.trial_logp(cases.FIT_FIXED | p, *checked, effort),
        1.0,
    )
    data = response, stimulus, *responses.arrange(fit_observers(points[0]), None, stimulus, response)
    times = race(
        lambda vector: compiled_fit()(vector, *data),
        points,
        lambda p: plain_jax.trial_logp(cases.FIT_FIXED | p, response, stimulus, effort).sum(),
        points,
    )
    return f"{times} {accuracy}"


def bsl_logp(point: Parameters, grid: Any, refinement: float = 1.0) -> Any:
    return responses.expected_logp(cases.bsl_observers(point, refinement), grid.reshape(4, -1), [0, 352, 704])


@cache
def compiled_bsl() -> Any:
    return compiled(cases.BSL_FREE, lambda point: bsl_logp(point, cases.bsl_grid()))


def with_mixtures(point: Parameters) -> Parameters:
    """JAX is spared turning moments into mixtures."""
    return {name: value for name, value in point.items() if not name.endswith("_moments")} | {
        "noise_shape": unit_mixtures(*point["noise_moments"]).reshape(3, 2),
        "loss_shape": unit_mixtures(*point["loss_moments"], mode_at_zero=True).reshape(3, 2),
    }


def compare_bsl(wide: bool) -> str:
    grid, points = cases.bsl_grid(), cases.points(cases.BSL_FREE, wide)
    weights = grid[2].ravel()

    def theirs(point: Parameters, effort: Effort) -> Any:
        parts = []
        for c, span in enumerate(cases.BSL_CONDITIONS):
            own = point | {"stimulus_range": cases.BSL_RANGE, "prior_range": span}
            own["prior_weights"] = point["prior_weights"][c]
            parts.append(plain_jax.grid_logp(own, grid[1, c, 0], grid[0, c, :, 0], effort).ravel())
        return plain_jax.jnp.concatenate(parts)

    effort, accuracy = least_effort(
        points,
        lambda p, refinement: bsl_logp(p, grid, refinement) / weights,
        lambda p, effort: theirs(with_mixtures(p), effort),
        weights,
    )
    times = race(compiled_bsl(), points, lambda p: weights @ theirs(p, effort), list(map(with_mixtures, points)))
    return f"{times} {accuracy}"


def main() -> None:
    print(f"{'':30}  ours µs   JAX µs  ratio  our err  JAX err   {Effort._fields}")
    for wide, region in ((False, "near"), (True, "wide")):
        for levels, stimuli in ((None, "jittered"), (6, "6 levels")):
            for count in (200, 2_000, 20_000):
                print(f"{f'{region}: {count:,} {stimuli}':30}", compare_trials(count, levels, wide), flush=True)
        print(f"{f'{region}: BSL design':30}", compare_bsl(wide), flush=True)
