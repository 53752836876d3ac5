"""A fit as a folder of files, and as a few lines of text."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayesobs.analyses import comparison_plots
from bayesobs.analyses.export import save
from bayesobs.analyses.figures import MAX_PANELS, save_figure
from bayesobs.analyses.plot_layout import by_subject
from bayesobs.analyses.prior_plot import plot_prior
from bayesobs.analyses.response_plots import plot_posterior_predictive, plot_responses
from bayesobs.analyses.tables import prior_table, summary, tidy_draws
from bayesobs.models.files import write_table
from bayesobs.models.fitted import Fitted

_SPREADSHEET_ROWS, _MOST_DRAWS, _MOST_LINES = 1_000_000, 1000, 40


def write_report(result: xr.DataTree, folder: Path) -> list[str]:
    """Write the result, then its tables and figures. Returns the files' names."""
    save(result, folder / "fit.nc")
    written = ["fit.nc"]
    for name, make in _contents(Fitted(result)).items():
        try:
            made = make(result)
        except ValueError as error:  # A figure that these data cannot fill is no reason to lose the others.
            warnings.warn(f"{name} was not written. {error}", stacklevel=2)
            continue
        (write_table if isinstance(made, pd.DataFrame) else save_figure)(made, folder / name)
        written.append(name)
    return written


def short_table(result: xr.DataTree) -> str:
    """The main parameters, or their group values, as text."""
    table = summary(result, subjects=False)
    minor = table["parameter"].str.contains(r"_subject_sd$|_intercept$|^prior_(?:skew|kurtosis|roughness)")
    shown = table[~minor].filter(["median", "lower", "upper", "ess_bulk", "r_hat"])
    shown.index = shown.index.map(lambda name: name if name.isprintable() else repr(name))
    formats = dict.fromkeys(shown, "{:#.3g}".format) | {"ess_bulk": "{:.0f}".format, "r_hat": "{:.3f}".format}
    text = shown.head(_MOST_LINES).to_string(formatters=formats)
    return text + f"\n... and {len(shown) - _MOST_LINES} more in summary.csv" * (len(shown) > _MOST_LINES)


def _contents(fitted: Fitted) -> dict[str, Callable[[xr.DataTree], Any]]:
    contents: dict[str, Callable[[xr.DataTree], Any]] = {"summary.csv": _summary}
    if fitted.count > 1:
        contents["draws.csv"] = _draws
    several = 1 < len(by_subject(fitted.table).labels) <= MAX_PANELS
    if lattice := fitted.sources.get("prior_weights"):
        contents |= {"prior.csv": prior_table, "prior.png": plot_prior}
        if several and lattice.population:
            contents["prior_subjects.png"] = partial(plot_prior, subjects=True)
    contents |= {"responses.png": plot_responses, "predictive.png": plot_posterior_predictive}
    if several:
        contents["responses_subjects.png"] = partial(plot_responses, subjects=True)
    if fitted.task.outcome == "choice":
        contents |= {
            "contraction.csv": comparison_plots.contraction_table,
            "contraction.png": comparison_plots.plot_contraction,
            "accuracy.png": comparison_plots.plot_accuracy,
            "psychometric.png": comparison_plots.plot_psychometric,
        }
    return contents


def _summary(result: xr.DataTree) -> pd.DataFrame:
    return summary(result).reset_index(drop=True)


def _draws(result: xr.DataTree) -> pd.DataFrame:
    one = tidy_draws(result, draws=1)
    each = len(one) // one["chain"].nunique()
    return tidy_draws(result, draws=max(min(_SPREADSHEET_ROWS // each, _MOST_DRAWS), 1))
