"""Links: the unbounded scales on which effects add and subjects vary."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from scipy import special

from bayesobs.ops.cells import is_symbolic


@dataclass(frozen=True)
class Link:
    """An axis or, with bounds, the probit of the position between them along that axis.

    A standard normal on a bounded link is uniform along the axis. The kurtosis axis is √(κ + 2).
    """

    axis: str = "identity"  # Or "log", "logit" or "kurtosis".
    bounds: tuple[float, float] | None = None

    def from_natural(self, value: Any) -> Any:
        if self.bounds is None:
            return self._onto_axis(value)
        low, high = self._ends
        share = 2 * (self._onto_axis(value) - low) / (high - low) - 1
        return math.sqrt(2) * (pt if is_symbolic(value) else special).erfinv(share)

    def to_natural(self, linked: Any) -> Any:
        symbolic = is_symbolic(linked)
        if self.bounds is not None:
            low, high = self._ends
            linked = low + (high - low) * 0.5 * (pt if symbolic else special).erfc(-linked / math.sqrt(2))
        if self.axis == "log":
            return (pt if symbolic else np).exp(linked)
        if self.axis == "logit":
            return (pt if symbolic else special).expit(linked)
        return linked**2 - 2 if self.axis == "kurtosis" else linked

    @property
    def _ends(self) -> list[float]:
        return [float(self._onto_axis(end)) for end in self.bounds or ()]

    def _onto_axis(self, value: Any) -> Any:
        xp: Any = pt if is_symbolic(value) else np
        if self.axis == "log":
            return xp.log(value)
        if self.axis == "logit":
            return xp.log(value / (1 - value))
        return xp.sqrt(value + 2) if self.axis == "kurtosis" else value

    def __str__(self) -> str:
        return self.axis if self.bounds is None else "probit"
