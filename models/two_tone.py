"""One concrete two-tone observer (Raviv, Ahissar & Loewenstein 2012)."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesobs.ops.jit import Floats
from bayesobs.ops.kernel_op import run
from bayesobs.ops.two_tone import two_tone_logp

_LARGEST = 1e50


@dataclass(frozen=True)
class TwoToneObserver:
    """A listener who measures each tone's log frequency with Gaussian noise, and has a Gaussian prior on it.

    Every parameter but `lapse` is in natural logs of the stimulus. A prior is (mean, SD); its SD may be 0,
    for a tone that never varies, or infinite, for no prior. `lapse` is the rate of coin flips, and `bias`
    is added to the second percept's lead over the first. Without `log_scale`, everything is in the
    stimulus's own units instead.
    """

    first_sd: float
    second_sd: float
    first_prior: tuple[float, float]
    second_prior: tuple[float, float]
    lapse: float = 0.0
    bias: float = 0.0
    log_scale: bool = True

    def __post_init__(self) -> None:
        checked = {
            "first_sd": _number("first_sd", self.first_sd, math.ulp(0), _LARGEST, "positive and finite"),
            "second_sd": _number("second_sd", self.second_sd, math.ulp(0), _LARGEST, "positive and finite"),
            "first_prior": _prior("first_prior", self.first_prior),
            "second_prior": _prior("second_prior", self.second_prior),
            "lapse": _number("lapse", self.lapse, 0, 1, "from 0 to 1"),
            "bias": _number("bias", self.bias, -_LARGEST, _LARGEST, "finite"),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def p_first(self, f1: ArrayLike, f2: ArrayLike) -> Floats:
        """The probability of answering "the first was higher", for log frequencies that broadcast."""
        first, second = pair_of(f1=f1, f2=f2)
        row = [self.first_sd, self.second_sd, *self.first_prior, *self.second_prior, self.bias, self.lapse]
        data = [first.ravel(), second.ravel(), np.zeros(first.size)]
        logp, _ = run(two_tone_logp, [row], [], data, np.arange(first.size), [0, first.size])
        return np.exp(logp.reshape(first.shape))

    def simulate(self, first: ArrayLike, second: ArrayLike, *, seed: Any = None) -> pd.DataFrame:
        """A trial for each pair of stimuli, in task units such as Hz. `choice` is 1 for "second higher"."""
        f1, f2 = (values.ravel() for values in pair_of(first=first, second=second))
        if self.log_scale:
            require_positive(first=f1, second=f2)
        t1, t2 = np.log([f1, f2]) if self.log_scale else (f1, f2)
        rng = np.random.default_rng(seed)
        percept1 = _percept(rng.normal(t1, self.first_sd), self.first_sd, *self.first_prior)
        percept2 = _percept(rng.normal(t2, self.second_sd), self.second_sd, *self.second_prior)
        lead = percept2 - percept1 + self.bias
        guessed = (rng.random(len(lead)) < self.lapse) | (lead == 0)
        return trial_frame(f1, f2, np.where(guessed, rng.random(len(lead)) < 0.5, lead > 0))


def trial_frame(first: Floats, second: Floats, chose_second: Any) -> pd.DataFrame:
    trial, choice = np.arange(1, len(first) + 1), chose_second.astype(np.int64)
    return pd.DataFrame({"trial": trial, "first": first, "second": second, "choice": choice})


def require_positive(**stimuli: Floats) -> None:
    for name, values in stimuli.items():
        if (values <= 0).any():
            raise ValueError(f"{name} must hold positive stimuli, not logs; got {values.min():g}.")


def _percept(measurement: Floats, sd: float, prior_mean: float, prior_sd: float) -> Floats:
    """The posterior mean."""
    reliance = math.cos(math.atan2(sd, prior_sd)) ** 2 if prior_sd else 0.0
    return prior_mean + reliance * (measurement - prior_mean)


def _number(name: str, value: Any, low: float, high: float, requirement: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number, {requirement}; got {value!r}.")
    return float(value)


def _prior(name: str, prior: Any) -> tuple[float, float]:
    try:
        mean, sd = prior
    except TypeError, ValueError:
        raise ValueError(f"{name} must be (mean, sd) of the log stimulus; got {prior!r}.") from None
    return (
        _number(f"The mean of {name}", mean, -_LARGEST, _LARGEST, "finite"),
        _number(f"The SD of {name}", sd, 0, math.inf, "0 or more"),
    )


def pair_of(**given: ArrayLike) -> tuple[Floats, ...]:
    """Finite arrays of one shape."""
    arrays = []
    for name, values in given.items():
        try:
            arrays.append(np.asarray(values, dtype=np.float64))
        except TypeError, ValueError:
            raise ValueError(f"{name} must hold numbers.") from None
        if not (np.abs(arrays[-1]) <= _LARGEST).all():
            raise ValueError(f"{name} must hold finite numbers.")
    try:
        return tuple(np.broadcast_arrays(*arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(f"{' and '.join(given)} have shapes {shapes}, which do not broadcast.") from None
