"""One concrete estimation observer."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesobs.models.components import LatticePrior, Mapping, Mixture, ReportNoise, Shape
from bayesobs.models.requirements import require
from bayesobs.ops import responses
from bayesobs.ops.cells import numbers
from bayesobs.ops.jit import Floats
from bayesobs.ops.quadrature import MAX_NODES

# A single observer is cheap, so it is integrated more finely than a sampler needs.
_REFINEMENT = 1.3


@dataclass(frozen=True)
class Observer:
    """An observer who senses a stimulus, weighs it against a prior, and reports the estimate of least loss.

    Args:
        mapping: From task space to the internal space, in whose units every shape is given.
        noise: The measurement's distribution about the mapped stimulus.
        prior: The observer's belief. None is no prior at all.
        loss: An inverted shape of the error. A wide one gives the posterior mean, a narrow one its mode.
        likelihood: The noise that the observer assumes. None is the true noise.
        report: What happens to an estimate on its way to a response.
        lapse: How often the estimate is drawn from the prior instead.
        outlier: How often the response is a slip that has nothing to do with the trial.
        loss_mapping: The space in which the error is measured: another mapping, or "task". None is `mapping`.

    The methods broadcast their arguments as NumPy does.
    """

    mapping: Mapping
    noise: Shape | Mixture
    prior: LatticePrior | None = None
    loss: Shape | Mixture = field(default_factory=lambda: Shape(1.0))
    likelihood: Shape | Mixture | None = None
    report: ReportNoise = field(default_factory=ReportNoise)
    lapse: float = 0.0
    outlier: float = 0.0
    loss_mapping: Mapping | None = None

    def __post_init__(self) -> None:
        if self.loss_mapping == "task" and isinstance(self.mapping, Mapping):
            object.__setattr__(self, "loss_mapping", Mapping(self.mapping.stimulus_range, np.inf))
        kinds_wanted: dict[str, Any] = {part.name: part.type for part in fields(self)}
        for name, kind in kinds_wanted.items():
            if kind is not float and not isinstance(getattr(self, name), kind):
                kinds = " or ".join(k.__name__.removesuffix("Type") for k in getattr(kind, "__args__", [kind]))
                raise ValueError(f"An observer's {name} must be a {kinds}, not {getattr(self, name)!r}.")
        require("lapse", self.lapse, 0.0, 1.0)
        require("outlier", self.outlier, 0.0, 1.0)
        if self.loss_mapping and self.loss_mapping.stimulus_range != self.mapping.stimulus_range:
            raise ValueError("loss_mapping must have the same stimulus_range as mapping.")
        _ = self.kernel_form  # Whatever the kernel cannot take is refused now.

    @cached_property
    def kernel_form(self) -> responses.Observers:
        """The observer as the functions of `bayesobs.ops` take it."""
        parts: dict[str, Any] = {f"report_{name}": value for name, value in vars(self.report).items()}
        for name, shape in (("noise", self.noise), ("likelihood", self.likelihood or self.noise), ("loss", self.loss)):
            parts[f"{name}_sd"], parts[f"{name}_shape"] = _kernel_shape(shape)
        if self.prior:
            parts |= {"prior_weights": self.prior.weights, "prior_range": self.prior.range}
            parts["prior_margin"] = self.prior.margin
        if self.loss_mapping:
            parts |= {"loss_scale": self.loss_mapping.scale, "loss_exponent": self.loss_mapping.exponent}
        return responses.observers(
            stimulus_range=self.mapping.stimulus_range,
            mapping_scale=self.mapping.scale,
            mapping_exponent=self.mapping.exponent,
            lapse=self.lapse,
            outlier=self.outlier,
            refinement=_REFINEMENT,
            **parts,
        )

    def weber_fraction(self, stimulus: ArrayLike | None = None) -> Floats:
        """The noise's SD as a share of the stimulus, by default at the geometric mean of the range."""
        return self.noise.sd / self.mapping.weber_unit(stimulus)

    def estimate(self, x: ArrayLike) -> Floats:
        """t*(x): the estimate of least expected loss for a measurement, both in internal space."""
        return _shaped(responses.optimal_estimate(self.kernel_form, x), np.shape(x))

    def response_logpdf(self, response: ArrayLike, stimulus: ArrayLike) -> Floats:
        """log p(response | stimulus). It does not fall below about −230."""
        if self.report.sd == self.report.weber == 0:
            raise ValueError("A response density needs report noise: give ReportNoise a positive sd or weber.")
        logp = responses.response_logp(self.kernel_form, response, stimulus)
        return _shaped(logp, np.broadcast_shapes(np.shape(response), np.shape(stimulus)))

    def response_pdf(self, response: ArrayLike, stimulus: ArrayLike) -> Floats:
        """p(response | stimulus)."""
        return np.exp(self.response_logpdf(response, stimulus))

    def response_moments(self, stimulus: ArrayLike) -> tuple[Floats, Floats]:
        """The mean and SD of the response to each stimulus, lapses and outliers included."""
        mean, sd = responses.arranged_moments(self.kernel_form, *self._arranged(stimulus))
        return _shaped(mean, np.shape(stimulus)), _shaped(sd, np.shape(stimulus))

    def simulate(self, stimuli: ArrayLike, seed: int | np.random.Generator | None = None) -> pd.DataFrame:
        """One trial for each stimulus, as a table that the models accept."""
        stimulus, order, starts = self._arranged(stimuli)
        response = responses.arranged_draws(self.kernel_form, np.random.default_rng(seed), stimulus, order, starts)
        trial = np.arange(1, len(stimulus) + 1)
        return pd.DataFrame({"trial": trial, "stimulus": stimulus, "response": _shaped(response, stimulus.shape)})

    def _arranged(self, stimuli: ArrayLike) -> tuple[Any, ...]:
        stimulus = numbers("stimulus", stimuli).ravel()
        return stimulus, *responses.arrange(self.kernel_form, None, stimulus)


def _kernel_shape(shape: Shape | Mixture) -> tuple[float, Any]:
    if isinstance(shape, Shape):
        return shape.sd, (responses.GAUSSIAN if shape.skew == shape.kurtosis == 0 else (shape.skew, shape.kurtosis))
    used = shape.weights > 0
    return 1.0, np.concatenate([shape.weights[used], shape.means[used], shape.sds[used]])


def _shaped(values: Floats, shape: tuple[int, ...]) -> Floats:
    if not np.isfinite(values).all():
        raise ValueError(
            f"The observer's noise or report noise is too small for this range of stimuli: integrating "
            f"it would take more than {MAX_NODES:,} nodes."
        )
    return values.reshape(shape)[()]
