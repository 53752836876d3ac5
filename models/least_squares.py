"""The two-tone observer fitted by least squares, block by block (Raviv, Ahissar & Loewenstein 2012)."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage, optimize

from bayesobs.models.columns import levels, with_canonical_names
from bayesobs.models.trials import comparison_trials, trial_positions
from bayesobs.ops.jit import Floats
from bayesobs.ops.two_tone import COLUMNS, squared_errors

type Surface = Callable[[Floats], Floats]

_GROUPS = ("subject", "block")
_FIRST_TRIAL = 16  # The source's window is 16–80 of 80.
_FEWEST_TRIALS = 3
# The search is over ln(σ / the tone's SD). At the grid's ends, σ is as good as 0 or infinite.
_LIMIT = 16.0
_GRID = np.r_[-_LIMIT, -12.0, -10.0, -9.0, -8.0, np.linspace(-7.0, 5.0, 49), 5.5, 6.0, 7.0, 8.0, 10.0, _LIMIT]
_MOST_STARTS = 6
_SAME_ERROR = 1e-6
# A coin's squared error is n/4. On random choices, 4 × a fit's gain over that is about χ²(2) at most,
# and this is a quarter of its 95th percentile.
_CHANCE_GAIN = 1.498


def fit_two_tone_least_squares(
    trials: pd.DataFrame,
    *,
    window: tuple[int, int | None] | None = None,
    columns: Mapping[str, str] | None = None,
    drop_invalid: bool = False,
    choice_coding: Sequence[object] | None = None,
) -> pd.DataFrame:
    """Fit `first_sd` and `second_sd`, in natural logs of the stimulus, to each subject's every block.

    The priors are each tone's mean and variance over all trials presented in the block. The fit is the
    global minimum of the squared error between choices and their probabilities over `window`: the first and
    last trial, counted from 1 in the block's `trial` order. The default, (16, None), is 16–80 of 80.

    Returns a row for each block: `subject` and `block` (1 if the table has no such column), the two SDs,
    the number of answered `trials` in the window, their `accuracy` (ties left out), the least
    `squared_error`, and a `status`. That is "ok", or says why an SD is not determined and so is NaN.
    """
    begin, end = _checked_window(window)
    valid = comparison_trials(trials, columns=columns, drop_invalid=drop_invalid, choice_coding=choice_coding)
    presented = valid.presented
    (subject, subjects), (block, blocks) = (
        levels(presented, name) if name in presented else (np.zeros(len(presented), np.int64), np.array([1]))
        for name in _GROUPS
    )
    position = trial_positions(with_canonical_names(trials, columns))[presented["row"]]
    stimuli, choice = np.log(presented[["first", "second"]].to_numpy().T), presented["choice"].to_numpy()
    used = (position >= begin) & (position <= end) & ~np.isnan(choice)
    if not used.any():
        raise ValueError(
            f"No answered trial lies in the window, which starts at trial {begin}; the longest block has "
            f"{position.max()}. Pass window=(1, None) to use every trial."
        )
    fits = []
    for (s, b), rows in sorted(presented.groupby([subject, block]).indices.items()):
        fit = _fit_block(stimuli[:, rows], choice[rows], used[rows])
        fits.append({"subject": subjects[s].item(), "block": blocks[b].item(), **fit})
    return pd.DataFrame(fits)


def _checked_window(window: Any) -> tuple[int, float]:
    match (_FIRST_TRIAL, None) if window is None else window:
        case [Integral() as begin, None] if int(begin) >= 1:
            return int(begin), np.inf
        case [Integral() as begin, Integral() as end] if 1 <= int(begin) <= int(end):
            return int(begin), int(end)
    raise ValueError(f"window must be (first trial, last trial or None), counted from 1; got {window!r}.")


def _fit_block(stimuli: Floats, choice: Floats, used: Any) -> dict[str, Any]:
    # Measuring from one trial makes the SD of a tone that never varies exactly 0.
    shifted = stimuli - stimuli[:, :1]
    means, spreads = stimuli[:, 0] + shifted.mean(axis=1), shifted.std(axis=1)
    first, second, choice = stimuli[0, used], stimuli[1, used], choice[used]
    correct = ((second > first) == (choice == 1))[first != second]
    fit = {"first_sd": np.nan, "second_sd": np.nan, "trials": len(choice)}
    fit["accuracy"] = correct.mean() if len(correct) else np.nan
    if len(choice) < _FEWEST_TRIALS:
        return fit | {"squared_error": np.nan, "status": "too few trials"}

    units = np.where(spreads > 0, spreads, 1.0)
    priors = np.array([means[0], spreads[0], means[1], spreads[1], 0.0, 0.0])

    def surface(points: Floats) -> Floats:
        rows = np.empty((len(points), len(COLUMNS)))
        rows[:, :2], rows[:, 2:] = units * np.exp(points), priors
        return squared_errors(rows, first, second, choice)

    point, error, at_limits = _global_minimum(surface)
    if fit["accuracy"] == 1:
        return fit | {"squared_error": error, "status": "perfect performance"}
    if len(choice) / 4 - error < _CHANCE_GAIN:
        return fit | {"squared_error": error, "status": "chance performance"}
    reasons = []
    for axis, name in enumerate(("first", "second")):
        if spreads[axis] == 0:
            reasons.append(f"{name} never varies")
        elif at_limits[axis].min() < error + _SAME_ERROR:
            reasons.append(f"{name}_sd tends to {('zero', 'infinity')[at_limits[axis].argmin()]}")
        else:
            fit[f"{name}_sd"] = units[axis] * np.exp(point[axis])
    return fit | {"squared_error": error, "status": "; ".join(reasons) or "ok"}


def _global_minimum(surface: Surface) -> tuple[Floats, float, Floats]:
    """The best point, its error, and the least errors with each axis (row) held at each limit (column)."""
    points = np.stack(np.meshgrid(_GRID, _GRID, indexing="ij"), axis=-1)
    errors = surface(points.reshape(-1, 2)).reshape(points.shape[:2])
    point, error = _best_descent(surface, points, errors, np.inf)
    # Toward a limit the surface is too flat to descend, and can hide a shallow basin farther in.
    for inner in (1.5, 3.5):
        if np.abs(point).max() > inner:
            found = _descend(surface, point.clip(-inner, inner), points[0, 0], points[-1, -1])
            point, error = found if found[1] < error else (point, error)
    at_limits = np.empty((2, 2))
    for axis, end in np.ndindex(2, 2):
        edge = points.take(-end, axis), errors.take(-end, axis)
        at_limits[axis, end] = _best_descent(surface, *edge, error)[1]
    return point, min(error, at_limits.min()), at_limits


def _best_descent(surface: Surface, points: Floats, errors: Floats, rival: float) -> tuple[Floats, float]:
    """Descend from the floor of each basin of a grid that could hold the least error, within its bounds."""
    basins, _ = ndimage.label(errors <= ndimage.minimum_filter(errors, size=3, mode="nearest") + 1e-9)
    points, errors, basins = points.reshape(-1, 2), errors.ravel(), basins.ravel()
    floors = np.flatnonzero(basins)[np.argsort(errors[basins > 0], kind="stable")]
    floors = floors[np.sort(np.unique(basins[floors], return_index=True)[1])]
    bounds = points.min(axis=0), points.max(axis=0)
    found = [(points[floors[0]], float(errors[floors[0]]))]
    for floor in floors[:_MOST_STARTS]:
        # A descent from this grid gains far less than this.
        if errors[floor] < 1.05 * min(rival, found[0][1]) + 0.25:
            found.append(_descend(surface, points[floor], *bounds))
    return min(found, key=lambda candidate: candidate[1])


def _descend(surface: Surface, start: Floats, low: Floats, high: Floats) -> tuple[Floats, float]:
    nudge = 1e-4
    stencil = nudge * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])

    def error_and_slope(point: Floats) -> tuple[float, Floats]:
        errors = surface(point + stencil)
        return errors[0], (errors[1:3] - errors[3:]) / (2 * nudge)

    options = {"ftol": 1e-13, "gtol": 1e-7, "maxiter": 200}
    bounds = optimize.Bounds(low, high)
    result = optimize.minimize(error_and_slope, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return result.x, float(result.fun)
