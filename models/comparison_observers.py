"""The memory rival and the full observer of two intervals, each as one concrete observer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesobs.models.components import LatticePrior, Mapping
from bayesobs.models.requirements import require
from bayesobs.models.two_tone import pair_of, require_positive, trial_frame
from bayesobs.ops.choice import choice_logp
from bayesobs.ops.jit import Floats
from bayesobs.ops.kernel_op import run
from bayesobs.ops.memory import memory_logp

type Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class MemoryObserver:
    """An observer with no prior, who compares the second stimulus with a trace of the first ones so far.

    The trace keeps a share `memory` of itself on each trial. `readout_sd` and `bias` are in natural logs of
    the stimulus or, without `log_scale`, in its own units.
    """

    readout_sd: float
    memory: float
    lapse: float = 0.0
    bias: float = 0.0
    log_scale: bool = True

    def __post_init__(self) -> None:
        require("readout_sd", self.readout_sd, 1e-40)
        require("memory", self.memory, 0.0, 1.0)
        require("lapse", self.lapse, 0.0, 1.0)
        require("bias", self.bias, -1e50, 1e50)

    def p_first(self, f1: ArrayLike, f2: ArrayLike) -> Floats:
        """The probability of "first" on each trial of one block, for log stimuli in the order shown."""
        first, second = pair_of(f1=f1, f2=f2)
        if first.ndim > 1:
            raise ValueError("f1 and f2 must be one sequence of trials.")
        place = np.arange(first.size)
        row, shown = [self.readout_sd, self.memory, self.bias, self.lapse], np.r_[first, place == 0]
        logp, _ = run(memory_logp, [row], shown, [place, second.ravel(), 0 * place], place, [0, first.size])
        return np.exp(logp.reshape(first.shape))

    def simulate(self, first: ArrayLike, second: ArrayLike, *, seed: Seed = None) -> pd.DataFrame:
        """One block of trials, for stimuli in task units."""
        f1, f2 = (values.ravel() for values in pair_of(first=first, second=second))
        if self.log_scale:
            require_positive(first=f1, second=f2)
        p_first = self.p_first(*(np.log([f1, f2]) if self.log_scale else (f1, f2)))
        return trial_frame(f1, f2, np.random.default_rng(seed).random(len(f1)) >= p_first)


@dataclass(frozen=True)
class ComparisonObserver:
    """The full observer: it measures two stimuli through one mapping, and has one lattice prior for both.

    The SDs and `bias`, which favours "second", are in internal units. The observer assumes its true noise,
    unless given likelihood SDs of its own.
    """

    mapping: Mapping
    prior: LatticePrior
    first_sd: float
    second_sd: float
    lapse: float = 0.0
    bias: float = 0.0
    first_likelihood_sd: float | None = None
    second_likelihood_sd: float | None = None

    def __post_init__(self) -> None:
        for name, kind in ("mapping", Mapping), ("prior", LatticePrior):
            if not isinstance(getattr(self, name), kind):
                raise ValueError(f"{name} must be a {kind.__name__}, not {getattr(self, name)!r}.")
        names = "first_sd", "second_sd", "first_likelihood_sd", "second_likelihood_sd"
        for name, value in zip(names, self.sds, strict=True):
            require(name, value, 1e-5, 1e5)
        require("lapse", self.lapse, 0.0, 1.0)
        require("bias", self.bias, -1e5, 1e5)

    @property
    def sds(self) -> list[float]:
        """The two intervals' true SDs, then the two that the observer assumes."""
        true, assumed = [self.first_sd, self.second_sd], [self.first_likelihood_sd, self.second_likelihood_sd]
        return true + [sd if own is None else own for sd, own in zip(true, assumed, strict=True)]

    def p_first(self, first: ArrayLike, second: ArrayLike) -> Floats:
        """The probability of answering "first", for stimuli in task units that broadcast."""
        s1, s2 = pair_of(first=first, second=second)
        require_positive(first=s1, second=s2)
        prior = self.prior.row(self.mapping)[0]
        row = np.r_[prior[:2], self.sds, self.bias, self.lapse, prior[2:]]
        data, order = [s1.ravel(), s2.ravel(), np.zeros(s1.size)], np.lexsort([s2.ravel(), s1.ravel()])
        logp, _ = run(choice_logp, [row], [*self.mapping.stimulus_range, 1.0], data, order, [0, s1.size])
        if np.isnan(logp).any():
            raise ValueError("The observer cannot be evaluated at these stimuli: they span too many noise SDs.")
        return np.exp(logp.reshape(s1.shape)).clip(max=1.0)

    def simulate(self, first: ArrayLike, second: ArrayLike, *, seed: Seed = None) -> pd.DataFrame:
        """A trial for each pair of stimuli. `choice` is 1 for "second larger"."""
        s1, s2 = (values.ravel() for values in pair_of(first=first, second=second))
        return trial_frame(s1, s2, np.random.default_rng(seed).random(len(s1)) >= self.p_first(s1, s2))
