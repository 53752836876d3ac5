"""Choices beside a model's: accuracy over the plane of stimuli, the contraction bias, psychometric curves."""

import copy
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayesobs.analyses import figures
from bayesobs.analyses.binning import bin_centres
from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.plot_layout import Split, by_subject, chosen_subjects
from bayesobs.analyses.predictions import with_data
from bayesobs.analyses.response_plots import Replicated, compare, key
from bayesobs.models.columns import group_codes
from bayesobs.models.fitted import Fitted
from bayesobs.ops.jit import Floats, Ints

KINDS = ("Bias+", "Bias-")
_MOST_LEVELS, _QUANTILES, _MOST_CELLS = 6, 4, 25


def contraction_table(result: xr.DataTree, *, subjects: bool = False, probability: float = PROBABILITY) -> pd.DataFrame:
    """Observed and predicted accuracy on Bias+ and Bias- trials, over all trials or for each of the `subjects`.

    On a Bias+ trial, pulling the first stimulus toward the mean widens the difference; on a Bias- trial, it
    narrows it. The mean is that of both stimuli in the subject's block, on the model's scale. Ties are left
    out. `predicted` is the median of simulated data sets, and `lower` and `upper` bound `probability` of them.
    """
    trials = _replicated(result)
    owners = by_subject(trials.table) if subjects else Split.of(trials.table, [])
    first, second = _scaled(trials)
    centre = pd.Series(first + second).groupby(group_codes(trials.table, ["subject", "block"])).transform("mean")
    widening = (centre.to_numpy() / 2 - first) * (first - second)
    counted = widening != 0
    if not counted.any():
        raise ValueError("No trial is Bias+ or Bias-: the stimuli tie, or the first is always at the mean.")
    groups = pd.DataFrame(_correct(trials)[:, counted].T).groupby([owners.codes[counted], widening[counted] < 0])
    accuracy = groups.mean()
    lower, predicted, upper = interval(accuracy.to_numpy().T[1:], probability)
    table = pd.DataFrame({"subject": [owners.labels[code] for code, _ in accuracy.index]}).assign(
        kind=[KINDS[int(narrows)] for _, narrows in accuracy.index],
        trials=groups.size().to_numpy(),
        observed=accuracy[0].to_numpy(),
        predicted=predicted,
        lower=lower,
        upper=upper,
    )
    return table.drop(columns=["subject"] * (owners.factor is None))


def plot_contraction(result: xr.DataTree, *, probability: float = PROBABILITY) -> Figure:
    """Each subject's accuracy on Bias+ against Bias- trials. Above the diagonal is a contraction bias."""
    table = contraction_table(result, subjects=True, probability=probability)
    table = table.assign(subject=table.get("subject", 0)).set_index("subject")
    plus, minus = table[table["kind"] == KINDS[0]].align(table[table["kind"] == KINDS[1]], "inner", axis=0)
    if plus.empty:
        raise ValueError("No subject has both Bias+ and Bias- trials.")
    figure, (ax,) = figures.panels(1, size=(4.8, 5.0))
    colour, faint = figures.colour(0), 0.5 if len(plus) < 10 else 0.15
    ax.vlines(minus["predicted"], plus["lower"], plus["upper"], color=colour, alpha=faint)
    ax.hlines(plus["predicted"], minus["lower"], minus["upper"], color=colour, alpha=faint)
    links = ([kind["observed"], kind["predicted"]] for kind in (minus, plus))
    ax.plot(*links, color=figures.MUTED, linewidth=0.5)
    label = f"model, {probability:.0%} of simulations"
    ax.plot(minus["predicted"], plus["predicted"], "o", color=colour, markersize=4, label=label)
    ax.plot(minus["observed"], plus["observed"], "o", color="black", markersize=4, label="data")
    ends = (min(table["observed"].min(), table["lower"].min()) - 0.02, 1.02)
    ax.axline((1, 1), slope=1, color=figures.MUTED, linewidth=0.8, linestyle="--", zorder=0)
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    ax.set(xlabel="share correct on Bias− trials", ylabel="share correct on Bias+ trials")
    figures.legend(figure)
    return figure


