"""The estimation kernel behind plain functions, which take NumPy arrays or PyTensor tensors alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesobs.ops import estimation
from bayesobs.ops.cells import group, is_symbolic, numbers, stack_rows
from bayesobs.ops.estimation import observe
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.kernel_op import apply, apply_to_each
from bayesobs.ops.layout import COLUMNS, MAX_COMPONENTS, MEASUREMENT, Structure
from bayesobs.ops.report import OUTLIER_DEGREES
from bayesobs.ops.shapes import check_moments, unit_mixtures
from bayesobs.ops.trial_sum import locality_keys

GAUSSIAN = np.array([[1.0, 0.0, 1.0]])
PAPER_REACH = 0.25  # The lattice runs this share of its range past each end, unless given a margin.
_LIMITS = {
    **dict.fromkeys(("mapping_scale", "loss_scale"), (0.0, np.inf)),
    **dict.fromkeys(("mapping_exponent", "loss_exponent"), (1e-3, 1e3)),
    **dict.fromkeys(("noise_sd", "likelihood_sd", "loss_sd"), (1e-11, 1e11)),
    **dict.fromkeys(("report_sd", "report_weber", "prior_margin", "prior_weights"), (0.0, 1e99)),
    **dict.fromkeys(("report_shift", "report_gain"), (-1e99, 1e99)),
    **dict.fromkeys(("lapse", "outlier"), (0.0, 1.0)),
}


@dataclass(frozen=True, eq=False)
class Observers:
    """Estimation observers, one for each cell of trials, as the kernel takes them. See `observers`."""

    rows: Any
    settings: Any  # The fields of a `Structure`.

    def asking(self, quantity: int) -> Any:
        xp: Any = pt if is_symbolic(self.settings) else np
        return xp.concatenate([self.settings, np.array([float(quantity)])])


def observers(
    *,
    stimulus_range: tuple[float, float],
    noise_sd: Any,
    loss_sd: Any,
    prior_weights: Any = None,
    prior_range: tuple[Any, Any] | None = None,
    prior_margin: float | None = None,
    mapping_scale: Any = 0.0,
    mapping_exponent: Any = 1.0,
    noise_shape: Any = None,
    likelihood_sd: Any = None,
    likelihood_shape: Any = None,
    loss_shape: Any = None,
    loss_scale: Any = None,
    loss_exponent: Any = 1.0,
    report_sd: Any = 0.0,
    report_weber: Any = 0.0,
    report_shift: Any = 0.0,
    report_gain: Any = 1.0,
    lapse: Any = 0.0,
    outlier: Any = 0.0,
    refinement: float = 1.0,
) -> Observers:
    """Gather parameters, each a number or tensor with one value or one for each cell.

    `prior_weights` has the lattice's components on its last axis; None is an observer with no prior.
    A `*_shape` is None for a Gaussian, a (skew, kurtosis) tuple, or an array of a mixture's weights, means
    and SDs in units of its `*_sd`. The likelihood follows the noise unless given. With `loss_scale`,
    the loss is measured through its own mapping; infinity is task space.
    """
    low, high = map(float, stimulus_range)
    if not 0.0 < low < high < np.inf:
        raise ValueError(f"stimulus_range must be two positive, increasing numbers, not {stimulus_range}.")
    noise, loss = _mixture("noise_shape", noise_shape), _mixture("loss_shape", loss_shape)
    likelihood = noise if likelihood_shape is None else _mixture("likelihood_shape", likelihood_shape)
    sizes = [_shape(m)[1] // 3 for m in (noise, likelihood, loss)]
    weights = np.ones(15) if prior_weights is None else prior_weights
    log_weights: Any
    if is_symbolic(weights):
        log_weights = pt.atleast_2d(pt.log(weights))
    else:
        _check_limits("prior_weights", weights)
        if np.shape(weights)[-1:] < (2,) or not np.any(weights, axis=-1).all():
            raise ValueError("prior_weights needs two or more weights for each cell, not all zero.")
        with np.errstate(divide="ignore"):
            log_weights = np.log(np.atleast_2d(weights))
    check_size((_shape(log_weights)[1] or 0) * sizes[1] * sizes[2])
    prior_low, prior_high = (low, high) if prior_range is None else prior_range
    values = {
        "mapping_scale": mapping_scale,
        "mapping_exponent": mapping_exponent,
        "loss_scale": 1.0 if loss_scale is None else loss_scale,
        "loss_exponent": loss_exponent,
        "noise_sd": noise_sd,
        "likelihood_sd": noise_sd if likelihood_sd is None else likelihood_sd,
        "loss_sd": loss_sd,
        "report_sd": report_sd,
        "report_weber": report_weber,
        "report_shift": report_shift,
        "report_gain": report_gain,
        "lapse": lapse,
        "outlier": outlier,
        "measurement": 0.0,
        "prior_low": prior_low,
        "prior_high": prior_high,
        "prior_reach": PAPER_REACH if prior_margin is None else 0.0,
        "prior_margin": prior_margin or 0.0,
    }
    for name, value in values.items():
        if name in _LIMITS:
            _check_limits(name, value)
    if not is_symbolic(prior_low, prior_high):
        start, end = numbers("prior_range", prior_low), numbers("prior_range", prior_high)
        if not ((start > 0) & (end < np.inf) & ((start <= end) if prior_margin else (start < end))).all():
            raise ValueError(f"prior_range must be two positive, increasing numbers, not {prior_range}.")
    rows = stack_rows(*(values[name] for name in COLUMNS), noise, likelihood, loss, log_weights)
    has = prior_weights is not None, loss_scale is not None
    return Observers(rows, np.array(Structure(low, high, sizes[0], sizes[1], sizes[2], *has, refinement)))


def _shape(values: Any) -> tuple[Any, ...]:
    """A tensor has None for a length that is not known yet."""
    return values.type.shape if is_symbolic(values) else np.shape(values)


def _check_limits(name: str, value: Any) -> None:
    if is_symbolic(value, *(value if isinstance(value, list | tuple) else ())):
        return
    (least, greatest), given = _LIMITS[name], numbers(name, value)
    outside = given[~((least <= given) & (given <= greatest))]
    if outside.size:
        raise ValueError(f"{name} must lie between {least:g} and {greatest:g}, not {outside[0]:g}.")


def check_size(components: int) -> None:
    if components > MAX_COMPONENTS:
        raise ValueError(
            f"The prior's components times the likelihood's times the loss's is {components}; "
            f"the limit is {MAX_COMPONENTS}."
        )


def _mixture(name: str, shape: Any) -> Any:
    if shape is None:
        return GAUSSIAN
    if not isinstance(shape, tuple):
        mixtures = np.atleast_2d(numbers(name, shape))
        if mixtures.ndim == 2 and mixtures.size and mixtures.shape[1] % 3 == 0:
            weights, means, sds = np.split(mixtures, 3, axis=1)
            if (
                (weights > 0).all()
                and np.allclose(weights.sum(axis=1), 1)
                and (sds > 0).all()
                and np.isfinite(means + sds).all()
            ):
                return mixtures
        raise ValueError(
            f"{name} must be a tuple (skew, kurtosis), or an array of positive weights that sum to 1, "
            "then as many means, then as many positive SDs."
        )
    if not is_symbolic(*shape):
        for skew, kurtosis in np.broadcast(*shape):
            check_moments(skew, kurtosis, name)
    return unit_mixtures(*shape, mode_at_zero=name == "loss_shape")


def arrange(observer: Observers, cell: Any, stimulus: Floats, response: Floats | None = None) -> tuple[Ints, Ints]:
    """`order` and `starts` for trials, with similar trials side by side when the responses are known."""
    if not (np.isfinite(stimulus) & (stimulus > 0)).all():
        raise ValueError("Every stimulus must be a positive, finite number.")
    if response is not None and not np.isfinite(response).all():
        raise ValueError("Every response must be a finite number.")
    cell = np.zeros(len(stimulus), dtype=np.int64) if cell is None else np.asarray(cell)
    if cell.shape != stimulus.shape:
        raise ValueError("`cell` needs one entry for each trial.")
    n_cells = _shape(observer.rows)[0] or int(cell.max(initial=0)) + 1
    order, starts = group(cell, n_cells)
    if response is not None and len(response):
        order, starts = group(cell, n_cells, *locality_keys(cell, stimulus, response))
    return order, starts


def for_cells(observer: Observers, cell: Any) -> Observers:
    """The observers that `cell` can reach. Several need a `cell` to choose among them."""
    count = _shape(observer.rows)[0]
    if cell is None and count not in (1, None):
        raise ValueError(f"There are {count} observers, so pass cell=, each trial's index among them.")
    if cell is None or count is not None:
        return observer
    return Observers(observer.rows[np.arange(np.max(cell, initial=0) + 1)], observer.settings)


def arranged_logp(observer: Observers, response: Any, stimulus: Any, order: Any, starts: Any) -> Any:
    xp: Any = pt if is_symbolic(response, stimulus) else np
    data = xp.stack([stimulus, response])
    return apply(observe, observer.rows, observer.asking(estimation.LOG_DENSITY), data, order, starts)


def arranged_draws(
    observer: Observers, rng: np.random.Generator, stimulus: Floats, order: Ints, starts: Ints
) -> Floats:
    n = len(stimulus)
    data = [stimulus, *rng.random((2, n)), *rng.standard_normal((2, n)), rng.standard_t(OUTLIER_DEGREES, n)]
    return apply(observe, observer.rows, observer.asking(estimation.SIMULATE), data, order, starts)


def arranged_moments(observer: Observers, stimulus: Floats, order: Ints, starts: Ints) -> tuple[Floats, Floats]:
    data = [np.repeat(stimulus, 2), np.tile([0.0, 1.0], len(stimulus))]
    pairs = (2 * order[:, None] + np.arange(2)).ravel()
    values = apply(observe, observer.rows, observer.asking(estimation.MOMENTS), data, pairs, 2 * starts)
    return values[0::2], values[1::2]


def response_logp(observer: Observers, response: Any, stimulus: Any, cell: Any = None) -> Any:
    """log p(response | stimulus) for each trial. `cell` says which observer made it, if there are several."""
    observer = for_cells(observer, cell)
    response, stimulus = numbers("response", response), numbers("stimulus", stimulus)
    try:
        response, stimulus = (values.ravel() for values in np.broadcast_arrays(response, stimulus))
    except ValueError:
        shapes = f"{response.shape} and {stimulus.shape}"
        raise ValueError(f"response and stimulus have shapes {shapes}, which do not broadcast.") from None
    return arranged_logp(observer, response, stimulus, *arrange(observer, cell, stimulus, response))


def expected_logp(observer: Observers, grid: Any, starts: Any) -> Any:
    """weight × log p(response | stimulus) at each point of a grid; `grid_sum` gives the layout."""
    order = (pt if is_symbolic(grid) else np).arange(grid.shape[1])
    return apply(observe, observer.rows, observer.asking(estimation.EXPECTED_LOG_DENSITY), grid, order, starts)


def optimal_estimate(observer: Observers, x: Any, cell: Any = None) -> Any:
    """t*(x), the estimate of least expected loss, for a vector of measurements, in internal space."""
    observer, settings = for_cells(observer, cell), observer.asking(estimation.ESTIMATE)
    if is_symbolic(x):
        x = pt.atleast_1d(x)
        rows = pt.as_tensor(observer.rows)[pt.zeros_like(x, dtype="int64") if cell is None else cell]
        return apply_to_each(observe, rows[:, MEASUREMENT].set(x), settings)
    x = numbers("x", x).ravel()
    if not np.isfinite(x).all():
        raise ValueError("Every measurement x must be a finite number.")
    return apply(observe, observer.rows, settings, x[None], *arrange(observer, cell, np.ones(len(x))))
