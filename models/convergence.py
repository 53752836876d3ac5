"""Whether chains can be trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

MAX_R_HAT, MIN_ESS, MAX_DIVERGENT = 1.01, 400, 0.01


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
        for name, variable in posterior.items():
            values = np.moveaxis(variable.values.reshape(*variable.shape[:2], -1), 2, 0)
            values = values[np.ptp(values, axis=(1, 2)) != 0]
            if values.shape[2] < 4 or not len(values):
                continue
            # One chain can still disagree with itself.
            halves = values if values.shape[1] > 1 else values[..., : values.shape[2] // 2 * 2]
            halves = halves.reshape(len(values), max(values.shape[1], 2), -1)
            r_hat = max(r_hat, (float(np.nan_to_num(array_stats.rhat(halves), nan=np.inf).max()), str(name)))
            ess = min(ess, (float(np.nan_to_num(array_stats.ess(values, method="bulk")).min()), str(name)))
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


def may_have_mixed(points: np.ndarray, suspects: int = 10) -> bool:
    """A quick test of draws of shape (chains, draws, variables): only those whose batch means vary most."""
    chains, length, _ = points.shape
    batches = points[:, : length // 10 * 10].reshape(chains * 10, length // 10, -1).mean(axis=1)
    slowest = np.argsort(batches.var(axis=0) / points.var(axis=(0, 1)).clip(1e-300))[-suspects:]
    draws = xr.Dataset({"point": (("chain", "draw", "variable"), points[:, :, slowest])})
    return Convergence.of(draws, xr.DataArray(0.0)).mixed
