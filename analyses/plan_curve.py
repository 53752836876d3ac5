"""Precision against the number of trials, and how many a given precision takes."""

import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure
from scipy.optimize import isotonic_regression

from bayesobs.analyses import figures
from bayesobs.analyses.plan_information import Information
from bayesobs.analyses.plan_references import reference_designs
from bayesobs.analyses.plan_runs import Runs
from bayesobs.analyses.plan_target import ERROR, Target
from bayesobs.analyses.quick_draws import climb
from bayesobs.models.design import Design
from bayesobs.models.requirements import require

MOST_TRIALS = 1_000_000
_SAMPLED_AT = (0.125, 0.5, 2.0, 8.0)  # Times the design's own trials.
_SHORT_CHAINS = {"chains": 2, "tune": 300, "draws": 400}
_CLEAR_GAIN = math.log(1.25)


@dataclass(frozen=True)
class TrialsNeeded:
    """`trials` is None if no number will do. `explanation` says so in words, with the reason."""

    trials: int | None
    explanation: str

    def __repr__(self) -> str:
        return self.explanation


@dataclass(frozen=True, eq=False)
class PrecisionCurve:
    """A design's precision as its conditions grow in proportion.

    Attributes:
        table: `precision` for `trials` up to a million. Rows that are `sampled` come from `identify`; the Fisher
            information gives the shape between and beyond them.
        obstacle: What still limits the precision at a million trials.
    """

    target: Target
    table: pd.DataFrame
    obstacle: str

    def trials_needed(self, precision: float) -> TrialsNeeded:
        """How many trials in all bring the target's error or SD down to `precision`."""
        require("precision", precision, 0.0, above=True)
        trials, reached = self.table["trials"].to_numpy(), self.table["precision"].to_numpy()
        if reached[-1] > precision:
            return TrialsNeeded(
                None,
                f"No number of trials will do: even {trials[-1]:,.0f} would leave the {self.target} at about "
                f"{reached[-1]:.2g}, above {precision:g}. {self.obstacle}",
            )
        first = int(np.argmax(reached <= precision))
        pair = [first, max(first - 1, 0)]
        exact = math.exp(np.interp(math.log(precision), np.log(reached[pair]), np.log(trials[pair])))
        unit = 10 ** max(int(math.log10(exact)) - 1, 0)
        needed, sampled = math.ceil(exact / unit - 1e-9) * unit, trials[self.table["sampled"]]
        words = f"About {needed:,} trials bring the {self.target} to {precision:g}."
        if not sampled.min() <= needed <= sampled.max():
            words += f" That is extrapolated from {sampled.min():,.0f} to {sampled.max():,.0f} trials."
        return TrialsNeeded(needed, words)

    def plot(self, precision: float | None = None) -> Figure:
        """The curve, with a line at a wanted `precision`."""
        return plot_curves({"design": self}, precision)


