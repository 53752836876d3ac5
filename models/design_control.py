"""Control trials, on which the stimulus is plain to see, so that responses show the report alone."""

from collections.abc import Mapping as Table
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt

from bayesobs.models.components import LatticePrior, Shape
from bayesobs.models.estimation_task import EstimationTask
from bayesobs.models.observer import Observer
from bayesobs.models.sources import Declaration
from bayesobs.models.task import Column
from bayesobs.ops import layout, responses
from bayesobs.ops.cells import is_symbolic

CONTROL = "control"
_NOISE_SD, _MARGIN = 0.02, 1.0  # Internal units: the noise is a hundredth of the stimulus range.


def on_control_trials(observer: Observer) -> Observer:
    """The same mapping, report and slips, with a known and tiny noise, a flat prior and no lapses."""
    prior, span = observer.prior, observer.mapping.stimulus_range
    flat = prior and LatticePrior(np.ones(len(prior.weights)), span, _MARGIN)
    return replace(observer, noise=Shape(_NOISE_SD), likelihood=None, loss=Shape(1.0), prior=flat, lapse=0.0)


@dataclass(frozen=True)
class ControlledTask(EstimationTask):
    """The estimation task, where cells whose source CONTROL is 1 are as `on_control_trials` makes them."""

    name: ClassVar[str] = "estimation with controls"

    def columns(self) -> list[Column | float]:
        return [Column(CONTROL), *super().columns()]

    def guided(self, declared: Table[str, Declaration], table: pd.DataFrame) -> Table[str, Declaration]:
        """Control trials show neither the prior nor the sensory noise."""
        return super().guided(declared, table[table[CONTROL] == 0] if "response" in table else table)

    def observers(self, gathered: Any, settings: Any) -> responses.Observers:
        rows = super().observers(gathered[:, 1:], settings).rows
        low, high = self.stimulus_range
        known = {"noise_sd": _NOISE_SD, "likelihood_sd": _NOISE_SD, "loss_sd": 1.0, "lapse": 0.0}
        known |= {"prior_low": low, "prior_high": high, "prior_reach": 0.0, "prior_margin": _MARGIN}
        head = [known.get(name, np.nan) for name in layout.COLUMNS]
        for size in self.settings()[2:5].astype(int):
            head += np.repeat([1.0 / size, 0.0, 1.0], size).tolist()
        xp: Any = pt if is_symbolic(gathered) else np
        control = gathered[:, :1] > 0
        parts = [
            xp.where(control & ~np.isnan(head), np.nan_to_num(head), rows[:, : len(head)]),
            xp.where(control, 0.0, rows[:, len(head) :]),
        ]
        return responses.Observers(xp.concatenate(parts, axis=1), settings)
