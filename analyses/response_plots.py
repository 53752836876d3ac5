"""Observed responses beside those that a result simulates for the same trials."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesobs.analyses import figures
from bayesobs.analyses.binning import bin_centres, stimulus_bins, tame_moments
from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.plot_layout import Split, by_condition, by_subject, chosen_subjects
from bayesobs.analyses.predictions import with_data
from bayesobs.models.columns import listing
from bayesobs.models.fitted import Fitted
from bayesobs.ops.jit import Floats, Ints

_MOST_IN_FULL = 6


def plot_responses(
    result: xr.DataTree,
    subjects: Any = None,
    *,
    by: Any = None,
    measure: str | None = None,
    probability: float = PROBABILITY,
) -> Figure:
    """The responses' bias and SD against the stimulus, or choices against the stimuli's difference.

    Points are data. A band holds the same statistic of simulated data, so about `probability` of the points
    should lie within it. Wild responses are left out of both alike.

    Subjects are averaged, unless `subjects` (True for all, a label, or a list) gives each a panel. `by` names
    the columns to colour by. `measure` is "bias" or "sd"; by default both, or the bias for over 6 subjects.
    """
    fitted = Fitted(result)
    figures.require_few_panels(
        len(chosen_subjects(by_subject(with_data(fitted).table), subjects))
    )  # Before simulating.
    trials = Replicated.of(fitted)
    everyone, levels = by_subject(trials.table), by_condition(trials.fitted, trials.table, by)
    chosen = chosen_subjects(everyone, subjects)
    if measure not in (None, *trials.measures):
        raise ValueError(f"measure must be one of {listing(trials.measures)}, not {measure!r}.")
    measures = [measure] if measure else list(trials.measures)[: 1 if len(chosen) > _MOST_IN_FULL else 2]
    paired, shown = len(measures) > 1, chosen or [None]
    size = (4.6, 3.4 if len(shown) == 1 else 2.3) if paired else (6.4, 4.0) if len(shown) == 1 else None
    figure, axes = figures.panels(
        len(shown) * len(measures), 2 if paired else None, size, sharex=True, sharey="col" if paired else True
    )
    for subject, row in zip(shown, np.reshape(np.array(axes), (len(shown), -1)), strict=True):
        own = np.ones(len(trials.table), dtype=bool) if subject is None else everyone.codes == subject
        _draw_curves(dict(zip(measures, row, strict=True)), trials, own, everyone, levels, probability)
        row[0].set_title("" if subject is None else everyone.title(subject), fontsize="medium")
    if not paired:
        figure.supylabel(trials.measures[measures[0]], fontsize="medium")
    for ax, name in zip(axes, measures * len(shown) * paired, strict=False):
        ax.set_ylabel(trials.measures[name])
    figure.supxlabel(trials.axis, fontsize="medium")
    key(figure, axes[-1], probability)
    return figure


def plot_posterior_predictive(result: xr.DataTree, *, probability: float = PROBABILITY) -> Figure:
    """Whether the fit makes data like these: responses and errors, or choices and subjects' accuracy."""
    return _plot_predictive(Fitted(result, "posterior"), probability)


def plot_prior_predictive(result: xr.DataTree, *, probability: float = PROBABILITY) -> Figure:
    """The same for the hyperpriors, from a fit or from `sample_prior`. The bands should span the data."""
    return _plot_predictive(Fitted(result, "prior"), probability)


