"""The two-interval tasks: a first and a second stimulus, and a choice between them."""

import math
from collections.abc import Mapping as Table
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from bayesobs.models.columns import group_codes, numbers
from bayesobs.models.comparison_observers import ComparisonObserver, MemoryObserver
from bayesobs.models.components import Mapping
from bayesobs.models.lattice import EXTENT
from bayesobs.models.sources import Declaration
from bayesobs.models.task import Column
from bayesobs.models.task_space import lattice_prior, noise_measures, prior_moments
from bayesobs.models.two_tone import TwoToneObserver
from bayesobs.ops import choice, memory, two_tone
from bayesobs.ops.cells import group, is_symbolic
from bayesobs.ops.jit import Floats, Ints
from bayesobs.ops.kernel_op import apply
from bayesobs.ops.weber import weber_units

if TYPE_CHECKING:
    from bayesobs.models.fitted import Fitted

INTERVALS = ("first", "second")
STATISTICS = tuple(f"{interval}_prior_{moment}" for interval in INTERVALS for moment in ("mean", "sd"))


def interval_shares(ratio: Any) -> tuple[Any, Any]:
    """Factors on the two intervals' noise that have this ratio, and a mean square of 1."""
    second = (np.sqrt if not is_symbolic(ratio) else pt.sqrt)(2.0 / (1.0 + ratio * ratio))
    return ratio * second, second


@dataclass(frozen=True)
class ComparisonTask:
    """What the observers share. `parameters` names the model's sources.

    `inputs` gives (settings, stimuli, order, starts), and `rows` turns gathered parameters into the kernel's.
    """

    stimuli: ClassVar[tuple[str, ...]] = INTERVALS
    outcome: ClassVar[str] = "choice"
    has_rival_modes: ClassVar[bool] = False
    has_ridges: ClassVar[bool] = False
    kernel: ClassVar[Any]

    stimulus_range: tuple[float, float]
    parameters: tuple[str, ...]
    log_scale: bool = True

    def scaled(self, stimuli: Any) -> Floats:
        """Stimuli as the kernel takes them."""
        values = np.asarray(stimuli, dtype=float)
        return np.log(values) if self.log_scale else values

    def settings(self) -> Floats:
        return np.empty(0)

    def rows(self, gathered: Any, *inputs: Any) -> Any:
        raise NotImplementedError

    def guided(self, declared: Table[str, Declaration], table: pd.DataFrame) -> Table[str, Declaration]:
        return declared

    def inputs(self, table: pd.DataFrame, cell: Ints, n_cells: int) -> tuple[Any, ...]:
        answered = _answered(table)
        stimuli = self.scaled(table[list(INTERVALS)])[answered].T
        choices = [table["choice"].to_numpy(float)[answered]] if "choice" in table else []
        return self.settings(), stimuli, *group(cell[answered], n_cells, *stimuli, *choices)

    def logp(self, outcome: Any, gathered: Any, *inputs: Any) -> Any:
        settings, stimuli, order, starts = inputs[:4]
        xp: Any = pt if is_symbolic(outcome, stimuli) else np
        data = xp.concatenate([stimuli, outcome[None]])
        return apply(type(self).kernel, self.rows(gathered, *inputs), settings, data, order, starts)

    def moments(self, gathered: Floats, *inputs: Any) -> tuple[Floats, Floats]:
        p_second = np.exp(self.logp(np.ones(len(inputs[2])), gathered, *inputs)).clip(max=1.0)
        return p_second, np.sqrt(p_second * (1.0 - p_second))

    def draw(self, rng: np.random.Generator, gathered: Floats, *inputs: Any) -> Floats:
        p_second = self.moments(gathered, *inputs)[0]
        return np.where(np.isnan(p_second), np.nan, rng.random(len(p_second)) < p_second)

    def _noise_columns(self) -> list[Column | float]:
        """Each interval's noise, and the ratio that tilts them."""
        common = "weber_fraction" if "weber_fraction" in self.parameters else "noise_sd"
        sds = [Column(common if common in self.parameters else f"{i}_sd", i) for i in INTERVALS]
        return [*sds, Column("noise_ratio") if "noise_ratio" in self.parameters else 1.0]

    def _sds(self, gathered: Any) -> list[Any]:
        """The two SDs as columns, from rows that begin with `_noise_columns`."""
        shares = interval_shares(gathered[:, 2:3]) if "noise_ratio" in self.parameters else (1.0, 1.0)
        return [gathered[:, i : i + 1] * share for i, share in enumerate(shares)]

    def _observer_sds(self, values: Table[str, Floats]) -> list[float]:
        row = [values[c.key][0] if isinstance(c, Column) else c for c in self._noise_columns()]
        return [sd.item() for sd in self._sds(np.array([row]))]

    def _interval_sds(self, fitted: Fitted, noise: xr.DataArray, group: bool) -> dict[str, xr.DataArray]:
        if "noise_ratio" not in self.parameters:
            return {}
        shares = interval_shares(fitted.array("noise_ratio", group))
        return {f"{interval}_sd": noise * share for interval, share in zip(INTERVALS, shares, strict=True)}


