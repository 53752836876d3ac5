"""A condition of a two-interval experiment, and the model and expected log likelihood of several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesobs.models.comparison import MAPPING, OBSERVERS, declare_response, declare_statistic
from bayesobs.models.comparison_noise import (
    both_intervals,
    declare_for_both,
    declare_noise,
    for_full_observer,
    interval_conditions,
    typical_difference,
)
from bayesobs.models.comparison_observers import ComparisonObserver
from bayesobs.models.comparison_task import INTERVALS, STATISTICS, ComparisonTask, FullTask, TwoToneTask
from bayesobs.models.declare import Declarer
from bayesobs.models.design_assumptions import WEIGHTS, Assumptions, labelled_references, paper_hyperpriors
from bayesobs.models.design_checks import MAX_STIMULI, MAX_TRIALS, checked_shares, require_near_range, shared_range
from bayesobs.models.estimation import typical_mapping, units_of
from bayesobs.models.factors import Grid
from bayesobs.models.requirements import require
from bayesobs.models.sources import Declaration
from bayesobs.models.two_tone import TwoToneObserver, pair_of, require_positive
from bayesobs.ops.cells import group
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.kernel_op import apply

type Reference = ComparisonObserver | TwoToneObserver

_FREE = {"mapping_scale", "lapse", "noise_ratio", "noise_sd", "weber_fraction", "likelihood_sd"}
_FREE |= {"first_sd", "second_sd"}


@dataclass(frozen=True, eq=False)
class ComparisonCondition:
    """Pairs of stimuli shown to a reference observer, who is taken to be the truth.

    Args:
        observer: The reference: a `ComparisonObserver` or a `TwoToneObserver`.
        first, second: The pairs' stimuli, in task units. They broadcast, and are then flattened.
        trials: In all, over the pairs.
        frequencies: How often each pair is shown, on any scale. By default, equally.
        labels: Columns for formulas, `by` and `prior_by`. With a pair such as `first_contrast` and
            `second_contrast`, each contrast has one noise in all the conditions.
    """

    observer: Reference
    first: Any
    second: Any
    trials: float
    frequencies: Any = None
    labels: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.observer, ComparisonObserver | TwoToneObserver):
            raise ValueError(f"observer must be a ComparisonObserver or a TwoToneObserver, not {self.observer!r}.")
        first, second = (values.ravel() for values in pair_of(first=self.first, second=self.second))
        if not 0 < len(first) <= MAX_STIMULI:
            raise ValueError(f"first and second must make 1 to {MAX_STIMULI:,} pairs, not {len(first):,}.")
        if getattr(self.observer, "log_scale", True):
            require_positive(first=first, second=second)
        if isinstance(self.observer, ComparisonObserver):
            require_near_range(first, self.observer.mapping.stimulus_range)
        require("trials", self.trials, 0.0, MAX_TRIALS, above=True)
        frequencies = None if self.frequencies is None else np.ravel(self.frequencies)
        checked = {"first": first, "second": second, "frequencies": checked_shares(frequencies, len(first))}
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def rows(self) -> pd.DataFrame:
        pairs = {"first": self.first, "second": self.second, "trials": self.trials * self.frequencies}
        return pd.DataFrame(pairs).groupby(list(INTERVALS), as_index=False).sum()

    def p_second(self, rows: pd.DataFrame) -> Floats:
        pairs = rows[list(INTERVALS)].to_numpy(float).T
        takes_logs = isinstance(self.observer, TwoToneObserver) and self.observer.log_scale
        return 1.0 - self.observer.p_first(*(np.log(pairs) if takes_logs else pairs))

    def moments(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        p_second = self.p_second(rows)
        return p_second, np.sqrt(p_second * (1.0 - p_second))

    def draw(self, rows: pd.DataFrame, rng: np.random.Generator) -> Floats:
        return (rng.random(len(rows)) < self.p_second(rows)).astype(np.int64)  # type: ignore[return-value]

    def host(self, conditions: Mapping[str, Self]) -> None:
        return None

    @classmethod
    def declare(
        cls, conditions: Mapping[str, Self], table: pd.DataFrame, assumptions: Assumptions
    ) -> tuple[ComparisonTask, list[Declaration], xr.Dataset]:
        if assumptions.window not in (None, False):
            raise ValueError("window is for estimation designs: every choice counts.")
        observers: dict[str, Any] = {name: condition.observer for name, condition in conditions.items()}
        if len({(type(o), getattr(o, "log_scale", None)) for o in observers.values()}) > 1:
            raise ValueError("Every condition needs the same kind of observer, on the same scale.")
        full = isinstance(next(iter(observers.values())), ComparisonObserver)
        assumptions.check(OBSERVERS["full" if full else "bayesian"])
        task, declared, reference = (_full if full else _two_tone)(observers, table, assumptions)
        return replace(task, parameters=tuple(d.source.name for d in declared)), declared, reference

    @classmethod
    def expected_logp(
        cls,
        conditions: Mapping[str, Self],
        table: pd.DataFrame,
        assumptions: Assumptions,
        task: Any,
        gathered: Any,
        cell: Ints,
    ) -> Any:
        blocks = table.groupby("block", sort=False)
        p_second = np.concatenate([conditions[str(name)].p_second(rows) for name, rows in blocks])
        shares, trials = np.r_[1.0 - p_second, p_second], np.tile(table["trials"], 2)
        stimuli, choice = np.tile(task.scaled(table[list(INTERVALS)]).T, 2), np.repeat([0, 1], len(table))
        used = trials * shares > 0
        data = np.array([*stimuli, choice, trials * shares])[:, used]
        order, starts = group(np.tile(cell, 2)[used], int(cell.max()) + 1, *data[:3])
        logp = apply(type(task).kernel, task.rows(gathered), task.settings(), data, order, starts)
        return logp.sum() + float(trials @ special.entr(shares))


def _two_tone(
    observers: Mapping[str, TwoToneObserver], table: pd.DataFrame, assumptions: Assumptions
) -> tuple[ComparisonTask, list[Declaration], xr.Dataset]:
    pairs, cells = table[list(INTERVALS)].to_numpy(), table.drop_duplicates("condition")
    task = TwoToneTask((float(pairs.min()), float(pairs.max())), (), next(iter(observers.values())).log_scale)
    scaled = task.scaled(pairs)
    declarer = Declarer(cells, {"difference": typical_difference(*scaled.T)})
    declared, reference = _noise_and_response(declarer, list(observers.values()), table, assumptions)
    priors = np.array([[*o.first_prior, *o.second_prior] for o in observers.values()])
    references = dict(zip(STATISTICS, priors.T, strict=True))
    for name, spec in assumptions.specs(cells, references, (), {}).items():
        typical = np.where(np.isfinite(references[name]), references[name], 0.0)
        declared.append(declare_statistic(declarer, name, spec, Grid(), typical, float(scaled.std())))
    return task, declared, reference.merge(labelled_references(declared, cells, references))


def _full(
    observers: Mapping[str, ComparisonObserver], table: pd.DataFrame, assumptions: Assumptions
) -> tuple[ComparisonTask, list[Declaration], xr.Dataset]:
    each, cells = list(observers.values()), table.drop_duplicates("condition")
    span = shared_range(each)
    hyperpriors = paper_hyperpriors(span[1]) if assumptions.protocol == "paper" else {}
    declarer = Declarer(cells, units_of(span))
    references = dict(zip(MAPPING, np.array([[o.mapping.scale, o.mapping.exponent] for o in each]).T, strict=True))
    free = _FREE | ({"mapping_exponent"} if hyperpriors else set())
    declared = [declarer(*pair) for pair in assumptions.specs(cells, references, free, hyperpriors).items()]
    mapping = typical_mapping(declarer, span, declared)
    declarer = for_full_observer(declarer, *mapping(table[list(INTERVALS)].to_numpy()).T)
    more, reference = _noise_and_response(declarer, each, table, assumptions, hyperpriors, float(mapping.weber_unit()))
    priors = {name: observer.prior for name, observer in observers.items()}
    declared += more + assumptions.declare_priors(declarer, priors, mapping, hyperpriors)
    references[WEIGHTS] = np.array([prior.weights for prior in priors.values()])
    reference = reference.merge(labelled_references(declared, cells, references))
    return FullTask(span, (), True, assumptions.refinement), declared, reference


def _noise_and_response(
    declarer: Declarer,
    observers: Sequence[Any],
    table: pd.DataFrame,
    assumptions: Assumptions,
    hyperpriors: Mapping[str, Any] | None = None,
    weber_unit: float = 1.0,
) -> tuple[list[Declaration], xr.Dataset]:
    """Parameters have a reference for each condition or, if `by_interval`, for each of its intervals."""
    cells, both, hyperpriors = declarer.table, both_intervals(declarer.table), hyperpriors or {}
    plain = {name: np.array([getattr(o, name) for o in observers], float) for name in ("bias", "lapse")}
    by_interval, sds = {}, np.array([[o.first_sd, o.second_sd] for o in observers]).T
    paired = interval_conditions(table)
    if paired and both.assign(noise_sd=sds.ravel()).groupby(paired)["noise_sd"].nunique().max() > 1:
        raise ValueError(f"The references differ in noise for the same {' and '.join(paired)}.")
    common = "weber_fraction" if assumptions.mentions("weber_fraction") else "noise_sd"
    units = np.array([o.mapping.weber_unit() if common == "weber_fraction" else 1.0 for o in observers])
    if assumptions.mentions("first_sd", "second_sd"):
        plain |= {"first_sd": sds[0], "second_sd": sds[1]}
    elif paired:
        plain["noise_ratio"], by_interval[common] = np.ones(len(cells)), (sds / units).ravel()
    else:
        plain |= {common: np.hypot(*sds) / math.sqrt(2.0) / units, "noise_ratio": sds[0] / sds[1]}
    if assumptions.mentions(*{"noise_sd", "noise_ratio", common}.difference(plain, by_interval)):
        raise ValueError("The noise is named in two ways. Use first_sd and second_sd, noise_sd or weber_fraction.")
    assumed = np.array([getattr(o, "sds", [0.0] * 4) for o in observers]).T
    if (assumed[:2] != assumed[2:]).any() or assumptions.mentions("likelihood_sd"):
        by_interval["likelihood_sd"] = assumed[2:].ravel()

    by = paired or ["condition", "interval"]
    specs = assumptions.specs(cells, plain, _FREE, hyperpriors)
    specs |= assumptions.specs(both, by_interval, _FREE, hyperpriors, by)
    declared = declare_noise(declarer, specs, weber_unit=weber_unit, conditions=paired)
    if "likelihood_sd" in specs:
        declared.append(declare_for_both(declarer, "likelihood_sd", specs["likelihood_sd"], paired))
    declared += declare_response(declarer, specs)
    reference = labelled_references(declared, cells, plain)
    return declared, reference.merge(labelled_references(declared, both, by_interval, by))
