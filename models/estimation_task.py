"""The estimation task: a stimulus, and a response in the same units."""

from collections.abc import Mapping as Table
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from bayesobs.models.components import Mapping, ReportNoise, Shape
from bayesobs.models.observer import Observer
from bayesobs.models.reparametrise import guided
from bayesobs.models.sources import Declaration
from bayesobs.models.task import Column
from bayesobs.models.task_space import lattice_prior, noise_measures, prior_moments
from bayesobs.ops import layout, responses
from bayesobs.ops.cells import is_symbolic
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.shapes import MAX_KURTOSIS, least_kurtosis, unit_mixtures
from bayesobs.ops.weber import weber_units

if TYPE_CHECKING:
    from bayesobs.models.fitted import Fitted

_STEMS = ("noise", "likelihood", "loss")
_NO_PRIOR = [0.0] * 15  # The weights of the flat lattice from which an observer with no prior lapses.


def kurtosis_from_tails(skew: Any, tails: Any) -> Any:
    least = (least_kurtosis(skew) + 2.0) ** 0.5
    return (least + tails * ((MAX_KURTOSIS + 2.0) ** 0.5 - least)) ** 2 - 2.0


@dataclass(frozen=True)
class EstimationTask:
    """`parameters` names the model's sources. A part of the observer that has none takes its plainest form."""

    name: ClassVar[str] = "estimation"
    stimuli: ClassVar[tuple[str, ...]] = ("stimulus",)
    outcome: ClassVar[str] = "response"
    has_rival_modes: ClassVar[bool] = False
    has_ridges: ClassVar[bool] = True

    stimulus_range: tuple[float, float]
    parameters: tuple[str, ...]
    refinement: float = 1.0

    def _source(self, name: str) -> str | None:
        """The source that stands for a parameter: a likelihood follows the noise, unless it has its own."""
        stand_ins = {"noise_sd": "weber_fraction"} | {f"{s}_kurtosis": f"{s}_tails" for s in _STEMS}
        for candidate in name, name.replace("likelihood", "noise"):
            for source in candidate, stand_ins.get(candidate):
                if source in self.parameters:
                    return source
        return None

    def _shaped(self, stem: str) -> bool:
        return self._source(f"{stem}_skew") is not None

    def columns(self) -> list[Column | float]:
        low, high = self.stimulus_range
        plain = {"prior_low": low, "prior_high": high, "prior_reach": responses.PAPER_REACH}
        plain |= {"loss_scale": 1.0, "loss_exponent": 1.0}
        columns: list[Column | float] = []
        for name in layout.COLUMNS:
            source = self._source(name)
            columns.append(Column(source) if source else plain.get(name, 0.0))
        for stem in _STEMS:
            moments = [Column(str(self._source(f"{stem}_{moment}"))) for moment in ("skew", "kurtosis")]
            columns += [*moments, 0.0] if self._shaped(stem) else responses.GAUSSIAN[0].tolist()
        return [*columns, *([Column("prior_weights")] if "prior_weights" in self.parameters else _NO_PRIOR)]

    def settings(self) -> Floats:
        noise, likelihood, loss = (1 + self._shaped(stem) for stem in _STEMS)
        has = "prior_weights" in self.parameters, "loss_scale" in self.parameters
        return np.array(layout.Structure(*self.stimulus_range, noise, likelihood, loss, *has, self.refinement))

    def observers(self, gathered: Any, settings: Any) -> responses.Observers:
        """Turn Weber fractions into SDs, and moments into mixtures."""
        xp: Any = pt if is_symbolic(gathered) else np
        head, blocks = gathered[:, : layout.MIXTURES], {}
        in_weber = np.array([self._source(name) == "weber_fraction" for name in layout.COLUMNS])
        if in_weber.any():
            where = xp.stack([settings[0], settings[1], xp.sqrt(settings[0] * settings[1])])
            head = head * xp.where(in_weber, weber_units(gathered[:, :2], where)[:, None], 1.0)
        elif not any(map(self._shaped, _STEMS)):
            return responses.Observers(gathered, settings)
        for stem, start in zip(_STEMS, layout.MIXTURES + 3 * np.arange(3), strict=True):
            blocks[stem] = gathered[:, start : start + 3]
            if stem == "likelihood" and "likelihood_skew" not in self.parameters:
                blocks[stem] = blocks["noise"]
            elif self._shaped(stem):
                skew, kurtosis = gathered[:, start], gathered[:, start + 1]
                if f"{stem}_tails" in self.parameters:
                    kurtosis = kurtosis_from_tails(skew, kurtosis)
                blocks[stem] = unit_mixtures(skew, kurtosis, mode_at_zero=stem == "loss")
        rows = xp.concatenate([head, *blocks.values(), gathered[:, layout.MIXTURES + 9 :]], axis=1)
        return responses.Observers(rows, settings)

    def guided(self, declared: Table[str, Declaration], table: pd.DataFrame) -> Table[str, Declaration]:
        return guided(declared, table)

    def inputs(self, table: pd.DataFrame, cell: Ints, n_cells: int) -> tuple[Any, ...]:
        stimulus = table["stimulus"].to_numpy(float)
        response = table["response"].to_numpy(float) if "response" in table else None
        order, starts = responses.arrange(responses.Observers(np.empty((n_cells, 0)), None), cell, stimulus, response)
        return self.settings(), stimulus, order, starts

    def logp(self, outcome: Any, gathered: Any, *inputs: Any) -> Any:
        return responses.arranged_logp(self.observers(gathered, inputs[0]), outcome, *inputs[1:])

    def draw(self, rng: np.random.Generator, gathered: Floats, *inputs: Any) -> Floats:
        return responses.arranged_draws(self.observers(gathered, inputs[0]), rng, *inputs[1:])

    def moments(self, gathered: Floats, *inputs: Any) -> tuple[Floats, Floats]:
        return responses.arranged_moments(self.observers(gathered, inputs[0]), *inputs[1:])

    def derived(self, fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
        variables = noise_measures(fitted, group) | prior_moments(fitted, group)
        for stem in _STEMS:
            if f"{stem}_tails" in self.parameters:
                moments = (fitted.array(f"{stem}_{name}", group) for name in ("skew", "tails"))
                variables[f"{stem}_kurtosis"] = kurtosis_from_tails(*moments)
        return variables

    def observer(self, values: Table[str, Floats]) -> Observer:
        one = {name: float(value[0]) for name, value in values.items()}
        mapping = Mapping(self.stimulus_range, one["mapping_scale"], one["mapping_exponent"])

        def shape(stem: str) -> Shape:
            sd, skew, kurtosis = (self._source(f"{stem}_{part}") or "" for part in ("sd", "skew", "kurtosis"))
            unit = float(mapping.weber_unit()) if sd == "weber_fraction" else 1.0
            moments = one.get(skew, 0.0), one.get(kurtosis, 0.0)
            return Shape(
                unit * one[sd], moments[0], kurtosis_from_tails(*moments) if "tails" in kurtosis else moments[1]
            )

        loss_mapping = None
        if "loss_scale" in one:
            loss_mapping = Mapping(self.stimulus_range, one["loss_scale"], one["loss_exponent"])
        return Observer(
            mapping,
            shape("noise"),
            lattice_prior(values),
            shape("loss"),
            shape("likelihood") if any(name.startswith("likelihood") for name in one) else None,
            ReportNoise(*(one[f"report_{part}"] for part in ("sd", "weber", "shift", "gain"))),
            one["lapse"],
            one["outlier"],
            loss_mapping,
        )
