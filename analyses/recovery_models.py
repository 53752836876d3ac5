"""Model recovery: simulate from each model, fit them all, and see which one LOO prefers."""

import os
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats import loo
from matplotlib.figure import Figure

from bayesobs.analyses.recovery_plots import plot_confusion
from bayesobs.analyses.studies import quietly, run_study
from bayesobs.analyses.sweep import Result
from bayesobs.analyses.truths import Truth, truth_of
from bayesobs.models.declare import check_names
from bayesobs.models.model import Model
from bayesobs.models.requirements import require

UNDECIDED = "(undecided)"


@dataclass(frozen=True, eq=False)
class ModelRecovery:
    """What `recover_models` found.

    Attributes:
        table: A row for each data set and `fitted` model: the model that `generated` the data, LOO's `elpd`,
            how far that is `behind` the best, the `se` of that difference, and the largest `pareto_k`.
        fits: A row for each data set: its worst fit's convergence figures, or the `error` that stopped it.
    """

    table: pd.DataFrame
    fits: pd.DataFrame

    def confusion(self, margin: float = 0.0) -> pd.DataFrame:
        """For each generating model (rows), the share of data sets that each model (columns) won.

        With a `margin`, a winner must lead every other model by that many standard errors.
        """
        require("margin", margin, 0.0)
        names, table = list(self.table["fitted"].unique()), self.table
        close = (table["behind"] <= margin * table["se"]).groupby(table["dataset"]).transform("sum")
        best = table.loc[table.groupby("dataset")["elpd"].idxmax()]
        winner = best["fitted"].where(close[best.index] == 1, UNDECIDED) if margin else best["fitted"]
        shares = pd.crosstab(best["generated"], winner.rename("preferred"), normalize="index")
        return shares.reindex(columns=names + [UNDECIDED] * (margin > 0), fill_value=0.0).reindex(names)

    def plot(self, margin: float = 0.0) -> Figure:
        """The confusion matrix."""
        return plot_confusion(self.confusion(margin))

    def __repr__(self) -> str:
        return (
            f"Model recovery from {len(self.fits)} data sets, of which {self.fits['converged'].sum()} "
            f"converged\n{self.confusion().round(2)}"
        )


def recover_models(
    models: Mapping[str, Model],
    datasets: int = 20,
    *,
    truth: Mapping[str, Any] | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> ModelRecovery:
    """Simulate `datasets` data sets from each of the models, which share their trials, and fit all to each.

    `truth` gives, by name, where a model's observers come from. All else is as in `recover`.
    """
    if not isinstance(models, Mapping) or len(models) < 2 or not all(isinstance(n, str) for n in models):
        raise ValueError("models must be a dict of two or more models, by name.")
    if not isinstance(truth, Mapping | None):
        raise ValueError("truth must be a dict with an entry for some of the models' names.")
    check_names(truth or {}, models, "model")
    truths = {name: truth_of(model, (truth or {}).get(name)) for name, model in models.items()}
    (first, trials), *others = ((name, _trials(model)) for name, model in models.items())
    for name, own in others:
        if not own.equals(trials):
            raise ValueError(f"The models {first!r} and {name!r} have different trials, so LOO cannot rank them.")
    require("datasets", datasets, 1)
    job = _CompareOne(dict(models), truths, options)
    results, fits = run_study(job, datasets * len(models), options, seed, executor, checkpoint, progress)
    rows = [{"dataset": i, **row} for i, result in enumerate(results) for row in result.get("rows", [])]
    return ModelRecovery(pd.DataFrame(rows), fits)


def _trials(model: Model) -> pd.DataFrame:
    answered = model.table[model.table[model.task.outcome].notna()]
    return answered[["row", *model.task.stimuli]].reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class _CompareOne:
    models: dict[str, Model]
    truths: dict[str, Truth]
    options: dict[str, Any]

    def __call__(self, position: int, seed: int) -> Result:
        rng, generated = np.random.default_rng(seed), list(self.models)[position % len(self.models)]
        simulated, _ = self.truths[generated].simulate(rng)
        outcomes = simulated.table[simulated.task.outcome].dropna()
        scores, figures = {}, []
        for name, model in self.models.items():
            result, convergence = quietly(model.with_outcomes(outcomes).fit, int(rng.integers(2**31)), **self.options)
            figures.append(convergence)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Estimated shape parameter")  # The table has the figure.
                scores[name] = loo(result, pointwise=True)
        best = max(scores.values(), key=lambda score: score.elpd).elpd_i.values
        rows = []
        for name, score in scores.items():
            lead = best - score.elpd_i.values
            row = {"generated": generated, "fitted": name, "elpd": score.elpd, "behind": lead.sum()}
            rows.append(row | {"se": np.sqrt(len(lead)) * lead.std(), "pareto_k": score.pareto_k.values.max()})
        return {"fit": min(figures, key=lambda fit: (fit["converged"], fit["ess"])), "rows": rows}