@dataclass(frozen=True, eq=False)
class Replicated:
    """The answered trials. The first row of `outcomes` is the data, and the others are simulated."""

    fitted: Fitted
    table: pd.DataFrame
    outcomes: Floats

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
        table = with_data(fitted).table.dropna(subset=fitted.task.outcome)
        wanted = int(np.clip(4_000_000 // len(table), 40, 200))
        few, rng = fitted.thinned(wanted), np.random.default_rng(0)
        # A point estimate has one observer, who must then make every replicate.
        if few.count < wanted // 2:
            few.draws = few.draws.isel(draw=np.tile(np.arange(few.draws.sizes["draw"]), wanted // few.count))
        simulated = few.simulate(seed=rng).values.reshape(-1, len(table))
        return cls(fitted, table, np.vstack([table[fitted.task.outcome].to_numpy(float), simulated]))

    @property
    def choices(self) -> bool:
        return self.fitted.task.outcome == "choice"

    @property
    def wide(self) -> bool:
        """Whether errors are shown as shares of the stimulus, lest the largest stimuli hide the others."""
        return not self.choices and figures.is_wide(*self.fitted.stimulus_range)

    @property
    def measures(self) -> dict[str, str]:
        """Their names and axis labels."""
        if self.choices:
            return {"choice": "share choosing the second"}
        return {name: words + " / stimulus" * self.wide for name, words in [("bias", "bias"), ("sd", "SD")]}

    @property
    def axis(self) -> str:
        if not self.choices:
            return "stimulus"
        return "log(second / first)" if getattr(self.fitted.task, "log_scale", True) else "second − first"

    @property
    def x(self) -> Floats:
        if not self.choices:
            return self.table["stimulus"].to_numpy(float)
        first, second = (self.table[name].to_numpy(float) for name in ("first", "second"))
        return np.log(second / first) if getattr(self.fitted.task, "log_scale", True) else second - first


def _draw_curves(
    axes: dict[str, Axes], trials: Replicated, own: Any, subjects: Split, levels: Split, probability: float
) -> None:
    x = trials.x
    for level in np.unique(levels.codes[own]):
        rows = np.flatnonzero(own & (levels.codes == level))
        fewest = 8 * len(np.unique(subjects.codes[rows])) ** 0.5
        # Differences crowd about zero, so they are binned by rank.
        place = pd.Series(x[rows]).rank().to_numpy() if trials.choices else np.log(x[rows]) if trials.wide else x[rows]
        bins = stimulus_bins(place, fewest=int(max(fewest, len(rows) / 60)))
        values = trials.outcomes[:, rows] - (0.0 if trials.choices else x[rows])
        values = values / x[rows] if trials.wide else values
        curves = _binned(values, bins, subjects.codes[rows], trials.choices)
        colour = figures.colour(level, len(levels.labels))
        for name, ax in axes.items():
            compare(ax, bin_centres(x[rows], bins), curves[name], colour, probability, levels.legend(level))
    for name, ax in axes.items():
        ax.axhline(0.5 if trials.choices else 0.0, color=figures.MUTED, linewidth=0.6, zorder=0, alpha=name != "sd")
        figures.stimulus_axis(ax, *((-1, 1) if trials.choices else trials.fitted.stimulus_range))


def _binned(values: Floats, bins: Ints, subject: Ints, choices: bool) -> dict[str, Floats]:
    """Each measure, of shape (data and replicates, bins). Variance is taken within subjects, then pooled."""
    count = np.bincount(bins)
    if choices:
        return {"choice": np.column_stack([values[:, bins == code].mean(axis=1) for code in range(len(count))])}
    sums, squares = np.zeros((2, len(values), len(count)))
    freedom = np.zeros(len(count))
    for (code, _), rows in pd.Series(bins).groupby([bins, subject]).indices.items():
        mean, variance = tame_moments(values[:, rows])
        sums[:, code] += len(rows) * mean
        squares[:, code] += (len(rows) - 1) * variance
        freedom[code] += len(rows) - 1
    return {"bias": sums / count, "sd": np.sqrt(squares / np.where(freedom > 0, freedom, np.nan))}


def compare(ax: Axes, x: Floats, curves: Floats, colour: Any, probability: float, label: str | None = None) -> None:
    """The first of `curves` as points, over the band of the others."""
    if len(x) == 1:
        ax.vlines(x, *interval(curves[1:], probability)[::2], color=colour, alpha=0.3, linewidth=6)
    figures.band(ax, x, curves[1:], colour, probability=probability)
    ax.plot(x, curves[0], "o", color=colour, markersize=4, label=label)


def key(figure: Figure, ax: Axes, probability: float) -> None:
    ax.plot([], [], "o", color="black", markersize=4, label="data")
    ax.fill_between([], [], color="black", alpha=0.22, linewidth=0, label=f"model, {probability:.0%} of simulations")
    figures.legend(figure)


def _plot_predictive(fitted: Fitted, probability: float) -> Figure:
    trials = Replicated.of(fitted)
    figure, (left, right) = figures.panels(2)
    if trials.choices:
        subjects, everything = by_subject(trials.table), np.ones(len(trials.table), dtype=bool)
        _draw_curves({"choice": left}, trials, everything, subjects, Split.of(trials.table, []), probability)
        left.set(xlabel=trials.axis, ylabel=trials.measures["choice"])
        _draw_accuracy(right, trials, subjects, probability)
    else:
        _draw_histogram(left, trials.outcomes, probability)
        left.set(xlabel="response", ylabel="share of trials")
        _draw_histogram(right, trials.outcomes / trials.x - 1.0, probability)
        right.set(xlabel="(response − stimulus) / stimulus")
        right.set_yscale("symlog", linthresh=1 / len(trials.table), linscale=0.3)  # To show the tails.
        right.set_ylim(0, 1)
    key(figure, right, probability)
    return figure


def _draw_histogram(ax: Axes, values: Floats, probability: float) -> None:
    low, high = np.quantile(values[0], [0.005, 0.995])
    margin = 0.2 * (high - low) or 0.5
    edges = np.linspace(low - margin, high + margin, int(np.clip(values.shape[1] ** 0.5, 8, 36)))
    shares = np.array([np.histogram(row, edges)[0] for row in values]) / values.shape[1]
    compare(ax, (edges[1:] + edges[:-1]) / 2, shares, figures.colour(0), probability)


def _draw_accuracy(ax: Axes, trials: Replicated, subjects: Split, probability: float) -> None:
    unequal = trials.x != 0
    correct = pd.DataFrame((trials.outcomes == (trials.x > 0))[:, unequal].T)
    accuracy = correct.groupby(subjects.codes[unequal]).mean().sort_values(0)
    lower, _, upper = interval(accuracy.to_numpy().T[1:], probability)
    place, colour = np.arange(len(accuracy)), figures.colour(0)
    ax.vlines(place, lower, upper, color=colour, alpha=0.3, linewidth=min(6, 200 / len(place)))
    ax.plot(place, accuracy[0], "o", color=colour, markersize=4 if len(place) < 30 else 2.5)
    ax.set(xlabel="subjects, in order of accuracy" * (len(place) > 1), ylabel="share correct")
    ax.xaxis.set_major_locator(ticker.NullLocator())
    if len(place) <= 16:
        ax.set_xticks(place, [subjects.legend(code) or "" for code in accuracy.index], rotation=45 * (len(place) > 6))
