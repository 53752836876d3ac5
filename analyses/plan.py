"""Propose the experiment: which stimuli, how often, and in which conditions."""

import os
import warnings
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from bayesobs.analyses.plan_curve import MOST_TRIALS, PrecisionCurve, TrialsNeeded, curves_of, plot_curves
from bayesobs.analyses.plan_information import Information, best_counts
from bayesobs.analyses.plan_priors import follows_stimuli
from bayesobs.analyses.plan_references import reference_designs
from bayesobs.analyses.plan_runs import Runs
from bayesobs.analyses.plan_space import Freedom, Space
from bayesobs.analyses.plan_target import Target
from bayesobs.analyses.quick_draws import quick_draws
from bayesobs.models.convergence import ConvergenceWarning
from bayesobs.models.declare import check_names
from bayesobs.models.design import Design
from bayesobs.models.requirements import require_count
from bayesobs.models.sampling import resolve_seed

GIVEN = "given"
_OBSERVERS = 8  # About which the information is worked out.
# The linear theory stakes everything on a few stimuli, so designs part of the way there are tried too.
_BOLDNESS = {1.0: "new frequencies", 0.5: "half-new frequencies", 0.0: "same frequencies"}


@dataclass(frozen=True, eq=False)
class Plan:
    """What `plan` found.

    Attributes:
        table: A row for each design, best first: its precision by the screen (`screened`) and, for the best few
            and the given design, by `identify` (`confirmed`); that `relative` to the given design's.
        designs: By the table's names.
        curves: Precision against trials, for the best design and the given one.
        prior_follows: Whether the observers learnt their priors from each design's stimuli.
    """

    target: Target
    table: pd.DataFrame
    designs: dict[str, Design]
    curves: dict[str, PrecisionCurve]
    prior_follows: bool

    @property
    def best(self) -> Design:
        return self.designs[self.table.index[0]]

    def schedule(self, name: str | None = None) -> pd.DataFrame:
        """The trials of each condition and stimulus, in the best design or a named one."""
        check_names([] if name is None else [name], self.designs, "design")
        design = self.best if name is None else self.designs[name]
        rows = design.table[["block", *design.task.stimuli, "trials"]].rename(columns={"block": "condition"})
        return rows[rows["trials"] > 0].round({"trials": 6}).reset_index(drop=True)

    def trials_needed(self, precision: float) -> TrialsNeeded:
        """How many trials of the best design reach this precision, or why no number will."""
        return self._curves()[self.table.index[0]].trials_needed(precision)

    def plot(self, precision: float | None = None) -> Figure:
        """Precision against the number of trials, with a line at a wanted `precision`."""
        return plot_curves(self._curves(), precision)

    def _curves(self) -> dict[str, PrecisionCurve]:
        if not self.curves:
            raise ValueError("This plan was made with curve=False. Use precision_curve(plan.best, target).")
        return self.curves

    def __repr__(self) -> str:
        confirmed = self.table.dropna(subset="confirmed").to_string(float_format="{:.3g}".format)
        priors = "follow the stimuli" if self.prior_follows else "stay as they are, whatever is shown"
        return (
            f"Target: {self.target}, with {self.best.trials:,.0f} trials. The observer's priors {priors}.\n\n"
            f"{confirmed}\n\n{self.schedule().to_string(index=False, max_rows=40, float_format='{:.4g}'.format)}"
        )


