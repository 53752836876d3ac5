"""Every parameter's meaning, units, link and default hyperprior, and the long form of declaring one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bayesobs.models.links import Link
from bayesobs.ops.shapes import MAX_KURTOSIS, MAX_SKEW, least_kurtosis


@dataclass(frozen=True, eq=False)
class Param:
    """A free parameter, in full. `Param()` frees one with its default structure and hyperprior.

    Args:
        formula: Effects on the link scale, as in "1 + group + (1 | subject)". It is taken literally.
            None follows the model's `pooling`.
        hyperprior: A PyMC distribution for the value, or for the group's average one, on the natural scale.
        effects: A PyMC distribution for the formula's effects, on the link scale.
        sd: A PyMC distribution for the SDs of the formula's group terms, on the link scale.
        bounds: Limits that every value keeps to. Without a `hyperprior`, it is uniform between them: in
            the logarithm for a parameter with a log link, unless `axis` is "identity".
        by: Columns whose levels each have a value of their own, with nothing shared.
        axis: See `bounds`.
    """

    formula: str | None = None
    hyperprior: Any = None
    effects: Any = None
    sd: Any = None
    bounds: tuple[float, float] | None = None
    by: str | Sequence[str] = ()
    axis: str | None = None


@dataclass(frozen=True)
class Kind:
    """One row of the parameter table."""

    name: str
    symbol: str
    meaning: str
    link: Link
    centre: float = 0.0
    """The default hyperprior's median, in `unit`s."""
    spread: float = 1.0
    """Its SD on the link scale, and that of an effect."""
    between: float = 0.5
    """The mean of the hyperprior on the SD between subjects, on the link scale."""
    information: float = 0.0
    """Roughly what one trial tells, as a precision on the link scale. It affects only the sampler's speed."""
    unit: str = ""
    """The scale that the data give the defaults: "stimulus", "internal", "difference" or "spread"."""
    fixed: float | None = None
    """The value that it has unless freed. None is free by default."""
    limits: tuple[float, float] | None = None
    """The values that it may be fixed at, if not those that the link reaches."""

    def in_units(self, **units: float) -> Self:
        """With the defaults scaled to the data, as in `in_units(stimulus=0.8, internal=2.2)`."""
        size = units[self.unit] if self.unit else 1.0
        if self.link != Link("identity"):
            return replace(self, centre=self.centre * size)
        scaled = {name: getattr(self, name) * size for name in ("centre", "spread", "between")}
        return replace(self, information=self.information / size**2, **scaled)

    @property
    def domain(self) -> tuple[float, float]:
        reach = {"log": (0.0, math.inf), "logit": (0.0, 1.0)}.get(self.link.axis, (-math.inf, math.inf))
        return self.link.bounds or reach


_LOG, _LOGIT, _IDENTITY = Link("log"), Link("logit"), Link("identity")
_SKEW = Link("identity", (-MAX_SKEW, MAX_SKEW))
_KURTOSIS = Link("kurtosis", (least_kurtosis(0.0), MAX_KURTOSIS))
_EXPONENT = Link("log", (0.5, 2.0))
_INTERVALS = (1, "first"), (2, "second")
_WIDTHS, _ANY_EXPONENT = (1e-12, 1e12), (0.05, 20.0)


def _shape(stem: str, mark: str) -> list[Kind]:
    tails = f"where the {stem}'s kurtosis lies, from the least that its skew allows (0) to the most (1)"
    return [
        Kind(f"{stem}_skew", f"γ{mark}", f"skewness of the {stem}", _SKEW, fixed=0.0),
        Kind(f"{stem}_kurtosis", f"κ{mark}", f"excess kurtosis of the {stem}", _KURTOSIS, fixed=0.0),
        Kind(f"{stem}_tails", "", tails, Link("identity", (0.0, 1.0))),
    ]


