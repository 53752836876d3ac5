"""Where a simulated data set's true observer comes from."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import ancestors

from bayesobs.models.declare import check_names
from bayesobs.models.design import Design
from bayesobs.models.design_condition import parameter_values
from bayesobs.models.fitted import Fitted
from bayesobs.models.lattice import EXTENT
from bayesobs.models.model import Model
from bayesobs.models.observer import Observer
from bayesobs.models.parameters import PARAMETERS
from bayesobs.models.results import prior_result
from bayesobs.models.task_space import MOMENTS
from bayesobs.models.two_tone import TwoToneObserver

_POSTERIOR_DRAWS = 500


class Truth(Protocol):
    def simulate(self, rng: np.random.Generator) -> tuple[Model, xr.Dataset]:
        """A model of new trials, and the values behind them. Variables with no true value are left out."""


def truth_of(model: Model, truth: Any) -> Truth:
    if not isinstance(model, Model):
        raise ValueError(f"A recovery study needs a model or a Design, not {type(model).__name__}.")
    if isinstance(model, Design):
        if truth is not None:
            raise ValueError("A design's truth is its reference observer. Leave out `truth`.")
        return FromDesign(model)
    if truth is None or (isinstance(truth, Mapping) and not isinstance(truth, xr.DataTree)):
        source = FromHyperpriors(model, dict(truth or {}))
        source.constants(model)
        return source
    if isinstance(truth, xr.DataTree):
        return FromResult.of(model, truth)
    if isinstance(truth, Observer | TwoToneObserver):
        return FromObserver(model, truth)
    raise ValueError(
        f"truth must be a result, an observer or a dict of parameters' values, not {type(truth).__name__}."
    )


@dataclass(frozen=True, eq=False)
class FromDesign:
    """A design's references, answering its trials."""

    design: Design

    def simulate(self, rng: np.random.Generator) -> tuple[Model, xr.Dataset]:
        model = self.design.model(self.design.simulate(rng))
        return model, self.design.with_reference(model.sample_prior(1, seed=0))["reference"].to_dataset()


@dataclass(frozen=True, eq=False)
class FromHyperpriors:
    """A new observer for each data set, but for the `given` values."""

    model: Model
    given: dict[str, Any]

    def constants(self, model: Model) -> dict[Any, Any]:
        """The variables of `model` that are given, with their values."""
        pymc_model, constants = model.pymc_model, {}
        settable = sorted(name for name in _causes(model, []) if not name.endswith("_raw"))
        check_names(self.given, settable, "free parameter")
        for name, value in self.given.items():
            dims = pymc_model.named_vars_to_dims.get(name, ())
            values = _true_values(name, value, {dim: pymc_model.coords[dim] for dim in dims})
            constants[pymc_model[name]] = pt.specify_shape(values, pymc_model[name].type.shape)
        return constants

    def simulate(self, rng: np.random.Generator) -> tuple[Model, xr.Dataset]:
        model = copy.copy(self.model)  # With random generators of its own, in case of threads.
        constants = self.constants(model)
        result = prior_result(model, 1, int(rng.integers(2**62)), constants)
        values = _only_draw(result["prior"].to_dataset())
        # What a given value overrides, such as the group behind given subjects, has no true value.
        overridden = _causes(model, []) - _causes(model, list(constants))
        if any(name.endswith(("_sd", "_group", "_raw")) and "subject" in name for name in overridden):
            groups = {str(name) for name in values if str(name).endswith("_group")}
            overridden |= groups - _causes(model, list(constants))
        outcomes = result["prior_predictive"].dataset[model.task.outcome].values.ravel()
        return model.with_outcomes(outcomes), values.drop_vars(overridden)


def _causes(model: Model, given: list[Any]) -> set[str]:
    """The variables that the trials depend on, looking no further back than the `given` ones."""
    pymc_model = model.pymc_model
    free = [pymc_model[name] for name, source in model.sources.items() if source.fixed is None]
    return {v.name for v in ancestors(free, given) if pymc_model.named_vars.get(v.name) is v}