def plan(
    design: Design,
    target: str | Sequence[str] | None = None,
    trials: int | None = None,
    *,
    frequencies: bool = True,
    allocation: bool = True,
    stimuli: Any = None,
    added_noise: float | Sequence[float] | None = None,
    control: bool = False,
    prior_follows: bool | None = None,
    references: Any = None,
    confirm: int = 3,
    curve: bool = True,
    seed: int = 0,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **options: Any,
) -> Plan:
    """Find the variants of a design that measure a target best.

    Args:
        design: The starting point, with the reference observers and the analysis.
        target: "prior", "prior[Short]", "noise_sd", "noise_sd[low]" and so on, or a list. By default, the priors.
        trials: The budget, over all conditions. By default, the design's own.
        frequencies: Whether the stimuli's frequencies may change.
        allocation: Whether trials may move between the design's conditions, which may drop some.
        stimuli: More levels that may be shown: a list, or lists by condition. Two intervals may show any pair.
        added_noise: Factors on the sensory noise that the experiment could add, in conditions of their own.
        control: Whether trials may go to a control task, which measures the report noise.
        prior_follows: Whether observers learn their priors from the stimuli, so that other stimuli mean other
            priors. By default they do if the design's priors match its stimuli.
        references: Observers to average over instead of the design's: a pilot's result, or a list of observers
            or of observers by condition. The returned designs keep the design's own.
        confirm: How many of the best designs `identify` confirms, beside the given one.
        curve: Also work out precision against trials.
        seed, executor, checkpoint, progress: As in `recover`.
        **options: For `identify`.
    """
    aim = Target.of(design, target)
    budget = round(design.trials) if trials is None else trials
    require_count("trials", budget, 10, MOST_TRIALS)
    require_count("confirm", confirm, 1, 100)
    follows = follows_stimuli(design) if prior_follows is None else prior_follows
    freedom = Freedom(frequencies, allocation, stimuli, added_noise, control, follows)
    runs = Runs(aim, resolve_seed(seed), executor, checkpoint, progress, options)
    spaces = [Space(version, freedom, aim) for version in reference_designs(design, references)]

    schedules = _schedules(spaces, budget, np.random.default_rng(runs.seed))
    versions = {GIVEN: [space.design.with_trials(budget) for space in spaces]}
    versions |= {name: [space.realised(rows) for space in spaces] for name, rows in schedules.items()}
    table = _ranked(versions, runs, confirm)
    drawn = list(dict.fromkeys([table.index[0], GIVEN])) if curve else []
    curves = dict(zip(drawn, curves_of([versions[name] for name in drawn], runs) if curve else [], strict=True))
    designs = {name: own[0] for name, own in versions.items()}
    if references is not None:
        own = Space(design, freedom, aim)
        designs = {GIVEN: design.with_trials(budget)} | {n: own.realised(rows) for n, rows in schedules.items()}
    return Plan(aim, table, {name: designs[name] for name in table.index}, curves, follows)


def _schedules(spaces: Sequence[Space], budget: int, rng: np.random.Generator) -> dict[str, pd.DataFrame]:
    """The best counts by the Fisher information, with and without each addition, and bolder or less so."""
    first, informations = spaces[0], []
    # One thread, so that rounding, and with it a checkpoint, does not depend on the machine's cores.
    with threadpool_limits(1):
        for space in spaces:
            pool = space.pool(budget)
            draws = quick_draws(pool.density, rng, effort=4.0)
            points = draws[np.linspace(0, len(draws) - 1, max(_OBSERVERS // len(spaces), 2)).astype(int)]
            informations.append(Information.of(pool, points, space.target, by_row=space.freedom.frequencies))
        optima = [
            best_counts(informations, first.constrain(first.even(names, budget)), first.constrain)
            for names in first.selections()
        ]
    schedules: dict[str, pd.DataFrame] = {}
    for counts in optima:
        for boldness in sorted(_BOLDNESS) if first.freedom.frequencies else [0.0]:
            rows = first.schedule(counts, boldness, budget)
            name = ", ".join([_BOLDNESS[boldness], *first.additions(rows)])
            if not first.is_given(rows) and not any(rows.equals(other) for other in schedules.values()):
                schedules.setdefault(name, rows)
    return schedules


def _ranked(versions: dict[str, list[Design]], runs: Runs, confirm: int) -> pd.DataFrame:
    screened = runs.screened("screen", list(versions.values()))["precision"].set_axis(list(versions))
    chosen = [*screened.drop(GIVEN).nsmallest(confirm).index, GIVEN]
    sampled = runs.sampled("confirm", [versions[name] for name in chosen]).set_axis(chosen)
    if failed := list(sampled.index[~sampled["converged"]]):
        message = f"Sampling did not converge for: {'; '.join(failed)}. Their precision is less sure."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    confirmed = sampled["precision"]
    columns = {"screened": screened, "confirmed": confirmed, "relative": confirmed / confirmed[GIVEN]}
    table = pd.DataFrame(columns | {"converged": sampled["converged"].astype("boolean")})
    return table.sort_values(["confirmed", "screened"]).rename_axis("design")
