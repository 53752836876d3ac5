"""Figures of what a design recovers: draws against the reference, which is always black and dashed."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesobs.analyses import figures
from bayesobs.analyses.design_ranking import design_errors, primacy
from bayesobs.analyses.design_report import beside_reference, design_report, identified
from bayesobs.analyses.intervals import PROBABILITY
from bayesobs.analyses.narrowing import LEAST_NARROWING
from bayesobs.models.fitted import Fitted
from bayesobs.models.parameters import PARAMETERS
from bayesobs.models.power_law import NAMES as POWER_LAW
from bayesobs.models.task_space import MOMENTS

_TRUTH: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1.1}
_SHOWN = (*MOMENTS, *POWER_LAW, "mapping_scale", "noise_sd", "likelihood_sd", "first_sd", "second_sd", "loss_sd")
_SYMBOLS = {name: kind.symbol for name, kind in PARAMETERS.items()} | dict(
    zip(POWER_LAW, ("k", "s_prior"), strict=True)
)
_VERDICT_COLOURS = {
    "measured": figures.colour(2),
    "weak": figures.colour(5),
    "confounded": figures.colour(4),
    "missed": figures.colour(1),
    "unmeasured": figures.MUTED,
}


def plot_design(result: xr.DataTree, title: str | None = None, probability: float = PROBABILITY) -> Figure:
    """The prior with its band over the truth, its moments, the main parameters, and σ against ρ1."""
    fitted = identified(result)
    colours = _Colours()
    drawers: list[Callable[[Axes], None]] = []
    if "prior_density" in result["reference"] and "draw" in result["task_prior"]["density"].dims:
        logs = [False, True] if "prior_power" in fitted.draws else [False]
        drawers += [partial(_prior, fitted, colours, probability, log) for log in logs]
    drawers += [partial(_marginal, fitted, colours, name) for name in _SHOWN if name in fitted.draws]
    if {"noise_sd", "report_weber"} <= set(fitted.draws):
        drawers.append(partial(_joint, fitted, colours, "noise_sd", "report_weber"))
    if not drawers:
        raise ValueError("This design frees neither a prior nor a sensory noise, so there is nothing to plot.")
    figure, axes = figures.panels(len(drawers), None if len(drawers) < 10 else 4, (3.1, 2.4))
    for draw, ax in zip(drawers, axes, strict=True):
        draw(ax)
    axes[0].plot([], [], label="reference", **_TRUTH)
    figures.legend(figure, title)
    return figure


class _Colours(dict[str, Any]):
    """A colour for each level, the same in every panel. A value that all levels share is grey."""

    def __missing__(self, level: str) -> Any:
        return self.setdefault(level, figures.colour(len(self)))

    def style(self, name: str) -> dict[str, Any]:
        level = name.partition("[")[2][:-1]
        return {"color": self[level], "label": figures.plain(level)} if level else {"color": "0.35"}


def _axis_label(name: str) -> str:
    return f"{name} ({_SYMBOLS[name]})" if _SYMBOLS.get(name) else name


def _prior(fitted: Fitted, colours: _Colours, probability: float, log: bool, ax: Axes) -> None:
    density, true = xr.broadcast(
        fitted.result["task_prior"].dataset["density"], fitted.result["reference"].dataset["prior_density"]
    )
    density, true = (a.transpose("chain", "draw", ..., "stimulus") for a in (density, true))
    stimuli, dims = density["stimulus"].values, density.dims[2:-1]
    for index in np.ndindex(density.shape[2:-1]):
        level = ", ".join(str(density[dim].values[i]) for dim, i in zip(dims, index, strict=True))
        style = colours.style(f"[{level}]")
        draws = density.values[:, :, *index].reshape(-1, len(stimuli))
        figures.band(ax, stimuli, draws, style["color"], level or None, probability)
        ax.plot(stimuli, true.values[0, 0, *index], **_TRUTH)
    low, high = fitted.stimulus_range
    figures.stimulus_axis(ax, low, high, log)
    ax.set(xlabel="stimulus", ylabel="prior density", xlim=(stimuli[0], min(stimuli[-1], high * 1.3)))
    peak = float(true.max())
    if log:
        inside = true.sel(stimulus=slice(low, high))
        ax.set(yscale="log", ylim=(max(float(inside.min()), 1e-12 * peak) / 30, peak * 10))
    else:
        ax.set_ylim(0, min(ax.get_ylim()[1], 3 * peak))


def _marginal(fitted: Fitted, colours: _Colours, name: str, ax: Axes) -> None:
    drawn, true = beside_reference(fitted, [name])
    ends = np.quantile(drawn.pooled, [0.005, 0.98], axis=0)
    low, high = np.nanmin([*ends[0], *true]), np.nanmax([*ends[1], *true])
    wide = low > 0 and figures.is_wide(low, high)
    edges = (np.geomspace if wide else np.linspace)(low, high, 41)
    for label, draws, value in zip(drawn.labels.index, drawn.pooled.T, true, strict=True):
        ax.stairs(np.histogram(draws, edges)[0], edges, fill=True, alpha=0.5, **colours.style(label))
        ax.axvline(value, **_TRUTH)
    figures.stimulus_axis(ax, low, high)
    if wide and high > 50 * low:
        ax.xaxis.set_major_locator(ticker.LogLocator())
    ax.set(xlabel=_axis_label(name), yticks=[])
    ax.spines["left"].set_visible(False)


def _joint(fitted: Fitted, colours: _Colours, across: str, up: str, ax: Axes) -> None:
    (x, true_x), (y, true_y) = (beside_reference(fitted.thinned(1000), [name]) for name in (across, up))
    for i in range(max(len(true_x), len(true_y))):
        a, b = i % len(true_x), i % len(true_y)
        style = colours.style(x.labels.index[a])
        ax.scatter(x.pooled[:, a], y.pooled[:, b], s=4, alpha=0.3, linewidth=0, color=style["color"])
        ax.plot(true_x[a], true_y[b], "+", color="black", markersize=12, markeredgewidth=1.8)
    ax.set(xlabel=_axis_label(across), ylabel=_axis_label(up))


def plot_design_errors(results: Mapping[str, xr.DataTree], **target: str | None) -> Figure:
    """Each design's error under its primacy. `prior` and `parameter` are as in `compare_designs`."""
    found = design_errors(results, **target)
    errors = [each.errors for each in found.values()]
    figure, (ax,) = figures.panels(1, size=(max(4.5, 1.0 + 0.9 * len(errors)), 3.6))
    tail = 50 * (1 - PROBABILITY)
    ax.boxplot(
        errors,
        whis=(tail, 100 - tail),
        showfliers=False,
        tick_labels=[figures.plain(name) for name in found],
        patch_artist=True,
        boxprops={"facecolor": figures.colour(5)},
        medianprops={"color": "black"},
    )
    for place, share in enumerate(primacy(errors), 1):
        ax.text(place, 1.02, f"P* {share:.2f}", ha="center", transform=ax.get_xaxis_transform())
    if max(map(len, map(str, found))) > 10:
        ax.tick_params(axis="x", labelrotation=60)
    names = {each.names for each in found.values()}
    what = ", ".join(names.pop()) if len(names) == 1 else "each design's prior"
    ax.set(yscale="log", ylabel="absolute error" if target.get("parameter") else "reconstruction error (nat)")
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set(major_formatter=ticker.StrMethodFormatter("{x:g}"), minor_formatter=ticker.NullFormatter())
    ax.set_title(figures.plain(what), pad=22, fontsize="medium")
    return figure


