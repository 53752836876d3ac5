"""Observers as distributions, for use in your own `pm.Model`."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayesobs.models.observed import cell_distribution
from bayesobs.ops import responses
from bayesobs.ops.cells import numbers
from bayesobs.ops.comparison import two_tone_inputs
from bayesobs.ops.jit import Floats
from bayesobs.ops.kernel_op import apply
from bayesobs.ops.two_tone import two_tone_logp


def Responses(
    name: str,
    *,
    stimulus: ArrayLike,
    observed: ArrayLike,
    cell: ArrayLike | None = None,
    dims: str | None = None,
    **parameters: Any,
) -> Any:
    """The responses of an estimation observer, as an observed variable of the current model.

    `parameters` are those of `bayesobs.ops.observers`: numbers or model variables, each with one value or
    with one for each cell. `cell` gives each trial's index into those.
    """
    stimulus, observed = numbers("stimulus", stimulus), numbers("observed", observed)
    if stimulus.ndim != 1 or stimulus.shape != observed.shape:
        raise ValueError(
            f"stimulus and observed must be vectors of one length, not {stimulus.shape} and {observed.shape}."
        )
    observer = responses.for_cells(responses.observers(**parameters), cell)
    inputs = observer.settings, stimulus, *responses.arrange(observer, cell, stimulus, observed)
    return cell_distribution(name, observer.rows, inputs, _response_logp, _draw_responses, observed, dims)


def Choices(
    name: str,
    *,
    first: ArrayLike,
    second: ArrayLike,
    observed: ArrayLike,
    cell: ArrayLike | None = None,
    dims: str | None = None,
    **parameters: Any,
) -> Any:
    """The choices of a two-tone observer, 1 for "second", as an observed variable of the current model.

    The stimuli, `cell` and `parameters` are those of `bayesobs.ops.two_tone_logp`.
    """
    rows, settings, data, order, starts = two_tone_inputs(observed, first, second, cell, **parameters)
    inputs = settings, data[:2], order, starts
    return cell_distribution(name, rows, inputs, _choice_logp, _draw_choices, data[2], dims)


def _response_logp(response: Any, rows: Any, settings: Any, *arranged: Any) -> Any:
    return responses.arranged_logp(responses.Observers(rows, settings), response, *arranged)


def _draw_responses(rng: np.random.Generator, rows: Floats, settings: Floats, *arranged: Any) -> Floats:
    return _finite(responses.arranged_draws(responses.Observers(rows, settings), rng, *arranged))


def _choice_logp(choice: Any, rows: Any, settings: Any, stimuli: Any, *arranged: Any) -> Any:
    return apply(two_tone_logp, rows, settings, pt.concatenate([stimuli, choice[None]]), *arranged)


def _draw_choices(rng: np.random.Generator, rows: Floats, settings: Floats, stimuli: Floats, *arranged: Any) -> Any:
    data = np.vstack([stimuli, np.ones(stimuli.shape[1])])
    p_second = _finite(np.exp(apply(two_tone_logp, rows, settings, data, *arranged)))
    return rng.random(len(p_second)) < p_second


def _finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        raise ValueError(
            "A draw of the parameters describes no observer. Check that the hyperpriors keep every SD "
            "positive, every rate between 0 and 1, and skew and kurtosis in their allowed region."
        )
    return values
