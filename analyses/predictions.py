"""What a result predicts: for the trials that it was fitted to, for new stimuli, and for unseen subjects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.tables import MAX_ROWS, beside
from bayesobs.models.columns import listing, name_key, numbers, set_aside, spellings, with_canonical_names
from bayesobs.models.fitted import Fitted

_UNSEEN = "(a subject who was not fitted)"


def predict(
    result: xr.DataTree, table: Any = None, *, draws: int = 400, probability: float = PROBABILITY, seed: int | None = 0
) -> pd.DataFrame:
    """The table, with the `mean` and `sd` of the response to each row. For choices, `mean` is P(second).

    `table` has the stimuli and the columns that the model depends on; by default it is the fitted trials. A
    subject who was not fitted, or no `subject` column, is a new subject from the group. `sd` includes the
    uncertainty about the observer, and `mean_lower` and `mean_upper` bound the mean.
    """
    fitted = Fitted(result).thinned(draws)
    shown, trials = _trials(fitted, table)
    moments = fitted.moments(trials, seed)
    mean, sd = (moments[name].values.reshape(fitted.count, -1) for name in ("mean", "sd"))
    lower, _, upper = interval(mean, probability)
    spread = np.sqrt((sd**2).mean(axis=0) + mean.var(axis=0))
    return beside(shown, {"mean": mean.mean(axis=0), "sd": spread, "mean_lower": lower, "mean_upper": upper})


def predict_trials(
    result: xr.DataTree, table: Any = None, *, draws: int = 100, seed: int | None = None
) -> pd.DataFrame:
    """The table once for each of about `draws` observers, numbered in `draw`, with simulated outcomes.

    `table` is as for `predict`.
    """
    fitted = Fitted(result).thinned(draws)
    shown, trials = _trials(fitted, table)
    if fitted.count * len(shown) > MAX_ROWS:
        raise ValueError(
            f"{fitted.count:,} draws of {len(shown):,} trials are over the limit of {MAX_ROWS:,} rows. "
            "Ask for fewer draws."
        )
    draw, row = np.indices((fitted.count, len(shown))).reshape(2, -1)
    outcomes = fitted.simulate(trials, seed).values.ravel()
    return beside(shown.iloc[row].reset_index(drop=True), {"draw": draw, fitted.task.outcome: outcomes})


def posterior_predictive(result: xr.DataTree, *, draws: int | None = None, seed: int | None = None) -> xr.DataTree:
    """A copy of a result with the group `posterior_predictive`, which ArviZ's predictive checks read.

    By default it has the draws that `log_likelihood` has, as LOO-PIT needs.
    """
    fitted = with_data(Fitted(result, "posterior"))
    if draws is not None:
        fitted = fitted.thinned(draws)
    elif "log_likelihood" in result.children:
        fitted.draws = fitted.draws.sel(draw=result["log_likelihood"]["draw"].values)
    extended = result.copy()
    extended["posterior_predictive"] = fitted.simulate(seed=seed).to_dataset(name=fitted.task.outcome)
    return extended


def get_observer(result: xr.DataTree, draw: int | None = None, **labels: Any) -> Any:
    """The observer for labels such as subject=3, block="short". With no subject, it is the group's.

    Its parameters are the posterior's medians, or those of one `draw`, counted across chains.
    """
    return Fitted(result).observer(draw, **labels)


def with_data(fitted: Fitted) -> Fitted:
    """Refuse a result that was fitted to no responses, as a design's is."""
    if "observed_data" not in fitted.result.children:
        raise ValueError("This result has no observed trials. Use `predict` or `predict_trials`.")
    return fitted


def _trials(fitted: Fitted, table: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table to show the user, and the one to predict from."""
    task = fitted.task
    if table is None:
        table = fitted.table
    elif isinstance(table, Mapping):
        table = pd.DataFrame(table, index=None if any(map(np.ndim, table.values())) else [0])
    elif not isinstance(table, pd.DataFrame):
        if len(task.stimuli) > 1 or np.ndim(table) > 1:
            raise ValueError(f"table must be a DataFrame with the columns {listing(task.stimuli)}.")
        table = pd.DataFrame({task.stimuli[0]: np.atleast_1d(table)})
    trials = with_canonical_names(table).drop(columns=task.outcome, errors="ignore")
    if absent := [name for name in task.stimuli if name not in trials]:
        raise ValueError(f"The table has no column {listing(absent)}. It has: {listing(table.columns)}.")
    if trials.empty:
        raise ValueError("The table has no rows.")
    for name in task.stimuli:
        trials[name] = _stimuli(trials[name], positive=getattr(task, "log_scale", True))
    trials = set_aside(trials, "row").assign(row=np.arange(len(trials)))
    return table, _completed(fitted, trials)


def _stimuli(cells: pd.Series, positive: bool) -> np.ndarray:
    values, _ = numbers(cells)
    invalid = ~np.isfinite(values) | (positive & (values <= 0))
    if invalid.any():
        position = int(invalid.argmax())
        raise ValueError(
            f"Column {cells.name!r} has {listing(cells.iloc[[position]].tolist())} in row {position} "
            f"(counting from 0), but needs a {'positive, ' * positive}finite number."
        )
    return values


def _completed(fitted: Fitted, trials: pd.DataFrame) -> pd.DataFrame:
    """With the labels that need no saying: a column's only level, or a known subject's own group."""
    known, given = fitted.table, set(map(name_key, trials))
    needed = {column for source in fitted.sources.values() for column in source.grid.columns}
    for column in sorted(needed & set(known) - {"subject"}):
        if name_key(column) in given:
            continue
        if known[column].nunique() == 1:
            trials[column] = known[column].iloc[0]
            continue
        if "subject" in known and "subject" in trials:
            levels = known.groupby(known["subject"].astype(str))[column]
            codes, subjects = spellings(trials["subject"])
            own = levels.first()[levels.nunique() == 1].reindex(subjects)
            if own.notna().all():
                trials[column] = own.to_numpy()[codes]
                continue
        raise ValueError(
            f"The model depends on {column!r}, so the table needs that column, with labels out of "
            f"{listing(known[column].unique().tolist())}."
        )
    if "subject" in needed and "subject" not in trials:
        if any("subject" in s.grid.columns and not s.population for s in fitted.sources.values()):
            raise ValueError("This model's subjects share no group, so the table needs a 'subject' column.")
        trials["subject"] = _UNSEEN
    return trials