def _true_values(name: str, value: Any, coords: dict[str, Any]) -> Any:
    shape = tuple(map(len, coords.values()))
    if isinstance(value, Mapping) and len(coords) == 1:
        (labels,) = coords.values()
        if set(value) != set(labels):
            raise ValueError(f"The truth of {name} needs a value for each of {list(labels)}.")
        value = [value[label] for label in labels]
    try:
        values = np.array(np.broadcast_to(np.asarray(value, dtype=float), shape))
    except TypeError, ValueError:
        raise ValueError(f"The truth of {name} must be a number or an array of shape {shape}.") from None
    kind, low, high = PARAMETERS.get(name.removesuffix("_group")), -np.inf, np.inf
    if kind or name.endswith(("_sd", "_roughness", "prior_weights")):
        low, high = kind.domain if kind else (0.0, np.inf)
    if not (np.isfinite(values) & (low <= values) & (values <= high)).all():
        raise ValueError(f"The truth of {name} must be finite, from {low:g} to {high:g}; not {value!r}.")
    return values / values.sum(axis=-1, keepdims=True) if name == "prior_weights" else values


def _only_draw(draws: xr.Dataset) -> xr.Dataset:
    return draws.isel(chain=0, draw=0, drop=True)


@dataclass(frozen=True, eq=False)
class FromResult:
    """For each data set, one of a result's draws, answering the model's trials."""

    model: Model
    attrs: dict[str, Any]
    draws: xr.Dataset
    incomparable: list[str]

    @classmethod
    def of(cls, model: Model, result: xr.DataTree) -> FromResult:
        fitted = Fitted(result).thinned(_POSTERIOR_DRAWS)
        if fitted.task.outcome != model.task.outcome:
            raise ValueError(f"truth is a result of another task: its trials have a {fitted.task.outcome}.")
        _require_same_range(model, getattr(fitted.task, "stimulus_range", None))
        same_lattice = all(fitted.sources.get(name) == model.sources.get(name) for name in EXTENT)
        of_lattice = [str(name) for name in fitted.draws if str(name).startswith("prior_")]
        weights = [name for name in of_lattice if name.removesuffix("_group") not in MOMENTS]
        attrs = {name: result.attrs[name] for name in ("bayesobs_format", "model")}
        return cls(model, attrs, fitted.draws.compute(), [] if same_lattice else weights)

    def simulate(self, rng: np.random.Generator) -> tuple[Model, xr.Dataset]:
        draw = self.draws.isel({dim: [rng.integers(self.draws.sizes[dim])] for dim in ("chain", "draw")})
        fitted = Fitted(xr.DataTree.from_dict({"/": xr.Dataset(attrs=self.attrs), "posterior": draw}))
        outcomes = fitted.simulate(self.model.table, rng).values.ravel()
        return self.model.with_outcomes(outcomes), _only_draw(draw).drop_vars(self.incomparable)


@dataclass(frozen=True, eq=False)
class FromObserver:
    """One observer for every data set, subject and condition."""

    model: Model
    observer: Observer | TwoToneObserver

    def __post_init__(self) -> None:
        if isinstance(self.observer, Observer) != (self.model.task.outcome == "response"):
            raise ValueError(f"A {type(self.observer).__name__} cannot give a {self.model.task.outcome}.")
        if isinstance(self.observer, Observer):
            _require_same_range(self.model, self.observer.mapping.stimulus_range)

    def simulate(self, rng: np.random.Generator) -> tuple[Model, xr.Dataset]:
        task, table = self.model.task, self.model.table
        answered = table[table[task.outcome].notna()]
        simulate: Any = self.observer.simulate
        trials = simulate(*(answered[column].to_numpy() for column in task.stimuli), seed=rng)
        values = _values_of(self.observer)
        both = values | {f"{name}_group": value for name, value in values.items()}
        return self.model.with_outcomes(trials[task.outcome]), xr.Dataset(both)


def _values_of(observer: Observer | TwoToneObserver) -> dict[str, float]:
    if isinstance(observer, TwoToneObserver):
        return {name: value for name, value in vars(observer).items() if isinstance(value, float)}
    values = parameter_values(observer)
    if observer.prior:
        values |= dict(zip(MOMENTS, observer.prior.moments(observer.mapping), strict=True))
    return values


def _require_same_range(model: Model, span: tuple[float, float] | None) -> None:
    own = getattr(model.task, "stimulus_range", None)
    if span is not None and own is not None and not np.allclose(span, own, rtol=1e-9, atol=0):
        raise ValueError(
            f"The truth's stimulus range is {span} and the model's is {own}, so their internal units differ. "
            f"Build the model with stimulus_range={span}."
        )
