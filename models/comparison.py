"""Observers of two intervals as a model of trials."""

import math
import re
from collections.abc import Mapping as Table
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.models import stimuli
from bayesobs.models.columns import group_codes, listing
from bayesobs.models.comparison_noise import (
    NOISE,
    declare_for_both,
    declare_noise,
    for_full_observer,
    interval_conditions,
    rough_noise,
    typical_difference,
)
from bayesobs.models.comparison_task import INTERVALS, STATISTICS, ComparisonTask, FullTask, MemoryTask, TwoToneTask
from bayesobs.models.declare import Declarer, as_param, check_names, is_number
from bayesobs.models.estimation import typical_mapping, units_of
from bayesobs.models.factors import Grid, columns_of
from bayesobs.models.lattice import prior_levels
from bayesobs.models.model import Model
from bayesobs.models.parameters import PARAMETERS
from bayesobs.models.priors import declare_priors
from bayesobs.models.requirements import positive_range, require
from bayesobs.models.sources import Declaration, Fixed, has_subjects
from bayesobs.models.trials import Trials, comparison_trials, trial_positions
from bayesobs.ops.jit import Floats

MAPPING = ("mapping_scale", "mapping_exponent")
_RESOLUTION = 0.107  # That of 15 components over one and a half times the range.
_LATTICE = ("prior_weights", "prior_components", "prior_margin")
OBSERVERS = {
    "bayesian": (*NOISE, *STATISTICS, "bias", "lapse"),
    "memory": ("readout_sd", "memory", "bias", "lapse"),
    "simple": (*NOISE, "bias", "lapse"),
    "full": (*NOISE, "weber_fraction", "likelihood_sd", *MAPPING, "prior_weights", "bias", "lapse"),
}


class ComparisonModel(Model):
    """An observer of trials with a `first` and a `second` stimulus, and a `choice` of the larger.

    Args:
        trials: A table with a row for each trial. A `subject` column makes the model hierarchical.
        observer: "bayesian" is the two-tone observer, whose priors are the stimuli's own statistics; "memory"
            compares with a trace of earlier trials; "simple" has neither; "full" has a mapping and a prior of
            any shape.
        prior_by: The column or columns whose levels have priors of their own.
        pooling: How subjects share parameters that have no formula: "partial", "none" or "full".
        columns: Our names for your columns, as in {"first": "f1"}.
        drop_invalid: Leave out and count invalid rows, instead of refusing them.
        choice_coding: (value for first, value for second), unless it is 0/1, true/false or first/second.
        log_scale: False takes the stimuli on a linear scale.
        stimulus_range, prior_components, prior_margin, refinement: For the full observer, as in
            `EstimationModel`.
        **parameters: Each a number (fixed), a PyMC distribution (its hyperprior), a formula, "free" or a
            `Param`. For `noise_sd`, `contrast` means each interval's `first_contrast` or `second_contrast`.
    """

    def __init__(
        self,
        trials: pd.DataFrame,
        *,
        observer: str = "bayesian",
        prior_by: str | Sequence[str] | None = None,
        pooling: str = "partial",
        columns: Table[str, str] | None = None,
        drop_invalid: bool = False,
        choice_coding: Sequence[object] | None = None,
        log_scale: bool = True,
        stimulus_range: tuple[float, float] | None = None,
        prior_components: int | None = None,
        prior_margin: float | None = None,
        refinement: float | None = None,
        **parameters: Any,
    ) -> None:
        options = {"stimulus_range": stimulus_range, "refinement": refinement}
        options |= {"prior_components": prior_components, "prior_margin": prior_margin}
        given = _checked_arguments(observer, parameters, options)
        if not isinstance(log_scale, bool | np.bool_):
            raise ValueError(f"log_scale must be True or False, not {log_scale!r}.")
        checked = comparison_trials(
            trials,
            columns=columns,
            drop_invalid=drop_invalid,
            choice_coding=choice_coding,
            log_scale=log_scale or observer == "full",
        )
        if prior_by is not None:
            columns_of(checked.table, prior_by, "prior_by")
        build = _full if observer == "full" else _memory if observer == "memory" else _two_tone
        task, table, declared = build(observer, checked, pooling, prior_by, bool(log_scale), given)
        task = replace(task, parameters=tuple(declaration.source.name for declaration in declared))
        self.observer = observer
        counts = {"missed": checked.missed, "dropped": checked.dropped, "ties": checked.ties}
        super().__init__(task, table, declared, counts)

    @property
    def ties(self) -> int:
        """Trials whose two stimuli are equal. They are fitted like any other."""
        return self.counts["ties"]

    def with_outcomes(self, outcomes: Any) -> ComparisonModel:
        if not np.isin(outcomes, (0, 1)).all():
            raise ValueError("outcomes must be 1 where the second stimulus was chosen, and 0 elsewhere.")
        return super().with_outcomes(outcomes)

    def _heading(self) -> str:
        return super()._heading().replace(":", f" ({self.observer} observer):", 1)


