"""The parts of an observer: its mapping, shapes, prior and report noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from scipy.stats import norm

from bayesobs.models.requirements import finite_list, positive_range, require, require_count
from bayesobs.ops import prior
from bayesobs.ops.cells import numbers
from bayesobs.ops.jit import Floats
from bayesobs.ops.layout import MAX_COMPONENTS
from bayesobs.ops.mapping import map_values
from bayesobs.ops.responses import PAPER_REACH
from bayesobs.ops.shapes import check_moments, unit_mixtures


def _set(instance: object, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(instance, name, value)


def _weights(name: str, values: Any) -> Floats:
    weights = finite_list(name, values)
    if weights.min() < 0 or weights.sum() == 0:
        raise ValueError(f"{name} must not be negative, nor all zero.")
    return finite_list(name, weights / weights.sum())


class _EqualByValue:
    """Equality and hashing for dataclasses that hold read-only arrays."""

    def _key(self) -> tuple[Any, ...]:
        return tuple(v.tobytes() if isinstance(v, np.ndarray) else v for v in vars(self).values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True)
class Mapping:
    """f(s) = A ln(1 + (s/scale)^exponent) + B, which takes `stimulus_range` to [−1, 1].

    A scale of 0 is logarithmic (Weber's law). An infinite scale is a power law, linear for exponent 1.
    """

    stimulus_range: tuple[float, float]
    scale: float = 0.0
    exponent: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.scale, float) and self.scale == math.inf):
            require("The mapping's scale", self.scale, 0.0)
        require("The mapping's exponent", self.exponent, 0.05, 20.0)
        span = positive_range("stimulus_range", self.stimulus_range)
        _set(self, stimulus_range=span, scale=float(self.scale), exponent=float(self.exponent))

    def _map(self, values: ArrayLike, inverse: bool) -> Floats:
        given = np.array(numbers("internal" if inverse else "stimulus", values), order="C")
        if not np.isfinite(given).all() or (not inverse and (given < 0).any()):
            raise ValueError("The mapping takes finite values, and no negative stimulus.")
        parameters = np.array([self.scale]), np.array([self.exponent])
        return map_values(*parameters, *self.stimulus_range, given.reshape(1, -1), inverse).reshape(2, *given.shape)

    def __call__(self, stimulus: ArrayLike) -> Floats:
        return self._map(stimulus, inverse=False)[0]

    def slope(self, stimulus: ArrayLike) -> Floats:
        """f′(s)."""
        return self._map(stimulus, inverse=False)[1]

    def inverse(self, internal: ArrayLike) -> Floats:
        """f⁻¹(t), which is 0 below f(0)."""
        return self._map(internal, inverse=True)[0]

    def weber_unit(self, stimulus: ArrayLike | None = None) -> Floats:
        """s f′(s), the internal SD for a Weber fraction of 1. By default at the range's geometric mean."""
        at = np.sqrt(np.prod(self.stimulus_range)) if stimulus is None else numbers("stimulus", stimulus)
        if not np.all(at > 0):
            raise ValueError("Only positive stimuli have a Weber fraction.")
        return at * self.slope(at)


@dataclass(frozen=True, eq=False)
class Mixture(_EqualByValue):
    """A mixture of Gaussians in internal units, taken as given."""

    weights: Floats
    means: Floats
    sds: Floats

    def __post_init__(self) -> None:
        weights = _weights("A mixture's weights", self.weights)
        means, sds = finite_list("A mixture's means", self.means), finite_list("A mixture's sds", self.sds)
        if not len(weights) == len(means) == len(sds) or min(sds) <= 0:
            raise ValueError("A mixture needs as many weights as means and sds, and positive sds.")
        _set(self, weights=weights, means=means, sds=sds)

    def _moment(self, order: int) -> float:
        means = self.means - np.dot(self.weights, self.means)
        return float(np.dot(self.weights, norm.moment(order, means, self.sds)))

    @property
    def sd(self) -> float:
        return math.sqrt(self._moment(2))

    @property
    def skew(self) -> float:
        return self._moment(3) / self.sd**3

    @property
    def kurtosis(self) -> float:
        return self._moment(4) / self.sd**4 - 3.0

    def pdf(self, x: ArrayLike) -> Floats:
        return norm.pdf(np.asarray(x, dtype=float)[..., None], self.means, self.sds) @ self.weights


@dataclass(frozen=True)
class Shape:
    """A one-peaked distribution with mean 0, given by its SD, skewness and excess kurtosis."""

    sd: float
    skew: float = 0.0
    kurtosis: float = 0.0

    def __post_init__(self) -> None:
        require("A shape's sd", self.sd, 0.0, above=True)
        require("A shape's skew", self.skew)
        require("A shape's kurtosis", self.kurtosis)
        check_moments(self.skew, self.kurtosis)
        _set(self, sd=float(self.sd), skew=float(self.skew), kurtosis=float(self.kurtosis))

    @classmethod
    def from_weber(
        cls, fraction: float, mapping: Mapping, stimulus: float | None = None, skew: float = 0.0, kurtosis: float = 0.0
    ) -> Self:
        """The noise with this Weber fraction at `stimulus`, by default the geometric mean of the range."""
        require("The Weber fraction", fraction, 0.0, above=True)
        return cls(fraction * float(mapping.weber_unit(stimulus)), skew, kurtosis)

    def mixture(self, *, mode_at_zero: bool = False) -> Mixture:
        """Two Gaussians with these moments, and close to the greatest entropy that two can have."""
        weights, means, sds = unit_mixtures(self.skew, self.kurtosis, mode_at_zero=mode_at_zero).reshape(3, 2)
        return Mixture(weights, self.sd * means, self.sd * sds)


@dataclass(frozen=True, eq=False)
class LatticePrior(_EqualByValue):
    """Weights on evenly spaced Gaussians in internal space, each as wide as the spacing.

    The lattice covers the task-space `range` and runs past each end: by `margin` internal units or,
    by default, a quarter of the range's width.
    """

    weights: Floats
    range: tuple[float, float]
    margin: float | None = None

    def __post_init__(self) -> None:
        if self.margin is not None:
            require("The prior's margin", self.margin, 0.0)
        weights = _weights("The prior's weights", self.weights)
        if len(weights) < 2:
            raise ValueError("A lattice prior needs at least two weights.")
        span = positive_range("The prior's range", self.range, strict=not self.margin)
        _set(self, weights=weights, range=span)

    @classmethod
    def from_density(
        cls,
        density: Callable[[Floats], ArrayLike],
        range: tuple[float, float],
        mapping: Mapping | None = None,
        *,
        components: int = 15,
        margin: float | None = None,
    ) -> Self:
        """The non-negative weights that best fit a task-space density, which need not be normalised.

        The lattice lies in the space of `mapping`, which should be the observer's: logarithmic by default.
        """
        require_count("components", components, 2, MAX_COMPONENTS)
        mapping = Mapping(range) if mapping is None else mapping
        if not isinstance(mapping, Mapping):
            raise ValueError(f"mapping must be a Mapping, not {mapping!r}.")
        means = cls(np.ones(components), range, margin).means(mapping)
        spacing = means[1] - means[0]
        t = np.linspace(means[0], means[-1], 40 * components)
        t = t[mapping.inverse(t) > 0]
        stimuli = mapping.inverse(t)
        if not callable(density) or (values := numbers("density", density(stimuli))).shape not in ((), t.shape):
            raise ValueError("density must be a function that gives one value for each of an array of stimuli.")
        target = values / mapping.slope(stimuli)
        if not (np.isfinite(target).all() and target.min() >= 0 and target.max() > 0):
            raise ValueError("density must be finite and not negative over the lattice, and somewhere positive.")
        basis = norm.pdf(t[:, None], means, spacing)
        return cls(nnls(basis, target / target.max(), maxiter=100 * components)[0], range, margin)

    @classmethod
    def uniform(
        cls,
        range: tuple[float, float],
        mapping: Mapping | None = None,
        *,
        components: int = 15,
        margin: float | None = None,
    ) -> Self:
        """The lattice's best fit to a uniform distribution over `range` in task space."""
        low, high = positive_range("The prior's range", range)
        return cls.from_density(
            lambda s: (low <= s) & (s <= high), range, mapping, components=components, margin=margin
        )

    @property
    def extent(self) -> tuple[float, float, float, float]:
        return (*self.range, PAPER_REACH, 0.0) if self.margin is None else (*self.range, 0.0, self.margin)

    def row(self, mapping: Mapping) -> Floats:
        """The prior as `bayesobs.ops.prior` takes it."""
        with np.errstate(divide="ignore"):
            return np.array([[mapping.scale, mapping.exponent, *self.extent, *np.log(self.weights)]])

    def means(self, mapping: Mapping) -> Floats:
        """The components' means in internal space."""
        first, spacing, _ = prior.lattice_means(self.row(mapping), *mapping.stimulus_range)[:, 0]
        return first + spacing * np.arange(len(self.weights))

    def pdf(self, stimulus: ArrayLike, mapping: Mapping) -> Floats:
        """The density in task space."""
        s = numbers("stimulus", stimulus)
        if not np.isfinite(s).all():
            raise ValueError("Every stimulus must be a finite number.")
        log_density = prior.log_density(self.row(mapping), mapping.stimulus_range, s.ravel()).reshape(s.shape)
        return np.where(s > 0, np.exp(log_density), 0.0)[()]

    def moments(self, mapping: Mapping) -> tuple[float, ...]:
        """Mean, SD, skewness and excess kurtosis in task space, over the positive part of the lattice."""
        return tuple(prior.moments(self.row(mapping), mapping.stimulus_range)[:, 0].tolist())


@dataclass(frozen=True)
class ReportNoise:
    """An estimate s becomes a response with mean gain × s + shift and variance sd² + (weber × s)²."""

    sd: float = 0.0
    weber: float = 0.0
    shift: float = 0.0
    gain: float = 1.0

    def __post_init__(self) -> None:
        require("The report's sd", self.sd, 0.0)
        require("The report's weber", self.weber, 0.0)
        require("The report's shift", self.shift)
        require("The report's gain", self.gain, 0.0, above=True)
