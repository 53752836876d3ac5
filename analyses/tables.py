"""Tidy tables of a result, for reading, for R and for spreadsheets."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.scalars import Scalars, reported
from bayesobs.models.columns import set_aside
from bayesobs.models.declare import check_names
from bayesobs.models.fitted import Fitted

MAX_ROWS = 20_000_000


def summary(
    result: xr.DataTree,
    parameters: str | Sequence[str] | None = None,
    *,
    subjects: bool = True,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """A row for each parameter and level, with its labels in columns of their own.

    `lower` and `upper` bound a central interval of this `probability`. Without `subjects`, a parameter that
    has a group value is represented by that. A point estimate has only a `mean` and a `median`.
    """
    scalars = _chosen(Fitted(result), parameters, subjects)
    pooled, (chains, draws, _) = scalars.pooled, scalars.values.shape
    lower, median, upper = interval(pooled, probability)
    columns = {"mean": pooled.mean(axis=0), "median": median}
    if len(pooled) > 1:
        columns |= {"sd": pooled.std(axis=0, ddof=1), "lower": lower, "upper": upper}
    if "sample_stats" in result.children and draws >= 4:
        values = np.moveaxis(scalars.values, 2, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            columns["ess_bulk"] = array_stats.ess(values, method="bulk")
            if chains > 1:
                columns["r_hat"] = array_stats.rhat(values)
    return beside(scalars.labels, columns)


def tidy_draws(
    result: xr.DataTree,
    parameters: str | Sequence[str] | None = None,
    *,
    subjects: bool = True,
    draws: int | None = None,
) -> pd.DataFrame:
    """A row for each draw of each parameter and level: its labels, `chain`, `draw` and `value`.

    `draws` keeps at most so many, evenly spaced.
    """
    fitted = Fitted(result) if draws is None else Fitted(result).thinned(draws)
    scalars = _chosen(fitted, parameters, subjects)
    if scalars.values.size > MAX_ROWS:
        raise ValueError(
            f"The table would have {scalars.values.size:,} rows; the limit is {MAX_ROWS:,}. "
            "Ask for fewer draws or parameters."
        )
    values = np.moveaxis(scalars.values, 2, 0)
    number, chain, draw = np.indices(values.shape).reshape(3, -1)
    columns = {"chain": fitted.draws["chain"].values[chain], "draw": fitted.draws["draw"].values[draw]}
    return beside(scalars.labels.reset_index(drop=True).iloc[number], columns | {"value": values.ravel()}).reset_index(
        drop=True
    )


def prior_table(result: xr.DataTree, *, probability: float = PROBABILITY) -> pd.DataFrame:
    """The `mean`, `median` and interval of the prior's density at each stimulus. The group has no subject."""
    fitted = Fitted(result)
    if "task_prior" not in result.children:
        raise ValueError("This model has no lattice prior.")
    tables = []
    for name, density in result["task_prior"].to_dataset().items():
        draw = "group_draw" if "group_draw" in density.dims else "draw"
        own = density.drop_vars(draw).rename({draw: "draw"}).transpose("chain", "draw", ..., "stimulus")
        scalars = Scalars.of(fitted, [str(name)], own.to_dataset())
        lower, median, upper = interval(scalars.pooled, probability)
        labels = scalars.labels.drop(columns="parameter").astype({"stimulus": float})
        tables.append(
            beside(labels, {"mean": scalars.pooled.mean(axis=0), "median": median, "lower": lower, "upper": upper})
        )
    return pd.concat(tables, ignore_index=True)


def beside(labels: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Labels, then `columns`. A user's column that has one of their names becomes `<name>_original`."""
    for name in columns:
        labels = set_aside(labels, name)
    return labels.assign(**columns)


def _chosen(fitted: Fitted, parameters: str | Sequence[str] | None, subjects: bool) -> Scalars:
    if parameters is None:
        return Scalars.of(fitted, reported(fitted, subjects))
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    check_names(names, map(str, fitted.draws.data_vars), "free parameter")
    return Scalars.of(fitted, names)
