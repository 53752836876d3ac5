"""The recovered prior, over the stimuli that it was learnt from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from bayesobs.analyses import figures
from bayesobs.analyses.binning import bin_centres, stimulus_bins
from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.plot_layout import Split, by_subject, chosen_subjects
from bayesobs.models.components import Mapping
from bayesobs.models.fitted import Fitted
from bayesobs.models.stimuli import stimulus_range
from bayesobs.models.task_space import prior_density
from bayesobs.ops.jit import Floats

_POINTS = 161
_MOST_LINES = 60
_WITHIN_REACH = "prior"


def plot_prior(
    result: xr.DataTree, subjects: Any = None, *, log: bool = False, probability: float = PROBABILITY
) -> Figure:
    """The prior and its band over the stimulus distribution, dotted where the stimuli do not reach.

    By default there is a panel for each prior, with the group's band and a thin line for each subject.
    `subjects` (True for all, a label, or a list) gives each a panel instead. `log` makes both axes
    logarithmic. For the two-tone observer, it is the first interval's prior.
    """
    priors = _Priors.of(Fitted(result), log)
    chosen = chosen_subjects(priors.subjects, subjects)
    if priors.personal and not priors.source.population and not chosen:
        chosen = chosen_subjects(priors.subjects, True)
    levels = range(len(priors.levels.labels))
    size = (6.4, 4.0) if len(chosen or levels) == 1 else None
    figure, axes = figures.panels(len(chosen or levels), size=size, sharex=True)
    for ax, code in zip(axes, chosen or levels, strict=True):
        ax.set_title((priors.subjects if chosen else priors.levels).title(code), fontsize="medium")
        if chosen:
            met = np.unique(priors.levels.codes[priors.subjects.codes == code])
            tops = [_draw(ax, priors, level, code, probability) for level in met]
        else:
            tops = [_draw(ax, priors, code, None, probability), _draw_subjects(ax, priors, code)]
        figures.stimulus_axis(ax, *priors.span, log)
        if log:
            least = min(np.asarray(line.get_ydata()).min() for line in ax.lines if line.get_gid() == _WITHIN_REACH)
            ax.set(yscale="log", ylim=(np.clip(least / 10, 1e-9 * max(tops), 0.01 * max(tops)), 3 * max(tops)))
        else:
            ax.set_ylim(0, 1.08 * max(tops))
        ax.set_xlim(priors.grid[0], priors.grid[-1])
    figure.supxlabel("stimulus", fontsize="medium")
    figure.supylabel("density per log unit" if priors.per_log else "density", fontsize="medium")
    figures.legend(figure)
    return figure


@dataclass(frozen=True, eq=False)
class _Priors:
    """A result's priors on a grid of stimuli. A subject is a code, and None is the group."""

    fitted: Fitted
    levels: Split
    subjects: Split
    stimuli: Floats
    """Of shape (trials, intervals)."""
    span: tuple[float, float]
    log: bool

    @classmethod
    def of(cls, fitted: Fitted, log: bool) -> _Priors:
        table, lattice = fitted.table, "prior_weights" in fitted.sources
        if not lattice and "first_prior_mean" not in fitted.sources:
            raise ValueError("This observer has no prior to plot.")
        grid = fitted.sources["prior_weights" if lattice else "first_prior_mean"].grid
        stimuli = table[list(fitted.task.stimuli if lattice else ["first"])].to_numpy(float)
        levels = Split.of(table, [column for column in grid.columns if column != "subject"])
        if log and fitted.stimulus_range[0] <= 0:
            raise ValueError("log=True needs positive stimuli.")
        return cls(fitted, levels, by_subject(table), stimuli, fitted.stimulus_range, log)

    @property
    def lattice(self) -> bool:
        return "prior_weights" in self.fitted.sources

    @property
    def source(self) -> Any:
        return self.fitted.sources["prior_weights" if self.lattice else "first_prior_mean"]

    @property
    def personal(self) -> bool:
        return "subject" in self.source.grid.columns

    @property
    def per_log(self) -> bool:
        """Whether areas must be shown on a logarithmic axis."""
        return not self.log and figures.is_wide(*self.span)

    @property
    def grid(self) -> Floats:
        low, high = self.span
        if low <= 0:
            return np.linspace(low - 0.3 * (high - low), high + 0.3 * (high - low), _POINTS)
        past = min((high / low) ** 0.3, 2.5)
        return np.geomspace(low / past, high * past, _POINTS)

    def rows(self, level: int, subject: int | None) -> Any:
        return (self.levels.codes == level) & (subject is None or self.subjects.codes == subject)

    def density(self, level: int, subject: int | None, draws: int) -> Floats:
        """Of shape (draws, grid)."""
        fitted, grid, group = self.fitted.thinned(draws), self.grid, subject is None
        trial = fitted.table.iloc[[self.rows(level, subject).argmax()]]
        factors = {f.dim: f for source in fitted.sources.values() for f in source.grid.factors}
        labels = {
            dim: factor.labels[factor.locate(trial)[0]]
            for dim, factor in factors.items()
            if set(factor.columns) <= set(trial) and not (group and dim == "subject")
        }
        if self.lattice:
            density = prior_density(fitted, grid, group, **labels)
        else:
            mean, sd = (fitted.array(f"first_prior_{moment}", group) for moment in ("mean", "sd"))
            mean, sd = (a.sel({d: labels[d] for d in labels if d in a.dims}) for a in (mean, sd))
            logged = getattr(fitted.task, "log_scale", True)
            x = xr.DataArray(np.log(grid) if logged else grid, dims="stimulus")
            density = xr.apply_ufunc(stats.norm.pdf, x, mean, sd.clip(1e-9)) / (np.exp(x) if logged else 1.0)
        values = density.transpose(..., "stimulus").values.reshape(-1, len(grid))
        return values * grid if self.per_log else values

    def average(self, density: Floats) -> Floats:
        """The mean is itself a density, but on a logarithmic axis a few draws would set its tails."""
        return np.median(density, axis=0) if self.log else density.mean(axis=0)

    def reach(self, stimuli: Floats) -> tuple[float, float]:
        """One SD of the sensory noise past the stimuli. Beyond it, responses say little of a prior."""
        if not self.lattice:
            return -np.inf, np.inf
        fitted = self.fitted

        def typical(name: str) -> float:
            return float((fitted.draws[name] if name in fitted.draws else fitted.array(name)).median())

        noise = "noise_sd" if "noise_sd" in {*fitted.draws, *fitted.sources} else "first_sd"
        if noise == "first_sd" and noise not in fitted.sources:
            noise = "weber_fraction"
        mapping = Mapping(self.span, typical("mapping_scale"), typical("mapping_exponent"))
        sd = typical(noise) * (float(mapping.weber_unit()) if noise == "weber_fraction" else 1.0)
        ends = stimulus_range(stimuli.ravel()) if np.ptp(stimuli) else stimuli.ravel()[[0, 0]]
        low, high = mapping.inverse(mapping(ends) + np.array([-sd, sd]))
        return low, high