def plot_accuracy(result: xr.DataTree, subjects: Any = None) -> Figure:
    """The share of correct choices over the plane of the two stimuli: the data's, beside the model's.

    A point's area follows its number of trials. Subjects are pooled, unless `subjects` (True for all, a label,
    or a list) gives each a row.
    """
    trials = _replicated(result)
    (first, second), correct, everyone = _scaled(trials), _correct(trials), by_subject(trials.table)
    if (first == second).all():
        raise ValueError("Every trial is a tie, so no choice is correct or wrong.")
    shown = chosen_subjects(everyone, subjects) or [None]
    figure, axes = figures.panels(2 * len(shown), 2, (4.6, 4.2), sharex=True, sharey=True)
    columns = {"data": correct[0], "model": correct[1:].mean(axis=0), "trials": 1}
    points = trials.table[["first", "second"]].assign(**columns)
    for subject, pair in zip(shown, np.reshape(np.array(axes), (-1, 2)), strict=True):
        own = (first != second) & (subject is None or everyone.codes == subject)
        how = {"first": "median", "second": "median", "data": "mean", "model": "mean", "trials": "sum"}
        cells = points[own].groupby(_plane_cells(first[own], second[own])).agg(how)
        area = 8 + 60 * cells["trials"] / cells["trials"].max()
        for ax, name in zip(pair, ("data", "model"), strict=True):
            dots = ax.scatter(cells["first"], cells["second"], area, cells[name], vmin=0, vmax=1, cmap="RdYlBu")
            dots.set(edgecolor=figures.MUTED, linewidth=0.3)
            ax.set_title(name if subject is None else f"{everyone.title(subject)}, {name}", fontsize="medium")
    ends = points[["first", "second"]].quantile([0.005, 0.995]).to_numpy()
    for ax in axes:
        figures.stimulus_axis(ax, *trials.fitted.stimulus_range, log=_log_scale(trials))
        ax.set_yscale(ax.get_xscale())
        ax.yaxis.set_major_locator(copy.copy(ax.xaxis.get_major_locator()))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.plot(*[[ends.min(), ends.max()]] * 2, color=figures.MUTED, linewidth=0.6, zorder=0)
    figure.colorbar(dots, ax=axes[:2], label="share correct")
    figure.supxlabel("first stimulus", fontsize="medium")
    figure.supylabel("second stimulus", fontsize="medium")
    return figure


def _plane_cells(first: Floats, second: Floats) -> list[Ints]:
    """Bins along the diagonal, and across it on either side, with some tens of trials in each."""
    along = int(np.clip(np.sqrt(len(first) / 20), 2, _MOST_CELLS))
    distance = np.abs(second - first)
    across = _by_rank(distance, int(np.clip(len(first) / along / 60, 1, 4)))
    return [_by_rank(first, along), (second > first).astype(np.int64), across]


def _by_rank(values: Floats, most: int) -> Ints:
    """Each distinct value alone if there are few, and otherwise bins of about equal counts."""
    distinct, codes = np.unique(values.round(9), return_inverse=True)
    if len(distinct) <= most:
        return codes
    bins = ((pd.Series(codes).rank().to_numpy() - 0.5) * most / len(values)).astype(np.int64)
    return np.unique(bins, return_inverse=True)[1]


def plot_psychometric(result: xr.DataTree, subjects: Any = None, *, probability: float = PROBABILITY) -> Figure:
    """Choices against the stimuli's difference, for each level of the first. Contraction shifts the curves.

    Points are data, and a band holds `probability` of simulated data sets. Subjects are pooled, unless
    `subjects` (True for all, a label, or a list) gives each a panel.
    """
    trials = _replicated(result)
    first, x, everyone = trials.table["first"].to_numpy(float), trials.x, by_subject(trials.table)
    level = _by_rank(first, _MOST_LEVELS if len(np.unique(first)) <= _MOST_LEVELS else _QUANTILES)
    spans = pd.Series(first).groupby(level).agg(["min", "max"]).to_numpy()
    labels = [" to ".join(f"{end:.4g}" for end in np.unique(span)) for span in spans]
    shown = chosen_subjects(everyone, subjects) or [None]
    size = (6.4, 4.2) if len(shown) == 1 else None
    figure, axes = figures.panels(len(shown), size=size, sharex=True, sharey=True)
    for subject, ax in zip(shown, axes, strict=True):
        for code, label in enumerate(labels):
            rows = np.flatnonzero((level == code) & (subject is None or everyone.codes == subject))
            if len(rows):
                bins = _by_rank(x[rows], int(np.clip(len(rows) / 15, 2, 12)))
                shares = pd.DataFrame(trials.outcomes[:, rows].T).groupby(bins).mean().to_numpy().T
                colour = figures.colour(code)
                compare(ax, bin_centres(x[rows], bins), shares, colour, probability, f"first: {label}")
        ax.axhline(0.5, color=figures.MUTED, linewidth=0.6, zorder=0)
        ax.axvline(0.0, color=figures.MUTED, linewidth=0.6, zorder=0)
        ax.set_title("" if subject is None else everyone.title(subject), fontsize="medium")
    figure.supxlabel(trials.axis, fontsize="medium")
    figure.supylabel(trials.measures["choice"], fontsize="medium")
    key(figure, axes[-1], probability)
    return figure


def _replicated(result: xr.DataTree) -> Replicated:
    fitted = with_data(Fitted(result))
    if fitted.task.outcome != "choice":
        raise ValueError("This is for results of a ComparisonModel, and this result is of estimates.")
    return Replicated.of(fitted)


def _log_scale(trials: Replicated) -> bool:
    return getattr(trials.fitted.task, "log_scale", True)


def _scaled(trials: Replicated) -> Floats:
    pairs = trials.table[["first", "second"]].to_numpy(float).T
    return np.log(pairs) if _log_scale(trials) else pairs


def _correct(trials: Replicated) -> Any:
    return trials.outcomes == (trials.x > 0)
