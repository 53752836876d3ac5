"""Parameter recovery: simulate many data sets, fit each, and set the estimates beside the truth."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayesobs.analyses import ranks, recovery_plots
from bayesobs.analyses.scalars import element_labels
from bayesobs.analyses.studies import quietly, run_study
from bayesobs.analyses.sweep import Result
from bayesobs.analyses.truths import FromDesign, FromHyperpriors, Truth, truth_of
from bayesobs.models.requirements import require

_RANKED_DRAWS = 99
_COLUMNS = ["parameter", "variable", "truth", "mean", "median", "sd", "low", "high", "rank"]


@dataclass(frozen=True, eq=False)
class Recovery:
    """What `recover` found.

    Attributes:
        table: A row for each data set and parameter: the truth; the posterior's mean, median, SD and interval
            (`low`, `high`); and the truth's `rank` among `ranked_draws` thinned draws.
        fits: A row for each data set: its convergence figures, or the `error` that stopped it.
            For a design, also the median reconstruction error of each prior.
        interval: The probability in each interval.
        from_hyperpriors: Whether every truth was drawn from the model's own hyperpriors.
    """

    table: pd.DataFrame
    fits: pd.DataFrame
    interval: float
    ranked_draws: int
    from_hyperpriors: bool

    def summary(self) -> pd.DataFrame:
        """For each parameter: the bias and root mean square error of the posterior mean, and the coverage."""
        error = self.table["mean"] - self.table["truth"]
        covered = self.table["truth"].between(self.table["low"], self.table["high"])
        groups = self.table.assign(error=error, square=error**2, covered=covered).groupby("parameter", sort=False)
        columns = {
            "truth": groups["truth"].mean(),
            "bias": groups["error"].mean(),
            "bias_se": groups["error"].sem(),
            "rmse": np.sqrt(groups["square"].mean()),
            "posterior_sd": groups["sd"].mean(),
            "coverage": groups["covered"].mean(),
            "datasets": groups.size(),
        }
        return pd.DataFrame(columns)

    def uniformity(self, level: float = 0.05) -> pd.DataFrame:
        """Simulation-based calibration: are the truth's ranks uniform, as a correct posterior makes them?

        `corrected_p` allows for the number of parameters, so that a correct posterior fails on any of them
        with a probability of at most `level`.
        """
        self._require_calibration(level)
        groups = self.table.groupby("parameter", sort=False)["rank"]
        p = groups.apply(lambda own: ranks.uniformity(own.to_numpy(), self.ranked_draws))
        corrected = ranks.holm(p.to_numpy())
        return pd.DataFrame({"p": p, "corrected_p": corrected, "uniform": corrected > level})

    def plot(self, parameters: str | Sequence[str] | None = None) -> Figure:
        """Each data set's estimate and interval against the truth."""
        return recovery_plots.plot_estimates(self.table, parameters)

    def plot_ranks(self, parameters: str | Sequence[str] | None = None, level: float = 0.05) -> Figure:
        """The distribution of the truth's ranks, inside the band that `uniformity` allows."""
        self._require_calibration(level)
        return recovery_plots.plot_ranks(self.table, self.ranked_draws, parameters, level)

    def _require_calibration(self, level: float) -> None:
        require("level", level, 1e-6, 0.5)
        if not self.from_hyperpriors:
            raise ValueError("Ranks are uniform only if the truths come from the model's hyperpriors.")

    def __repr__(self) -> str:
        summary = self.summary()
        weights = summary.index.str.startswith("prior_weights")
        shown = summary[~weights].to_string(max_rows=60, float_format="{:.3g}".format)
        return (
            f"Recovery from {len(self.fits)} data sets, of which {self.fits['converged'].sum()} converged; "
            f"{self.interval:.0%} intervals\n{shown}"
        )


def recover(
    model: Any,
    datasets: int = 100,
    *,
    truth: Any = None,
    seed: int = 0,
    interval: float = 0.9,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Recovery:
    """Simulate new answers to a model's trials, or a design's, and fit each data set.

    Args:
        model: A model, or a `Design`, whose reference observer is then the truth.
        datasets: How many. A checkpoint of fewer is extended.
        truth: None draws each data set's observer from the hyperpriors, and a result from its posterior.
            A dict fixes some parameters and draws the rest. An observer is used as it is.
        seed: The same seed gives the same results on any executor.
        interval: The probability in the central intervals whose coverage is reported.
        executor: Where the fits run. By default, on the local cores.
        checkpoint: A folder that keeps finished fits, and from which the same call resumes.
        progress: Show a progress bar.
        **options: For `fit`: `draws`, `tune`, `chains`, `target_accept`.
    """
    require("interval", interval, 0.01, 0.999)
    source = truth_of(model, truth)
    job = _RecoverOne(source, interval, options)
    results, fits = run_study(job, datasets, options, seed, executor, checkpoint, progress)
    rows = [(i, *row) for i, result in enumerate(results) for row in result.get("rows", [])]
    ranked = next(result["ranked_draws"] for result in results if "rows" in result)
    calibrating = isinstance(source, FromHyperpriors) and not source.given
    return Recovery(pd.DataFrame(rows, columns=["dataset", *_COLUMNS]), fits, interval, ranked, calibrating)


@dataclass(frozen=True, eq=False)
class _RecoverOne:
    truth: Truth
    interval: float
    options: dict[str, Any]

    def __call__(self, _: int, seed: int) -> Result:
        rng = np.random.default_rng(seed)
        model, values = self.truth.simulate(rng)
        result, figures = quietly(model.fit, int(rng.integers(2**31)), log_likelihood=False, **self.options)
        posterior = result["posterior"].to_dataset()
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        ranked = np.linspace(0, count - 1, min(_RANKED_DRAWS, count)).astype(int)
        quantiles = [0.5, 0.5 - self.interval / 2, 0.5 + self.interval / 2]
        rows = []
        for label, name, true, draws in _elements(posterior, values):
            median, low, high = np.quantile(draws, quantiles)
            rank = (draws[ranked] < true).sum() + rng.integers((draws[ranked] == true).sum() + 1)
            rows.append([label, name, true, draws.mean(), median, draws.std(), low, high, rank])
        if isinstance(self.truth, FromDesign) and "prior_weights" in posterior:
            error = self.truth.design.reconstruction_error(result).median(["chain", "draw"], keepdims=True)
            figures |= zip(element_labels(error.rename("reconstruction_error")), error.values.flat, strict=True)
        return {"fit": figures, "rows": rows, "ranked_draws": len(ranked)}


def _elements(posterior: xr.Dataset, truth: xr.Dataset) -> Iterator[tuple[str, str, float, Any]]:
    """Each scalar that varies and has a true value: its label, variable, true value and draws."""
    for name, variable in posterior.items():
        if str(name).endswith("_raw") or name not in truth or not set(truth[name].dims) <= set(variable.dims):
            continue
        one = variable.isel(chain=0, draw=0, drop=True)
        values = truth[name].reindex_like(one).broadcast_like(one).transpose(*one.dims).values.ravel()
        columns = variable.values.reshape(-1, one.size).T
        for label, true, draws in zip(element_labels(variable), values, columns, strict=True):
            if np.isfinite(true) and np.ptp(draws) > 0:
                yield label, str(name), float(true), draws