def precision_curve(
    design: Design,
    target: str | Sequence[str] | None = None,
    *,
    references: Any = None,
    seed: int = 0,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> PrecisionCurve:
    """Sample a design at an eighth to eight times its trials, and extend that. Arguments are as in `plan`."""
    runs = Runs(Target.of(design, target), seed, executor, checkpoint, progress, options)
    return curves_of([reference_designs(design, references)], runs)[0]


def curves_of(designs: Sequence[Sequence[Design]], runs: Runs) -> list[PrecisionCurve]:
    """For designs with equally many trials, each given as its version for each reference."""
    sizes = np.unique(np.clip(np.round(designs[0][0].trials * np.array(_SAMPLED_AT)), 1, MOST_TRIALS))
    resized = [[one.with_trials(size) for one in versions] for versions in designs for size in sizes]
    sampled = runs.sampled("curve", resized, **_SHORT_CHAINS)["precision"].to_numpy().reshape(len(designs), -1)
    return [_curve(versions, runs.target, sizes, own) for versions, own in zip(designs, sampled, strict=True)]


def _curve(versions: Sequence[Design], target: Target, sizes: Any, sampled: Any) -> PrecisionCurve:
    # About the mode for very many trials, which responds as the reference does. About other observers, the
    # trials can seem to tell what they do not, as when unequal noise in two intervals reveals the prior.
    modes = [climb(one.with_trials(MOST_TRIALS).density, 3000, 1e-12) for one in versions]
    informations = [
        Information.of(one, mode[None], target, by_row=False) for one, mode in zip(versions, modes, strict=True)
    ]
    shares = np.array([condition.trials for condition in versions[0].conditions.values()]) / versions[0].trials
    trials = np.union1d(np.round(np.geomspace(min(10, sizes[0]), MOST_TRIALS, 101)), sizes)
    shape = np.array([np.mean([each.log_precision(n * shares) for each in informations]) for n in trials])
    is_sampled = np.isin(trials, sizes)
    # More trials never hurt, so a rise between sampled points is noise.
    level = isotonic_regression(np.log(sampled), increasing=False).x
    correction = np.interp(np.log(trials), np.log(sizes), level - shape[is_sampled])
    precision = np.exp(np.minimum.accumulate(shape + correction))
    table = pd.DataFrame({"trials": trials.astype(int), "precision": precision, "sampled": is_sampled})
    return PrecisionCurve(target, table, _obstacle(versions[0], target, informations[0], shares))


def _obstacle(design: Design, target: Target, information: Information, shares: Any) -> str:
    counts = MOST_TRIALS * shares
    limit = information.log_precision(counts)
    improving = information.log_precision(counts / 10) - limit > 0.8 * information.powers.mean() * math.log(10)
    names = np.repeat(list(design.density.shapes), list(map(math.prod, design.density.shapes.values())))
    names = np.array(["prior_weights" if n.startswith("prior_") else n.removesuffix("_raw") for n in names])
    own = {"prior_weights" if p.variable.startswith(("prior_", ERROR)) else p.variable for p in target.parts}
    own |= {"noise_sd", "weber_fraction"} if own & {"noise_sd", "weber_fraction"} else set()

    def gain(known: Sequence[str]) -> float:
        return limit - information.log_precision(counts, np.flatnonzero(np.isin(names, known)).tolist())

    others = sorted(set(names.tolist()) - own, key=lambda name: (-gain([name]), name))
    if gain(others) > _CLEAR_GAIN:
        enough = next(n for n in range(1, len(others) + 1) if gain(others[:n]) > min(gain(others) / 2, 1.0))
        return (
            f"It trades off against {', '.join(others[:enough])}: knowing {'that' if enough == 1 else 'those'} "
            f"would make it {math.exp(gain(others[:enough])):.2g} times smaller."
        )
    if improving:
        return "Nothing is confounded with it: it improves as fast as more trials allow."
    if information.log_precision(0 * counts) - limit < _CLEAR_GAIN:
        return "The responses in this design hardly depend on it, so it stays at its hyperprior."
    return "A part of it hardly affects the responses to these stimuli, whatever else is known."


def plot_curves(curves: Mapping[str, PrecisionCurve], precision: float | None = None) -> Figure:
    figure, (ax,) = figures.panels(1, size=(6.0, 4.0))
    for index, (name, curve) in enumerate(curves.items()):
        table, colour = curve.table, figures.colour(index)
        sampled = table[table["sampled"]]
        inside = table[table["trials"].between(sampled["trials"].min(), sampled["trials"].max())]
        ax.plot(table["trials"], table["precision"], ":", color=colour)
        ax.plot(inside["trials"], inside["precision"], color=colour, label=figures.plain(name))
        ax.plot(sampled["trials"], sampled["precision"], "o", color=colour)
    ax.plot([], [], "o", color=figures.MUTED, label="sampled")
    ax.plot([], [], ":", color=figures.MUTED, label="extrapolated")
    if precision is not None:
        require("precision", precision, 0.0, above=True)
        ax.axhline(precision, color="black", linewidth=0.8, label="wanted")
    ax.set(xscale="log", yscale="log", xlabel="trials in all", ylabel=figures.plain(curve.target))
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    figures.legend(figure)
    return figure
