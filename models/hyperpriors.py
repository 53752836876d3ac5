"""Hyperpriors as PyMC variables: the defaults, users' own, and subjects' departures from a group."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pymc.printing import str_for_dist
from pytensor.tensor.random.op import RandomVariable

from bayesobs.models.parameters import Kind
from bayesobs.ops.jit import Floats

# A Gamma of this shape keeps an SD off zero, where few subjects would leave a funnel, but allows it to be small.
_SD_SHAPE = 2.0


def is_distribution(value: Any) -> bool:
    owner = getattr(value, "owner", None)
    return owner is not None and isinstance(owner.op, RandomVariable | SymbolicRandomVariable)


def check_distribution(name: str, value: Any) -> None:
    if not is_distribution(value) or value.name is not None or value.dtype != "float64":
        raise ValueError(
            f"The hyperprior of {name} must be a continuous PyMC distribution made with .dist(), "
            f"such as pm.HalfNormal.dist(1), not {value!r}."
        )


def _support(distribution: Any) -> tuple[float, float]:
    transform = pm.distributions.transforms._default_transform(distribution.owner.op, distribution)
    if transform is None:
        return -math.inf, math.inf
    far = pt.ones_like(distribution.type.filter_variable(pt.zeros(distribution.type.shape))) * math.inf
    ends = [transform.backward(sign * far, *distribution.owner.inputs) for sign in (-1, 1)]
    low, high = (end.eval(mode="FAST_COMPILE") for end in ends)
    return float(np.min(low)), float(np.max(high))


def users_variable(
    name: str, distribution: Any, dims: tuple[str, ...], domain: tuple[Any, Any] = (-math.inf, math.inf)
) -> Any:
    """A copy of a user's distribution over `dims`, cut to the values that the parameter can take."""
    model = pm.modelcontext(None)
    shape = tuple(len(model.coords[dim]) for dim in dims)
    if distribution.type.shape != shape[len(shape) - distribution.ndim :]:
        raise ValueError(f"The hyperprior of {name} has shape {distribution.type.shape}, but needs () or {shape}.")
    batch = shape[: len(shape) - distribution.owner.op.ndim_supp]
    copy = change_dist_size(distribution, batch)
    (least, most), (low, high) = _support(distribution), domain
    moving = isinstance(low, pt.TensorVariable)
    if distribution.owner.op.ndim_supp == 0 and (moving or least < low or most > high):
        if not moving and (most <= low or least >= high):
            raise ValueError(f"The hyperprior of {name} has no mass from {low:g} to {high:g}, where it must lie.")
        ends = pt.maximum(low, least) if moving else max(low, least), min(high, most)
        lower, upper = (None if isinstance(end, float) and math.isinf(end) else end for end in ends)
        copy = pm.Truncated.dist(copy, lower=lower, upper=upper, size=batch)
    return model.register_rv(copy, name, dims=dims or None)


def base_variable(name: str, kind: Kind, hyperprior: Any, dims: tuple[str, ...], floor: Any = None) -> tuple[Any, Any]:
    """A parameter, or its group average, on the natural scale and on the link's."""
    link = kind.link
    if hyperprior is not None:
        natural = users_variable(name, hyperprior, dims, kind.domain if floor is None else (floor, kind.domain[1]))
        return natural, link.from_natural(natural)
    if link.bounds is not None:
        linked = pm.Normal(f"{name}_raw", dims=dims or None)
        return pm.Deterministic(name, link.to_natural(linked), dims=dims or None), linked
    family = {"log": pm.LogNormal, "logit": pm.LogitNormal, "identity": pm.Normal}[link.axis]
    # PyMC gives LogitNormal no transform of its own.
    options = {"default_transform": pm.distributions.transforms.logodds} if link.axis == "logit" else {}
    natural = family(name, float(link.from_natural(kind.centre)), kind.spread, dims=dims or None, **options)
    return natural, link.from_natural(natural)


def sd_variable(name: str, hyperprior: Any, mean: Any, dims: tuple[str, ...] = ()) -> Any:
    if hyperprior is not None:
        return users_variable(name, hyperprior, dims, (0.0, math.inf))
    return pm.Gamma(name, _SD_SHAPE, (_SD_SHAPE / mean), dims=dims or None)


def departures(name: str, sd: Any, usual_sd: float, anchor: Any, precision: Floats, dims: tuple[str, ...]) -> Any:
    """Normal(0, sd) variables, each in the form that suits the `precision` that the data give it.

    With much, it is best to sample the departure plus `anchor`, the group's value; with little, the
    departure over `sd`. This moves smoothly between the two.
    """
    centring = 1.0 - 1.0 / (1.0 + precision * usual_sd**2)
    if centring.max() < 0.1:
        return sd * pm.Normal(name, dims=dims or None)
    shift, width = centring * anchor / usual_sd, pt.exp(centring * pt.log(sd / usual_sd))
    # PyTensor 3.4 can draw a batch only if the first parameter varies whenever the second does.
    return sd / width * (pm.Normal(name, shift + 0.0 * width, width, dims=dims or None) - shift)


def guided_normal(name: str, mean: Any, sd: Any, guess: Any, precision: Any, dims: tuple[str, ...]) -> Any:
    """Normal(mean, sd) variables, sampled as distances from where data that say `guess` would leave them."""
    variance = 1.0 / (1.0 / sd**2 + precision)
    centre, width = mean + variance * precision * (guess - mean), pt.sqrt(variance)
    return centre + width * pm.Normal(name, (mean - centre) / width, sd / width, dims=dims or None)


def describe_distribution(distribution: Any) -> str:
    return str_for_dist(distribution).split("~")[-1].strip()


def describe_base(kind: Kind, hyperprior: Any) -> str:
    link = kind.link
    within = "" if link.bounds is None else f" from {link.bounds[0]:.3g} to {link.bounds[1]:.3g}"
    if hyperprior is not None:
        return describe_distribution(hyperprior) + within
    if link.bounds is not None:
        return {"log": "log-uniform", "kurtosis": "uniform in √(κ + 2)"}.get(link.axis, "uniform") + within
    if link.axis == "identity":
        return f"Normal({kind.centre:.3g}, {kind.spread:.3g})"
    return f"{link.axis.capitalize()}Normal(median {kind.centre:.3g}, {kind.spread:.3g})"


def describe_sd(hyperprior: Any, mean: float) -> str:
    return f"Gamma(shape {_SD_SHAPE:g}, mean {mean:.3g})" if hyperprior is None else describe_distribution(hyperprior)