def plot_design_checks(result: xr.DataTree, title: str | None = None) -> Figure:
    """How far each parameter narrowed, and the draws' mean and SD of the outcome over the reference's."""
    report = design_report(result)
    table, predictions = report.parameters, report.predictions
    figure, (bars, *axes) = figures.panels(3, size=(4.2, max(3.4, 0.9 + 0.17 * len(table))))
    for verdict, colour in _VERDICT_COLOURS.items():
        if len(places := np.flatnonzero(table["verdict"] == verdict)):
            # A sliver, so that even a parameter that did not narrow shows its colour.
            bars.barh(places, table["narrowing"].iloc[places].fillna(0).clip(0.01), color=colour, label=verdict)
    bars.set_yticks(range(len(table)), map(figures.plain, table.index), fontsize="small")
    bars.axvline(LEAST_NARROWING, color=figures.MUTED, linewidth=0.8)
    bars.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel="narrowing from the hyperprior")

    across = "stimulus" if "stimulus" in predictions else "reference_mean"
    conditions = predictions.sort_values(across).groupby("condition")
    for moment, ax in zip(("mean", "sd"), axes, strict=True):
        for index, (name, rows) in enumerate(conditions):
            x, colour = rows[across], figures.colour(index, len(conditions))
            shift = rows["stimulus"] if (moment, across) == ("mean", "stimulus") else 0.0
            ax.vlines(x, rows[f"{moment}_lower"] - shift, rows[f"{moment}_upper"] - shift, color=colour)
            ax.plot(x, rows[moment] - shift, "o", color=colour, markersize=4, label=figures.plain(name))
            ax.plot(x, rows[f"reference_{moment}"] - shift, label="reference", **_TRUTH)
        if across == "stimulus":
            figures.stimulus_axis(ax, predictions[across].min(), predictions[across].max())
        mean = "mean response − stimulus" if across == "stimulus" else "mean outcome"
        ax.set(xlabel=across.replace("_", "'s "), ylabel=mean if moment == "mean" else "SD")
    figures.legend(figure, title)
    return figure
