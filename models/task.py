"""What a kind of experiment must supply, for models to fit it and results to predict it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.models.columns import find_column, levels
from bayesobs.models.factors import first_rows, joint_codes
from bayesobs.models.sources import Declaration, Source
from bayesobs.ops.jit import Floats, Ints

if TYPE_CHECKING:
    from bayesobs.models.fitted import Fitted


class Column(NamedTuple):
    """A source's place in the kernel's row. With an `interval`, it is looked up as that interval sees the trial."""

    source: str
    interval: str | None = None

    @property
    def key(self) -> str:
        """Its name among the values of one observer."""
        return self.source if self.interval is None else f"{self.source} of {self.interval}"

    def view(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if self.interval is None else interval_view(frame, self.interval)


def interval_view(frame: pd.DataFrame, interval: str) -> pd.DataFrame:
    """Trials as one interval sees them: its `first_contrast`, say, is `contrast`; `interval` is its name."""
    prefix = f"{interval}_"
    own = {c[len(prefix) :]: frame[c] for c in frame if isinstance(c, str) and c.casefold().startswith(prefix)}
    return frame.assign(**(own | {"interval": interval}))


class Task(Protocol):
    """A frozen dataclass of JSON values. `gathered` has a row for each cell of trials, laid out as `columns`."""

    name: ClassVar[str]
    stimuli: ClassVar[tuple[str, ...]]
    outcome: ClassVar[str]
    has_rival_modes: ClassVar[bool]
    """Whether its posteriors often have separate modes, which a fit must then search for."""
    has_ridges: ClassVar[bool]
    """Whether its parameters trade off so tightly that a large model is best tuned by its curvature."""

    def columns(self) -> Sequence[Column | float]: ...

    def guided(self, declared: Mapping[str, Declaration], table: pd.DataFrame) -> Mapping[str, Declaration]:
        """The same declarations, in whatever coordinates suit the sampler on these trials."""

    def inputs(self, table: pd.DataFrame, cell: Ints, n_cells: int) -> Sequence[Any]:
        """The arrays that the next three take. The table need not have an outcome column.

        If it has one, rows where that is NaN were shown but not answered, and get no value from them.
        """

    def logp(self, outcome: Any, gathered: Any, *inputs: Any) -> Any:
        """Each answered trial's log likelihood, from arrays or tensors."""

    def draw(self, rng: np.random.Generator, gathered: Floats, *inputs: Any) -> Floats:
        """An outcome for each trial."""

    def moments(self, gathered: Floats, *inputs: Any) -> tuple[Floats, Floats]:
        """The mean and SD of each trial's outcome."""

    def derived(self, fitted: Fitted, group: bool) -> dict[str, xr.DataArray]:
        """Variables that follow from the parameters, for subjects or for the group."""

    def observer(self, values: Mapping[str, Floats]) -> Any:
        """A concrete observer, from each column's values, by its `key`."""


def cells_of(task: Task, sources: Mapping[str, Source], table: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
    """Each trial's cell, within which no parameter varies, and one trial of each cell."""
    codes = {}
    for column in task.columns():
        if isinstance(column, Column) and sources[column.source].grid.factors:
            view = column.view(table)
            for name in sources[column.source].grid.columns:
                if (name, column.interval) not in codes:
                    codes[name, column.interval] = levels(view, find_column(view, name))[0]
    cell = joint_codes(codes.values(), len(table))
    return cell, table.iloc[first_rows(cell)].reset_index(drop=True)