# fmt: off
PARAMETERS = {kind.name: kind for kind in [
    # name, symbol, meaning, link, centre, spread, between, information, unit
    Kind("mapping_scale", "s0", "stimulus below which the mapping turns from logarithmic to a power law",
         _LOG, 0.3, 1.5, 0.5, 0.0003, "stimulus"),
    Kind("mapping_exponent", "d", "exponent of that power law", _EXPONENT, fixed=1.0, limits=_ANY_EXPONENT),
    Kind("noise_sd", "σ", "SD of the sensory noise", _LOG, 0.15, 0.8, 0.3, 0.1, "internal", limits=_WIDTHS),
    Kind("weber_fraction", "w", "that noise as a share of the stimulus, at the range's geometric mean",
         _LOG, 0.15, 0.8, 0.3, 0.1, limits=_WIDTHS),
    *_shape("noise", ""),
    Kind("likelihood_sd", "σ̃", "SD of the noise that the observer assumes",
         _LOG, 0.15, 0.8, 0.3, 0.01, "internal", limits=_WIDTHS),
    *_shape("likelihood", "̃"),
    Kind("loss_sd", "σℓ", "width of the loss", _LOG, 0.3, 1.0, 0.5, 0.0, "internal", limits=_WIDTHS),
    *_shape("loss", "ℓ"),
    Kind("loss_scale", "s0ℓ", "s0 of the space in which the loss is measured",
         _LOG, 0.3, 1.5, 0.5, 0.0, "stimulus"),
    Kind("loss_exponent", "dℓ", "d of that space", _EXPONENT, fixed=1.0, limits=_ANY_EXPONENT),
    Kind("report_sd", "ρ0", "constant part of the report noise", _LOG, 0.03, 1.0, 0.5, 0.001, "stimulus"),
    Kind("report_weber", "ρ1", "part of the report noise that grows with the estimate",
         _LOG, 0.07, 0.8, 0.4, 0.005),
    Kind("report_shift", "b", "constant added to every response", _IDENTITY, 0.0, 0.075, 0.04, 0.3, "stimulus"),
    Kind("report_gain", "g", "factor on every estimate", _LOG, 1.0, 0.2, 0.1, 1.0, fixed=1.0, limits=_WIDTHS),
    Kind("lapse", "λ", "share of trials on which the stimulus is ignored", _LOGIT, 0.01, 1.2, 0.8, 0.001),
    Kind("outlier", "ε", "share of responses that are slips", _LOGIT, 0.005, 1.2, 0.8, 0.002),
    # Two intervals.
    *(Kind(f"{interval}_sd", f"σ{i}", f"SD of the noise in the {interval} interval",
           _LOG, 0.6, 1.2, 0.5, 0.05, "difference", limits=_WIDTHS) for i, interval in _INTERVALS),
    Kind("noise_ratio", "σ1/σ2", "the first interval's noise over the second's",
         _LOG, 1.0, 1.2, 0.3, 0.002, limits=(1e-6, 1e6)),
    *(Kind(f"{interval}_prior_mean", f"m{i}", f"mean of the {interval} interval's Gaussian prior",
           _IDENTITY, 0.0, 1.5, 0.5, 0.01, "spread") for i, interval in _INTERVALS),
    *(Kind(f"{interval}_prior_sd", f"√v{i}", f"SD of the {interval} interval's Gaussian prior",
           _LOG, 1.0, 1.0, 0.4, 0.005, "spread") for i, interval in _INTERVALS),
    Kind("readout_sd", "σ", "SD of the noise in comparing with the memory trace",
         _LOG, 0.85, 1.2, 0.5, 0.1, "difference", limits=_WIDTHS),
    Kind("memory", "η", "share of the memory trace that outlasts a trial", _LOGIT, 0.1, 1.5, 0.8, 0.01),
    Kind("bias", "b", "constant added to the second percept's lead",
         _IDENTITY, 0.0, 0.5, 0.25, 0.3, "difference", fixed=0.0),
    Kind("choice_lapse", "λ", "`lapse` in a comparison: the share of choices that are coin flips",
         _LOGIT, 0.02, 1.2, 0.8, 0.002),
]}
# fmt: on
