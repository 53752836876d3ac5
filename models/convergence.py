"""Whether chains can be trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy import fft, special

from bayesobs.ops.jit import Floats

MAX_R_HAT, MIN_ESS, MAX_DIVERGENT = 1.01, 400, 0.01
_SUSPECTS, _AT_ONCE = 6, 64


class ConvergenceWarning(UserWarning):
    """The chains have not converged, so the posterior may be wrong."""


@dataclass(frozen=True)
class Convergence:
    """The worst figures over all variables, and which variables gave them."""

    r_hat: float
    r_hat_of: str
    ess: float
    ess_of: str
    divergent: float

    @classmethod
    def of(cls, posterior: xr.Dataset, diverging: xr.DataArray) -> Self:
        r_hat, ess = (-np.inf, ""), (np.inf, "")
        for name, values in _suspects(posterior):
            # One chain can still disagree with itself.
            halves = values if len(values) > 1 else values[:, : values.size // 2 * 2].reshape(2, -1)
            r_hat = max(r_hat, (float(np.nan_to_num(array_stats.rhat(halves), nan=np.inf)), name))
            ess = min(ess, (float(np.nan_to_num(array_stats.ess(values, method="bulk"))), name))
        if not ess[1]:
            r_hat, ess = (np.inf, "every variable"), (0.0, "every variable")
        return cls(*r_hat, *ess, float(diverging.mean()))

    @property
    def mixed(self) -> bool:
        return self.r_hat <= MAX_R_HAT and self.ess >= MIN_ESS

    @property
    def converged(self) -> bool:
        return self.mixed and self.divergent < MAX_DIVERGENT

    def problems(self) -> list[str]:
        checks = [
            (self.r_hat > MAX_R_HAT, f"the chains disagree on {self.r_hat_of} (R-hat {self.r_hat:.3f})"),
            (self.ess < MIN_ESS, f"{self.ess_of} has only {self.ess:.0f} effective draws"),
            (self.divergent >= MAX_DIVERGENT, f"{self.divergent:.1%} of the draws diverged"),
        ]
        return [words for failed, words in checks if failed]


def _suspects(posterior: xr.Dataset) -> list[tuple[str, Floats]]:
    """The few scalars that may have the worst figures. ArviZ takes milliseconds for each, and there may be 10⁴."""
    found, scores = [], []
    for name, variable in posterior.items():
        values = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), 2, 0)
        varying = np.flatnonzero(np.ptp(values, axis=(1, 2)) != 0) if values.shape[2] >= 4 else np.empty(0, int)
        found += [(str(name), values[i]) for i in varying]
        scores += [_badness(values[varying[i : i + _AT_ONCE]]) for i in range(0, len(varying), _AT_ONCE)]
    return [found[i] for i in np.unique(np.hstack(scores).argsort()[:, -_SUSPECTS:])] if found else []


def _badness(values: Floats) -> Floats:
    """Two rows, which rank (variables, chains, draws) nearly as R-hat and the autocorrelation time do."""
    half = values.shape[2] // 2
    split = np.concatenate([values[:, :, :half], values[:, :, -half:]], axis=1)
    bulk = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(1, 2), keepdims=True)))
    between = bulk.mean(axis=2).var(axis=1, ddof=1)
    spectrum = np.abs(fft.rfft(bulk - bulk.mean(axis=2, keepdims=True), 2 * half)) ** 2
    correlation = fft.irfft(spectrum.mean(axis=1))[:, : half // 2 * 2] / half + between[:, None]
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=1)
    return np.array([np.maximum(between, folded.mean(axis=2).var(axis=1, ddof=1)), pairs.clip(0).sum(axis=1)])


def _normal_scores(values: Floats) -> NDArray[np.float32]:
    order = values.reshape(len(values), -1).argsort()
    scores = np.empty(order.shape, np.float32)
    np.put_along_axis(scores, order, special.ndtri((np.arange(order.shape[1]) + 0.5) / order.shape[1]), axis=1)
    return scores.reshape(values.shape)
