"""A condition of an estimation experiment, and the model and expected log likelihood of several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.models.components import Mixture
from bayesobs.models.declare import Declarer
from bayesobs.models.design_assumptions import WEIGHTS, Assumptions, labelled_references, paper_hyperpriors
from bayesobs.models.design_checks import MAX_TRIALS, checked_shares, checked_stimuli, require_near_range, shared_range
from bayesobs.models.design_control import CONTROL, ControlledTask, on_control_trials
from bayesobs.models.design_grid import representative_stimuli, response_grid
from bayesobs.models.estimation import PARAMETER_NAMES, declare_observer, typical_mapping, units_of
from bayesobs.models.estimation_task import EstimationTask
from bayesobs.models.factors import Grid
from bayesobs.models.observer import Observer
from bayesobs.models.parameters import PARAMETERS
from bayesobs.models.requirements import require
from bayesobs.models.sources import Declaration, Fixed
from bayesobs.ops import responses
from bayesobs.ops.cells import numbers
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.shapes import check_moments

_LIKELIHOOD_SHAPE = ("likelihood_skew", "likelihood_kurtosis")
_LOSS_SPACE = ("loss_scale", "loss_exponent")
_FREE = {
    "fit": {name for name in PARAMETER_NAMES if name == WEIGHTS or PARAMETERS[name].fixed is None},
    "paper": set(PARAMETER_NAMES) - {"report_shift", "report_gain", "outlier"},
}


@dataclass(frozen=True, eq=False)
class Condition:
    """Stimuli shown to a reference observer, who is taken to be the truth.

    Args:
        observer: The reference.
        stimuli: Their values. One that is listed twice is twice as frequent.
        trials: In all, over the stimuli.
        frequencies: How often each stimulus is shown, on any scale. By default, equally.
        labels: Columns for formulas, `by` and `prior_by`, as in {"contrast": "low"}.
        control: The stimulus is plain to see, so responses show only the report's noise, shift and slips.
    """

    observer: Observer
    stimuli: Any
    trials: float
    frequencies: Any = None
    labels: Mapping[str, Any] = field(default_factory=dict)
    control: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.observer, Observer):
            raise ValueError(f"observer must be an Observer, not {self.observer!r}.")
        if self.observer.report.sd == self.observer.report.weber == 0:
            raise ValueError("The observer needs report noise: give ReportNoise a positive sd or weber.")
        stimuli = checked_stimuli(self.stimuli)
        require_near_range(stimuli, self.observer.mapping.stimulus_range)
        require("trials", self.trials, 0.0, MAX_TRIALS, above=True)
        if not isinstance(self.control, bool):
            raise ValueError(f"control must be True or False, not {self.control!r}.")
        object.__setattr__(self, "stimuli", stimuli)
        object.__setattr__(self, "frequencies", checked_shares(self.frequencies, len(stimuli)))

    @property
    def responder(self) -> Observer:
        """The reference as it behaves in this condition."""
        return on_control_trials(self.observer) if self.control else self.observer

    def distinct(self) -> tuple[Floats, Floats]:
        """Each stimulus once, in order, and its share of the trials."""
        stimuli, index = np.unique(self.stimuli, return_inverse=True)
        return stimuli, np.bincount(index, self.frequencies)

    def rows(self) -> pd.DataFrame:
        stimuli, shares = self.distinct()
        return pd.DataFrame({"stimulus": stimuli, "trials": self.trials * shares})

    def moments(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        return self.responder.response_moments(rows["stimulus"].to_numpy())

    def draw(self, rows: pd.DataFrame, rng: np.random.Generator) -> Floats:
        return self.responder.simulate(rows["stimulus"].to_numpy(), rng)["response"].to_numpy()

    def host(self, conditions: Mapping[str, Self]) -> str | None:
        """For a control, the condition whose report it measures."""
        if not self.control:
            return None
        hosts = [name for name, other in conditions.items() if _report_of(other) == _report_of(self)]
        for name in hosts:
            if not conditions[name].control:
                return name
        raise ValueError("A control needs an ordinary condition with the same mapping, report and outliers.")

    @classmethod
    def declare(
        cls, conditions: Mapping[str, Self], table: pd.DataFrame, assumptions: Assumptions
    ) -> tuple[EstimationTask, list[Declaration], xr.Dataset]:
        assumptions.check(PARAMETER_NAMES)
        observers = {name: c.observer for name, c in conditions.items() if not c.control}
        span = shared_range([condition.observer for condition in conditions.values()])
        priors = {name: o.prior for name, o in observers.items() if o.prior}
        if priors and len(priors) < len(observers):
            raise ValueError("Either every condition's observer has a prior, or none has.")
        if not priors and assumptions.mentions(WEIGHTS):
            raise ValueError(f"{WEIGHTS} was given, but the observer has no prior.")

        cells = table.drop_duplicates("condition")
        values = pd.DataFrame([parameter_values(observers[name]) for name in cells["condition"]])
        modelled = _modelled(list(observers.values()), assumptions)
        references = {name: values[name].to_numpy() for name in modelled}
        free = _FREE[assumptions.protocol] - ({"loss_sd"} if not priors else set())
        if np.isinf(values["loss_scale"]).all():
            free = free - set(_LOSS_SPACE)
        hyperpriors = paper_hyperpriors(span[1]) if assumptions.protocol == "paper" else {}
        declarer = Declarer(cells, units_of(span))
        declared = declare_observer(declarer, assumptions.specs(cells, references, free, hyperpriors))
        if priors:
            mapping = typical_mapping(declarer, span, declared)
            declared += assumptions.declare_priors(declarer, priors, mapping, hyperpriors)
            references[WEIGHTS] = np.array([priors[name].weights for name in cells["condition"]])
        task = EstimationTask(span, tuple(d.source.name for d in declared), assumptions.refinement)
        if CONTROL in table:
            task = ControlledTask(**vars(task))
            declared.append(Fixed.at(CONTROL, [0.0, 1.0], Grid.of(table, [CONTROL])))
        return task, declared, labelled_references(declared, cells, references)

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
        grid, starts, at_reference = quadrature(list(conditions.values()), assumptions)
        observers = task.observers(gathered[cell[~table["block"].duplicated().to_numpy()]], task.settings())
        return responses.expected_logp(observers, grid, starts).sum() + (-at_reference)


def quadrature(conditions: Sequence[Condition], assumptions: Assumptions) -> tuple[Floats, Ints, float]:
    """The kernel's grid, where each condition starts in it, and the references' expected log likelihood."""
    window, grids, at_reference = response_window(assumptions, conditions), [], 0.0
    for condition in conditions:
        stimuli, shares = representative_stimuli(condition.observer, *condition.distinct())
        grid = response_grid(condition.responder, tuple(stimuli), window, assumptions.refinement)
        weights = condition.trials * shares[:, None] * grid.mass
        fields = stimuli[:, None], grid.responses, weights, grid.widths * (window is not None)
        grids.append(np.reshape(np.broadcast_arrays(*fields), (4, -1)))
        at_reference += float((weights * grid.log_density).sum())
    return np.hstack(grids), np.cumsum([0, *(points.shape[1] for points in grids)]), at_reference


def _report_of(condition: Condition) -> tuple[Any, ...]:
    return condition.observer.mapping, condition.observer.report, condition.observer.outlier


def parameter_values(observer: Observer) -> dict[str, float]:
    """Every parameter but the prior's. A mixture stands as the shape with its moments."""
    mapping, loss_mapping = observer.mapping, observer.loss_mapping or observer.mapping
    values = {"mapping_scale": mapping.scale, "mapping_exponent": mapping.exponent}
    values |= {"loss_scale": loss_mapping.scale, "loss_exponent": loss_mapping.exponent}
    for stem in "noise", "likelihood", "loss":
        shape = getattr(observer, stem) or observer.noise
        moments = [shape.skew, shape.kurtosis]
        if isinstance(shape, Mixture):
            moments = np.round(moments, 9).tolist()
            check_moments(moments[0], moments[1], f"The reference's {stem}")
        values |= {f"{stem}_sd": shape.sd, f"{stem}_skew": moments[0], f"{stem}_kurtosis": moments[1]}
    values |= {f"report_{name}": float(value) for name, value in vars(observer.report).items()}
    values["weber_fraction"] = float(observer.weber_fraction())
    return values | {"lapse": float(observer.lapse), "outlier": float(observer.outlier)}


