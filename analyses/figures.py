"""What every plot shares: panels, bands, labels that stay text, and saving."""

import math
import os
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.models.files import replace_atomically

MAX_PANELS = 100
MUTED = "0.55"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
_LONGEST_LABEL = 48


class _ShownOnce(Figure):
    """A notebook would show a returned figure twice: as the cell's value, and as an open figure."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def plain(label: object) -> str:
    """A user's label, which Matplotlib will neither read as maths nor hide from a legend."""
    text = " ".join(str(label).split())
    if len(text) > _LONGEST_LABEL:
        text = f"{text[: _LONGEST_LABEL // 2]}…{text[1 - _LONGEST_LABEL // 2 :]}"
    return "\N{ZERO WIDTH SPACE}" * text.startswith("_") + text.replace("$", r"\$")


def colour(index: int, count: int = 0) -> Any:
    """The colour of one of `count` series."""
    if count > len(_COLOURS):
        return plt.get_cmap("turbo")(0.05 + 0.9 * index / (count - 1))
    return _COLOURS[index % len(_COLOURS)]


def require_few_panels(count: int) -> None:
    if count > MAX_PANELS:
        raise ValueError(f"That would take {count} panels; the limit is {MAX_PANELS}. Choose fewer to plot.")


def panels(
    count: int, columns: int | None = None, size: tuple[float, float] | None = None, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels, row by row, each of `size` inches. `shared` is `sharex` and `sharey`."""
    require_few_panels(count)
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    width, height = size or ((4.6, 3.4) if count <= 4 else (3.2, 2.5) if count <= 16 else (2.2, 1.8))
    figure = plt.figure(figsize=(width * columns, height * rows), layout="constrained", FigureClass=_ShownOnce)
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for position, ax in enumerate(axes):
        ax.spines[["top", "right"]].set_visible(False)
        if position >= count:
            ax.remove()
            axes[position - columns].tick_params(labelbottom=True)
    return figure, axes[:count]


def band(
    ax: Axes, x: Any, draws: Any, color: Any = None, label: object = None, probability: float = PROBABILITY
) -> None:
    """The median of `draws`, of shape (draws, len(x)), inside its central interval."""
    low, middle, high = interval(draws, probability)
    color = colour(0) if color is None else color
    ax.fill_between(x, low, high, color=color, alpha=0.22, linewidth=0)
    ax.plot(x, middle, color=color, label=None if label is None else plain(label))


def is_wide(low: float, high: float) -> bool:
    """Whether stimuli over this range are best seen on a logarithmic axis."""
    return low > 0 and high > 8 * low


def stimulus_axis(ax: Axes, low: float, high: float, log: bool = False) -> None:
    """Make the x axis logarithmic, with plain numbers, on request or if the range is wide."""
    if log or is_wide(low, high):
        ax.set_xscale("log")
        subs = (1, 1.5, 2, 3, 5, 7) if high < 4 * low else (1, 3) if high < 300 * low else (1,)
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=subs))
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        ax.locator_params(axis="x", nbins=6)


def legend(figure: Figure, title: object = None) -> None:
    """One legend above all panels, with each label once."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    if entries:
        widths = sorted((0.55 + 0.065 * len(label) for label in entries), reverse=True)  # In inches.
        fitting = int((np.cumsum(widths) <= figure.get_figwidth()).sum())
        figure.legend(
            entries.values(),
            entries,
            loc="outside upper center",
            ncols=max(1, fitting),
            title=None if title is None else plain(title),
            fontsize="small",
            frameon=False,
        )


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure, whole or not at all, and close it."""
    try:
        with replace_atomically(path) as temporary:
            figure.savefig(temporary, dpi=130)
    finally:
        plt.close(figure)