def _checked_arguments(observer: Any, parameters: Table[str, Any], options: Table[str, Any]) -> dict[str, Any]:
    """Those that were given, provided that the observer has them."""
    if not isinstance(observer, str) or observer not in OBSERVERS:
        raise ValueError(f"observer must be one of {listing(OBSERVERS)}, not {observer!r}.")
    given = {name: spec for name, spec in {**parameters, **options}.items() if spec is not None}
    known = {name: (*names, *(options if name == "full" else ())) for name, names in OBSERVERS.items()}
    for name in given.keys() - set(known[observer]):
        if owners := [other for other in known if name in known[other]]:
            raise ValueError(
                f"The {observer} observer has no {name}; that belongs to observer={listing(owners)}. "
                f"It has: {', '.join(OBSERVERS[observer])}."
            )
    check_names(given, known[observer])
    return given


def _plain_start(kind: Any, table: pd.DataFrame, pooling: str, log_scale: bool) -> tuple[Any, Declarer]:
    """A task with no mapping, and a declarer with its scale."""
    pairs = table[list(INTERVALS)].to_numpy()
    task: ComparisonTask = kind((float(pairs.min()), float(pairs.max())), (), log_scale)
    return task, Declarer(table, {"difference": typical_difference(*task.scaled(pairs).T)}, pooling)


def declare_response(declarer: Declarer, given: Table[str, Any]) -> list[Declaration]:
    lapse = replace(PARAMETERS["choice_lapse"], name="lapse")
    return [declarer("bias", given.get("bias")), declarer("lapse", given.get("lapse"), lapse)]


def _two_tone(
    observer: str, trials: Trials, pooling: str, prior_by: Any, log_scale: bool, given: Table[str, Any]
) -> tuple[Any, pd.DataFrame, list[Declaration]]:
    task, declarer = _plain_start(TwoToneTask, trials.table, pooling, log_scale)
    declared = declare_noise(declarer, given, tilted=observer == "bayesian")
    if observer == "bayesian":
        levels = prior_levels(trials.table, prior_by, INTERVALS)
        declared += _declare_statistics(declarer, task, trials.presented, levels, given)
    return task, trials.table, declared + declare_response(declarer, given)


def _declare_statistics(
    declarer: Declarer, task: ComparisonTask, presented: pd.DataFrame, levels: Grid, given: Table[str, Any]
) -> list[Declaration]:
    """Each interval's prior: by default, the mean and SD of what each subject was shown at each level."""
    table = declarer.table
    subjects = Grid.of(table, ["subject"]) if has_subjects(table) else Grid()
    whole = Grid(subjects.factors + levels.factors)
    # A missed trial was still shown, but without its labels there is no telling to whom.
    labelled = ["subject"] * ("subject" in table) + levels.columns
    owner = group_codes(presented, labelled)
    presented = presented[np.isin(owner, owner[presented["choice"].notna()])]
    spread = float(task.scaled(table[list(INTERVALS)]).std())
    declared: list[Declaration] = []
    for interval in INTERVALS:
        values = task.scaled(presented[interval])
        shared, own = (_mean_and_sd(values, g.locate(presented), g.size) for g in (levels, whole))
        own = np.where(np.isnan(own), np.tile(shared, subjects.size), own)
        for moment, typical, each in zip(("mean", "sd"), shared, own, strict=True):
            name = f"{interval}_prior_{moment}"
            if name in given:
                declared.append(declare_statistic(declarer, name, given[name], levels, typical, spread))
                continue
            source = Fixed.at(name, each, whole).source
            group = {"grid": asdict(levels), "fixed": typical[:, None].tolist()} if subjects.factors else None
            declared.append(Fixed(replace(source, population=group)))
    return declared