def _draw(ax: Axes, priors: _Priors, level: int, subject: int | None, probability: float) -> float:
    """One prior and its stimuli. Returns the height that shows them."""
    grid, stimuli = priors.grid, priors.stimuli[priors.rows(level, subject)]
    alone = subject is None or priors.levels.factor is None
    colour = figures.colour(0) if alone else figures.colour(level, len(priors.levels.labels))
    edges, heights = _histogram(stimuli.ravel(), priors)
    shade = figures.MUTED if alone else colour
    ax.stairs(
        heights,
        edges,
        fill=alone,
        color=shade,
        alpha=0.3 if alone else 0.7,
        linewidth=0.8 * (not alone),
        label="stimuli" if alone else None,
    )

    density = priors.density(level, subject, 1000 if subject is None else 300)
    lower, _, upper = interval(density, probability)
    curve = priors.average(density)
    low, high = priors.reach(stimuli)
    inside = (low <= grid) & (grid <= high)
    whose = "group's prior" if subject is None and priors.personal else "prior"
    label = f"{whose}, with {probability:.0%} band" if len(density) > 1 else whose
    ax.fill_between(grid, lower, upper, color=colour, alpha=0.08, linewidth=0)
    ax.fill_between(grid, lower, upper, where=inside, color=colour, alpha=0.2, linewidth=0)
    ax.plot(
        grid[inside],
        curve[inside],
        color=colour,
        linewidth=2,
        zorder=3,
        gid=_WITHIN_REACH,
        label=label if alone else priors.levels.legend(level),
    )
    if not inside.all():
        ax.plot(grid, curve, ":", color=colour)
        ax.plot([], [], ":", color=colour if alone else "black", label="beyond the data's reach")
    peak = max(curve.max(), heights.max())
    return float(np.clip(upper.max(initial=0, where=inside), peak, 2 * peak))


def _draw_subjects(ax: Axes, priors: _Priors, level: int) -> float:
    """A thin line for each subject, or for a sample of very many. Returns the height that shows most."""
    if not priors.personal:
        return 0.0
    met = np.unique(priors.subjects.codes[priors.levels.codes == level])
    shown = met[:: -(-len(met) // _MOST_LINES)]
    curves = np.array([priors.average(priors.density(level, subject, 100)) for subject in shown])
    lines = ax.plot(priors.grid, curves.T, color="black", linewidth=0.6, alpha=0.5 if len(shown) < 12 else 0.22)
    lines[0].set_label("subjects" if len(shown) == len(met) else "some of the subjects")
    return float(np.quantile(curves.max(axis=1), 0.9, method="higher"))


def _histogram(stimuli: Floats, priors: _Priors) -> tuple[Floats, Floats]:
    """Edges and heights, with a bar about each level of the stimulus."""
    wide = figures.is_wide(*priors.span)
    values = np.log(stimuli) if wide else stimuli
    bins = stimulus_bins(values, most=16, fewest=1)
    centres = bin_centres(values, bins)
    whole = np.ptp(np.log(priors.span) if wide else priors.span)
    gaps = np.diff(centres) if len(centres) > 1 else np.array([whole / 20])
    edges = np.concatenate([centres[:1] - gaps[0] / 2, (centres[1:] + centres[:-1]) / 2, centres[-1:] + gaps[-1] / 2])
    natural = np.exp(edges) if wide else edges
    return natural, np.bincount(bins) / len(bins) / np.diff(edges if priors.per_log else natural)