def _modelled(observers: Sequence[Observer], assumptions: Assumptions) -> list[str]:
    """The parameters that it takes to describe the references, and those that were asked for."""
    left_out = {WEIGHTS, "noise_sd" if assumptions.mentions("weber_fraction") else "weber_fraction"}
    if assumptions.mentions("noise_sd") and assumptions.mentions("weber_fraction"):
        raise ValueError("noise_sd and weber_fraction are the same noise in two units. Name one of them.")
    pairs = [(o.noise, o.likelihood) for o in observers if o.likelihood]
    if not (pairs or assumptions.mentions("likelihood_sd")):
        left_out.add("likelihood_sd")
    reshaped = any((a.skew, a.kurtosis) != (b.skew, b.kurtosis) for a, b in pairs)
    if not (reshaped or assumptions.mentions(*_LIKELIHOOD_SHAPE)):
        left_out.update(_LIKELIHOOD_SHAPE)
    if not (any(o.loss_mapping for o in observers) or assumptions.mentions(*_LOSS_SPACE)):
        left_out.update(_LOSS_SPACE)
    return [name for name in PARAMETER_NAMES if name not in left_out]


def response_window(assumptions: Assumptions, conditions: Sequence[Condition]) -> tuple[float, float] | None:
    window = assumptions.protocol == "paper" if assumptions.window is None else assumptions.window
    if window is False:
        return None
    if window is True:
        shown = np.concatenate([c.stimuli[c.frequencies > 0] for c in conditions])
        window = float(shown.min()), float(shown.max())
    ends = numbers("window", window)
    if ends.shape != (2,) or not 0 < ends[1] - ends[0] < math.inf:
        raise ValueError(f"window must be True, False or two increasing responses, not {window!r}.")
    return float(ends[0]), float(ends[1])