def _mean_and_sd(values: Floats, point: Any, size: int) -> Floats:
    grouped = pd.Series(values).groupby(point)
    sd = grouped.std(ddof=0).where(grouped.max() > grouped.min(), 0.0)
    return np.array([moment.reindex(range(size)) for moment in (grouped.mean(), sd)])


def declare_statistic(
    declarer: Declarer, name: str, spec: Any, levels: Grid, typical: Floats, spread: float
) -> Declaration:
    """A value for each level, with a hyperprior about the stimuli's own. `spread` is the SD of them all."""
    kind = PARAMETERS[name].in_units(spread=spread)
    if name.endswith("mean") or typical.max() > 0:
        kind = replace(kind, centre=float(typical.mean()))
    if is_number(spec) or isinstance(spec, Fixed):
        return Fixed.at(name, spec) if spec == math.inf and name.endswith("sd") else declarer(name, spec, kind)
    param = as_param(name, spec)
    named = {word.casefold() for word in re.findall(r"\w+", param.formula or "")}
    by = columns_of(declarer.table, param.by, f"`by` of {name}")
    by += [column for column in levels.columns if column.casefold() not in named]
    return declarer(name, replace(param, by=by), kind)


def _memory(
    observer: str, trials: Trials, pooling: str, prior_by: Any, log_scale: bool, given: Table[str, Any]
) -> tuple[Any, pd.DataFrame, list[Declaration]]:
    task, declarer = _plain_start(MemoryTask, trials.table, pooling, log_scale)
    declared = [declarer(name, given.get(name)) for name in ("readout_sd", "memory")]
    return task, _with_missed(trials.presented), declared + declare_response(declarer, given)


def _with_missed(presented: pd.DataFrame) -> pd.DataFrame:
    """The trials that an answer can depend on. A missed one takes the conditions of the next answered one."""
    sequence = pd.DataFrame({"block": group_codes(presented, ["subject", "block"])})
    sequence["answered"] = pd.Series(np.arange(len(presented))).where(presented["choice"].notna())
    ordered = sequence.iloc[np.argsort(trial_positions(presented), kind="stable")]
    following = ordered.groupby("block")["answered"].bfill().dropna().sort_index()
    table = presented.iloc[following.to_numpy(np.int64)].reset_index(drop=True)
    own = [name for name in (*INTERVALS, "choice", "trial", "row") if name in table]
    table[own] = presented[own].iloc[following.index].reset_index(drop=True)
    return table


def _full(
    observer: str, trials: Trials, pooling: str, prior_by: Any, log_scale: bool, given: Table[str, Any]
) -> tuple[Any, pd.DataFrame, list[Declaration]]:
    table, refinement = trials.table, given.get("refinement", 1.0)
    require("refinement", refinement, 0.5, 16.0)
    pairs = table[list(INTERVALS)].to_numpy()
    span = given["stimulus_range"] if "stimulus_range" in given else stimuli.stimulus_range(pairs)
    span = positive_range("stimulus_range", span)
    declarer = Declarer(table, units_of(span), pooling)
    specs = {"mapping_scale": None if log_scale else math.inf, **given}
    declared = [declarer(name, specs.get(name)) for name in MAPPING]
    mapping = typical_mapping(declarer, span, declared)
    internal = mapping(pairs).T
    declarer = for_full_observer(declarer, *internal)
    declared += declare_noise(declarer, given, weber_unit=float(mapping.weber_unit()))
    if "likelihood_sd" in given:
        by = interval_conditions(table) or ["interval"]
        declared.append(declare_for_both(declarer, "likelihood_sd", given["likelihood_sd"], by))
    declared += declare_response(declarer, given)
    lattice = {name: given.get(name) for name in _LATTICE}
    noise = rough_noise(table, *internal)
    declared += declare_priors(
        declarer, INTERVALS, mapping, noise, _information, _RESOLUTION, prior_by=prior_by, **lattice
    )
    return FullTask(span, (), log_scale, refinement), table, declared


def _information(ratio: Any) -> Any:
    # Only the difference between the intervals' pulls shows in a choice.
    return 0.1 * ratio / (1.0 + ratio) ** 2
