"""Two-interval likelihoods for users' own models: NumPy in, NumPy out; tensors in, a tensor out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesobs.ops import two_tone
from bayesobs.ops.cells import group, is_symbolic, numbers, stack_rows
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.kernel_op import apply

_POSITIVE = ("positive and finite", lambda x: (x > 0) & (x < 1e100))
_FINITE = ("finite", lambda x: np.abs(x) < 1e99)
_NOT_NEGATIVE = ("0 or more", lambda x: x >= 0)
_RATE = ("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
_DOMAINS = (_POSITIVE, _POSITIVE, _FINITE, _NOT_NEGATIVE, _FINITE, _NOT_NEGATIVE, _FINITE, _RATE)


def two_tone_logp(
    choice: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    *,
    first_sd: Any,
    second_sd: Any,
    first_prior: tuple[Any, Any],
    second_prior: tuple[Any, Any],
    bias: Any = 0.0,
    lapse: Any = 0.0,
    cell: ArrayLike | None = None,
) -> Any:
    """The log probability of each trial's choice under the two-tone observer.

    `choice` is 1 where the second stimulus was judged larger, else 0. The stimuli are on the model's scale,
    usually logs, as are the SDs, the (mean, SD) priors and `bias`, which favours "second". A prior's SD may
    be 0 or infinite. Each parameter is a scalar, or a vector that `cell` indexes for each trial. If any is
    a tensor, so is the result, differentiable with respect to the parameters. The trials must be arrays.
    """
    inputs = two_tone_inputs(choice, first, second, cell, first_sd, second_sd, first_prior, second_prior, bias, lapse)
    return apply(two_tone.two_tone_logp, *inputs)


def two_tone_inputs(
    choice: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    cell: ArrayLike | None,
    first_sd: Any,
    second_sd: Any,
    first_prior: tuple[Any, Any],
    second_prior: tuple[Any, Any],
    bias: Any = 0.0,
    lapse: Any = 0.0,
) -> tuple[Any, Floats, Floats, Ints, Ints]:
    """`two_tone_logp`'s arguments, checked, as the kernel's rows, settings, data, order and starts."""
    data = _trial_data(first=first, second=second, choice=choice)
    if not np.isin(data[2], (0, 1)).all():
        raise ValueError("choice must be 1 where the second stimulus was judged larger, and 0 elsewhere.")
    priors = *_mean_and_sd("first_prior", first_prior), *_mean_and_sd("second_prior", second_prior)
    parameters = dict(zip(two_tone.COLUMNS, (first_sd, second_sd, *priors, bias, lapse), strict=True))
    for (name, value), domain in zip(parameters.items(), _DOMAINS, strict=True):
        _check_parameter(name, value, *domain)

    indices = np.zeros(data.shape[1], np.int64) if cell is None else np.asarray(cell)
    if indices.shape != data.shape[1:] or indices.dtype.kind not in "iu":
        raise ValueError(f"cell must be an array with a whole number for each of the {data.shape[1]} trials.")
    cells = _count_cells(parameters, None if cell is None else indices)
    order, starts = group(indices, cells, *data)
    # Indexing fails, where broadcasting would not, if a tensor turns out to be too short.
    columns = [p[np.arange(cells)] if is_symbolic(p) and p.type.shape == (None,) else p for p in parameters.values()]
    return stack_rows(*columns) + np.zeros((cells, 1)), np.empty(0), data, order, starts


def _trial_data(**given: Any) -> Floats:
    arrays = []
    for name, values in given.items():
        arrays.append(np.atleast_1d(numbers(name, values)))
        if arrays[-1].ndim > 1 or not np.isfinite(arrays[-1]).all():
            raise ValueError(f"{name} must have one finite number for each trial.")
    if len({len(array) for array in arrays} - {1}) > 1:
        raise ValueError(f"{', '.join(given)} differ in length: {[len(array) for array in arrays]}.")
    return np.stack(np.broadcast_arrays(*arrays))


def _mean_and_sd(name: str, prior: Any) -> tuple[Any, Any]:
    try:
        mean, sd = prior
    except TypeError, ValueError:
        raise ValueError(f"{name} must be (mean, sd); got {prior!r}.") from None
    return mean, sd


def _check_parameter(name: str, value: Any, requirement: str, allowed: Any) -> None:
    if not is_symbolic(value):
        value = np.asarray(value)
        if value.dtype.kind not in "iuf" or not allowed(value.astype(np.float64)).all():
            raise ValueError(f"{name} must be {requirement}; got {value}.")
    if value.ndim > 1:
        raise ValueError(f"{name} must be a scalar, or a vector with one entry per cell.")


def _count_cells(parameters: dict[str, Any], cell: Any) -> int:
    """The length that the vectors share or, if none is known yet, the one that `cell` needs."""
    shapes = {name: p.type.shape if is_symbolic(p) else np.shape(p) for name, p in parameters.items()}
    lengths = {name: shape[0] for name, shape in shapes.items() if shape not in ((), (1,))}
    if cell is None and lengths:
        raise ValueError(f"{next(iter(lengths))} is a vector, so pass cell=, each trial's index into it.")
    known = {name: length for name, length in lengths.items() if length is not None}
    if len(set(known.values())) > 1:
        raise ValueError(f"Parameters must have one entry per cell, but their lengths are {known}.")
    return max(known.values(), default=1 if cell is None else int(cell.max(initial=0)) + 1)