@dataclass(frozen=True)
class TwoToneTask(ComparisonTask):
    """The two-tone observer or, without the priors' STATISTICS among its parameters, the simple one."""

    name: ClassVar[str] = "two_tone"
    kernel: ClassVar[Any] = two_tone.two_tone_logp

    def columns(self) -> list[Column | float]:
        flat = [0.0, math.inf] * 2
        priors = [Column(n) if n in self.parameters else x for n, x in zip(STATISTICS, flat, strict=True)]
        return [*self._noise_columns(), *priors, Column("bias"), Column("lapse")]

    def rows(self, gathered: Any, *inputs: Any) -> Any:
        return (pt if is_symbolic(gathered) else np).concatenate([*self._sds(gathered), gathered[:, 3:]], 1)

    def derived(self, fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
        if "noise_sd" not in self.parameters:
            return {}
        return self._interval_sds(fitted, fitted.array("noise_sd", group), group)

    def observer(self, values: Table[str, Floats]) -> TwoToneObserver:
        *priors, bias, lapse = (values[c.key][0] if isinstance(c, Column) else c for c in self.columns()[3:])
        first_sd, second_sd = self._observer_sds(values)
        first, second = (priors[0], priors[1]), (priors[2], priors[3])
        return TwoToneObserver(first_sd, second_sd, first, second, lapse, bias, self.log_scale)


@dataclass(frozen=True)
class MemoryTask(ComparisonTask):
    """The memory rival. Its trace runs through each subject's block, in `trial` order or else the table's."""

    name: ClassVar[str] = "memory"
    kernel: ClassVar[Any] = memory.memory_logp

    def columns(self) -> list[Column | float]:
        return [Column(name) for name in memory.COLUMNS]

    def inputs(self, table: pd.DataFrame, cell: Ints, n_cells: int) -> tuple[Any, ...]:
        block = group_codes(table, ["subject", "block"])
        sequence = np.lexsort([numbers(table["trial"])[0], block] if "trial" in table else [block])
        restart = np.diff(block[sequence], prepend=-1) != 0
        shown = np.concatenate([self.scaled(table["first"])[sequence], restart])
        answered = _answered(table)
        place = np.argsort(sequence)[answered]
        order = np.argsort(place)
        # Each stretch of consecutive trials in one cell gets a row of its own.
        cells = cell[answered][order]
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        data = np.array([place, self.scaled(table["second"])[answered]])
        return shown, data, order, np.append(starts, len(order)), cells[starts]

    def rows(self, gathered: Any, *inputs: Any) -> Any:
        return gathered[inputs[4]]

    def derived(self, fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
        return {}

    def observer(self, values: Table[str, Floats]) -> MemoryObserver:
        return MemoryObserver(**{n: float(values[n][0]) for n in memory.COLUMNS}, log_scale=self.log_scale)


@dataclass(frozen=True)
class FullTask(ComparisonTask):
    """The full observer, whose mapping takes the stimuli in task units."""

    name: ClassVar[str] = "full_comparison"
    kernel: ClassVar[Any] = choice.choice_logp
    has_rival_modes: ClassVar[bool] = True
    """Reversing both the prior's slope and which interval is noisier gives the same biases, if not thresholds."""
    has_ridges: ClassVar[bool] = True

    refinement: float = 1.0

    def scaled(self, stimuli: Any) -> Floats:
        return np.asarray(stimuli, dtype=float)

    def settings(self) -> Floats:
        return np.array([*self.stimulus_range, self.refinement])

    def columns(self) -> list[Column | float]:
        assumed = [Column("likelihood_sd", i) if self._uncoupled else 0.0 for i in INTERVALS]
        mapping = Column("mapping_scale"), Column("mapping_exponent")
        rest = (Column(name) for name in ("bias", "lapse", *EXTENT, "prior_weights"))
        return [*self._noise_columns(), *mapping, *assumed, *rest]

    @property
    def _uncoupled(self) -> bool:
        return "likelihood_sd" in self.parameters

    def rows(self, gathered: Any, *inputs: Any) -> Any:
        xp: Any = pt if is_symbolic(gathered) else np
        mapping, sds = gathered[:, 3:5], self._sds(gathered)
        if "weber_fraction" in self.parameters:
            low, high = self.stimulus_range
            unit = weber_units(mapping, np.array([low, high, math.sqrt(low * high)]))[:, None]
            sds = [sd * unit for sd in sds]
        assumed = [gathered[:, 5:7]] if self._uncoupled else sds
        return xp.concatenate([mapping, *sds, *assumed, gathered[:, 7:]], axis=1)

    def derived(self, fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
        variables = prior_moments(fitted, group)
        if "first_sd" in self.parameters:
            return variables
        variables |= noise_measures(fitted, group)
        noise = variables["noise_sd"] if "noise_sd" in variables else fitted.array("noise_sd", group)
        return variables | self._interval_sds(fitted, noise, group)

    def observer(self, values: Table[str, Floats]) -> ComparisonObserver:
        one, prior = {name: float(value[0]) for name, value in values.items()}, lattice_prior(values)
        assert prior is not None
        mapping = Mapping(self.stimulus_range, one["mapping_scale"], one["mapping_exponent"])
        unit = float(mapping.weber_unit()) if "weber_fraction" in self.parameters else 1.0
        first, second = (unit * sd for sd in self._observer_sds(values))
        assumed = (one.get(Column("likelihood_sd", interval).key) for interval in INTERVALS)
        return ComparisonObserver(mapping, prior, first, second, one["lapse"], one["bias"], *assumed)


def _answered(table: pd.DataFrame) -> Any:
    return table["choice"].notna().to_numpy() if "choice" in table else np.ones(len(table), dtype=bool)
