"""Figures of recovery studies."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesobs.analyses import figures, ranks
from bayesobs.models.declare import check_names

_MOST_BY_DEFAULT = 25


def _chosen(table: pd.DataFrame, parameters: str | Sequence[str] | None) -> list[str]:
    """Labels of scalars, from such labels or from variables' names. By default, all but the weights."""
    names = table.drop_duplicates("parameter").set_index("parameter")["variable"]
    if parameters is None:
        names = names[~names.str.startswith("prior_weights")]
        few = names.map(names.value_counts()).sort_values(kind="stable").index[:_MOST_BY_DEFAULT]
        return list(names.index[names.index.isin(few)])
    parameters = [parameters] if isinstance(parameters, str) else list(parameters)
    check_names(parameters, [*names.unique(), *names.index])
    return list(names.index[names.isin(parameters) | names.index.isin(parameters)])


def plot_estimates(table: pd.DataFrame, parameters: str | Sequence[str] | None) -> Figure:
    chosen = _chosen(table, parameters)
    figure, axes = figures.panels(len(chosen), size=(2.8, 2.4))
    for ax, label in zip(axes, chosen, strict=True):
        rows = table[table["parameter"] == label]
        one_truth = rows["truth"].nunique() == 1
        x = rows["median"].rank(method="first") if one_truth else rows["truth"]
        covered = rows["truth"].between(rows["low"], rows["high"])
        for which, colour, words in (covered, 0, "covers the truth"), (~covered, 1, "misses it"):
            ax.vlines(x[which], rows["low"][which], rows["high"][which], figures.colour(colour), alpha=0.3)
            ax.plot(x[which], rows["median"][which], ".", color=figures.colour(colour), label=words)
        ax.plot(x.sort_values(), rows["truth"].sort_values(), color="black", linewidth=0.8, label="truth")
        values = rows[["truth", "low", "high"]].to_numpy()
        if values.min() > 0 and values.max() > 50 * values.min():
            ax.set(yscale="log", xscale="linear" if one_truth else "log")
        ax.set(title=figures.plain(label), xlabel="data sets, sorted" if one_truth else "truth")
        ax.title.set_fontsize("medium")
    figure.supylabel("posterior median and interval", fontsize="medium")
    figures.legend(figure)
    return figure


def plot_ranks(table: pd.DataFrame, draws: int, parameters: str | Sequence[str] | None, level: float) -> Figure:
    chosen = _chosen(table, parameters)
    figure, axes = figures.panels(len(chosen), size=(2.8, 2.0), sharex=True, sharey=True)
    share, size = np.arange(1, draws + 1) / (draws + 1), table["dataset"].nunique()
    low, high = ranks.band(size, draws, level / table["parameter"].nunique())
    for ax, label in zip(axes, chosen, strict=True):
        below = ranks.counts_below(table.loc[table["parameter"] == label, "rank"].to_numpy(), draws)
        ax.fill_between(share, low / size - share, high / size - share, color="0.88", label="uniform ranks")
        ax.plot(share, below / size - share, color=figures.colour(0), label="the truth's ranks")
        ax.set_title(figures.plain(label), fontsize="medium")
    figure.supxlabel("rank, as a share of the draws", fontsize="medium")
    figure.supylabel("excess share of ranks below", fontsize="medium")
    figures.legend(figure)
    return figure


def plot_confusion(shares: pd.DataFrame) -> Figure:
    figure, (ax,) = figures.panels(1, size=(2.2 + 0.8 * shares.shape[1], 1.6 + 0.7 * len(shares)))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares.to_numpy()):
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", color="w" if share > 0.6 else "k")
    ax.set_xticks(range(shares.shape[1]), map(figures.plain, shares.columns), rotation=30, ha="right")
    ax.set_yticks(range(len(shares)), map(figures.plain, shares.index))
    ax.set(xlabel="preferred by LOO", ylabel="generated the data")
    return figure
