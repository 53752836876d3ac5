"""A result as a model of trials. It needs nothing but the result, so a saved file is enough."""

import copy
import json
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.models import regression, smooth_prior
from bayesobs.models.columns import find_column, levels, listing
from bayesobs.models.comparison_task import FullTask, MemoryTask, TwoToneTask
from bayesobs.models.design_control import ControlledTask
from bayesobs.models.estimation_task import EstimationTask
from bayesobs.models.requirements import require_count
from bayesobs.models.sources import Source, kernel_form
from bayesobs.models.task import Column, Task, cells_of
from bayesobs.ops.jit import Floats

FORMAT_VERSION = 1
MAX_PREDICTIONS = 500_000_000
_TASKS: list[Any] = [EstimationTask, ControlledTask, TwoToneTask, MemoryTask, FullTask]
_NUMBERS_AT_ONCE = 4_000_000


class Fitted:
    """The observers in a result's `posterior` or, if it has none, its `prior`."""

    def __init__(self, result: xr.DataTree, group: str | None = None) -> None:
        found = getattr(result, "attrs", {}).get("bayesobs_format")
        if not isinstance(result, xr.DataTree) or found is None:
            raise ValueError("This is not a bayesobs result. Pass what `fit`, `identify` or `load` returned.")
        if found != FORMAT_VERSION:
            raise ValueError(f"This result has format {found}; this bayesobs reads {FORMAT_VERSION}. Upgrade it.")
        self.result, self.description = result, json.loads(result.attrs["model"])
        fields = {k: tuple(v) if isinstance(v, list) else v for k, v in self.description["task"].items()}
        self.task: Task = {task.name: task for task in _TASKS}[fields.pop("name")](**fields)
        self.sources = {stored["name"]: Source.from_json(stored) for stored in self.description["sources"]}
        group = group or ("posterior" if "posterior" in result.children else "prior")
        if group not in result.children:
            raise ValueError(f"This result has no {group!r} group.")
        self.draws: xr.Dataset = result[group].to_dataset().transpose("chain", "draw", ...)

    @property
    def stimulus_range(self) -> tuple[float, float]:
        return self.task.stimulus_range  # type: ignore[attr-defined]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The trials. Column `row` is each one's position in the user's table."""
        stored = self.result["constant_data"].to_dataset()
        return stored.to_dataframe().reset_index().rename(columns=json.loads(stored.attrs["columns"]))

    @property
    def count(self) -> int:
        return self.draws.sizes["chain"] * self.draws.sizes["draw"]

    def thinned(self, most: int) -> Self:
        """With evenly spaced draws, at most `most` in all but one at least from each chain."""
        require_count("draws", most)
        length, other = self.draws.sizes["draw"], copy.copy(self)
        kept = min(max(most // self.draws.sizes["chain"], 1), length)
        other.draws = self.draws.isel(draw=np.arange(kept) * length // kept) if kept < length else self.draws
        return other

    def array(self, name: str, group: bool = False) -> xr.DataArray:
        """A parameter with its labels, whether free or fixed. With `group`, the group's value if it has one."""
        source = self.sources[name]
        if source.fixed is None:
            return self.draws[f"{name}_group" if group and source.population else name]
        if group and source.population:
            source = source.of_group()
        values = np.reshape(source.fixed or [], (*source.grid.shape, -1))
        array = xr.DataArray(values, source.grid.coords, (*source.grid.dims, "component"))
        return array if source.logged else array.squeeze("component")

    def _values(self, column: Column, cells: pd.DataFrame, draws: dict[str, Floats], entropy: Any) -> Floats:
        """A source's values, of shape (draws, cells, width). Unseen subjects are drawn from the group."""
        source, frame = self.sources[column.source], column.view(cells)
        count, grid = len(next(iter(draws.values()))), source.grid
        stored = np.array([source.fixed]) if source.fixed else draws[source.name].reshape(count, grid.size, -1)
        unseen = np.zeros(len(frame), dtype=bool)
        if source.population and grid.columns[0] == "subject" and entropy is not None:
            unseen = grid.factors[0].locate(frame, strict=False) < 0
        values = np.empty((count, len(frame), stored.shape[2]))
        if not unseen.all():
            values[:, ~unseen] = stored[:, grid.locate(frame[~unseen])]
        if source.fixed and unseen.any():
            typical = source.of_group()
            values[:, unseen] = np.array(typical.fixed)[typical.grid.locate(frame[unseen])]
            return kernel_form(source, values)
        subject = levels(frame, "subject")[0] if unseen.any() else np.zeros(len(frame), dtype=int)
        for code in np.unique(subject[unseen]):
            # Seeded by parameter and subject, so that every use of a parameter meets the same subject.
            rng = np.random.default_rng([*entropy, list(self.sources).index(source.name), code])
            recipe = smooth_prior if source.logged else regression
            values[:, subject == code] = recipe.new_subject(source, draws, frame[subject == code], rng.standard_normal)
        return kernel_form(source, values)

    def _flat_draws(self) -> dict[str, Floats]:
        return {str(name): v.values.reshape(self.count, *v.shape[2:]) for name, v in self.draws.items()}

    def gathered(self, cells: pd.DataFrame, rng: np.random.Generator | None = None) -> Iterator[Floats]:
        """For each draw, the cells' parameters as the task takes them. Unseen subjects need `rng`."""
        flat, columns = self._flat_draws(), self.task.columns()
        step = max(1, _NUMBERS_AT_ONCE // (len(cells) * (len(columns) + self.draws.sizes.get("component", 0))))
        for start in range(0, self.count, step):
            draws = {name: values[start : start + step] for name, values in flat.items()}
            entropy = None if rng is None else [int(rng.integers(2**62))]
            shape = (min(step, self.count - start), len(cells), 1)
            blocks = [
                self._values(c, cells, draws, entropy) if isinstance(c, Column) else np.full(shape, c) for c in columns
            ]
            yield from np.concatenate(blocks, axis=2)

    def _each_draw(self, function: Callable[..., Any], table: pd.DataFrame | None, rng: Any) -> xr.DataArray:
        """`function(gathered, *inputs)` for each draw, as an array whose last dimension is `row`."""
        table, outcome = self.table if table is None else table, self.task.outcome
        answered = table[table[outcome].notna()] if outcome in table else table
        if self.count * len(answered) > MAX_PREDICTIONS:
            raise ValueError(
                f"{self.count:,} draws for {len(answered):,} trials are over the limit of {MAX_PREDICTIONS:,} "
                "values. Ask for fewer draws."
            )
        cell, cells = cells_of(self.task, self.sources, table)
        inputs = self.task.inputs(table, cell, len(cells))
        values = np.empty(0)
        for i, gathered in enumerate(self.gathered(cells, rng)):
            one = np.asarray(function(gathered, *inputs))
            values = values if i else np.empty((self.count, *one.shape))
            values[i] = one
        if not np.isfinite(values.min() + values.max()):
            raise ValueError("The observer cannot be evaluated at these stimuli: they span too many noise SDs.")
        rows = answered["row"].to_numpy() if "row" in answered else np.arange(len(answered))
        coords = {"chain": self.draws["chain"], "draw": self.draws["draw"], "row": rows}
        dims = ("chain", "draw", *["moment"] * (values.ndim - 2), "row")
        return xr.DataArray(values.reshape(self.draws.sizes["chain"], -1, *values.shape[1:]), coords, dims)

    def log_likelihood(self) -> xr.DataArray:
        outcome = self.table[self.task.outcome].dropna().to_numpy(float)
        return self._each_draw(lambda *given: self.task.logp(outcome, *given), None, None)

    def simulate(self, table: pd.DataFrame | None = None, seed: Any = None) -> xr.DataArray:
        """An outcome for each draw and trial. By default, the trials that were fitted."""
        rng = np.random.default_rng(seed)
        return self._each_draw(lambda *given: self.task.draw(rng, *given), table, rng)

    def moments(self, table: pd.DataFrame | None = None, seed: Any = None) -> xr.Dataset:
        """The `mean` and `sd` of the outcome, for each draw and trial. `seed` is for unseen subjects."""
        both = self._each_draw(self.task.moments, table, np.random.default_rng(seed))
        return xr.Dataset({"mean": both.isel(moment=0), "sd": both.isel(moment=1)})

    def observer(self, draw: int | None = None, **labels: Any) -> Any:
        """The observer at the posterior's medians, or at one draw, for labels such as subject=3, block="short".

        With no subject, it is the group's.
        """
        if draw is not None and not (isinstance(draw, Integral) and -self.count <= draw < self.count):
            raise ValueError(f"draw must be a whole number below {self.count}, not {draw!r}.")
        chosen, values = self._labels(labels), {}
        for column in dict.fromkeys(c for c in self.task.columns() if isinstance(c, Column)):
            name, source, frame = column.source, self.sources[column.source], column.view(chosen)
            group = bool(source.population) and "subject" not in frame
            grid = source.grid.from_json((source.population or {})["grid"]) if group else source.grid
            if missing := [factor for factor in grid.factors if not set(factor.columns) <= set(frame)]:
                raise ValueError(
                    f"{name} depends on {' and '.join(missing[0].columns)}. Say which, out of "
                    f"{listing(missing[0].labels)}."
                )
            array = self.array(name, group).values
            at = array.reshape(1 if source.fixed else self.count, grid.size, -1)[:, grid.locate(frame)[0]]
            values[column.key] = np.median(at, axis=0) if draw is None or source.fixed else at[draw]
        return self.task.observer(values)

    def _labels(self, labels: dict[str, Any]) -> pd.DataFrame:
        """One row with these labels, and with those of the columns that they leave no choice in."""
        known = {column for source in self.sources.values() for column in source.grid.columns}
        frame = pd.DataFrame(index=[0], columns=sorted(known | set(self.table)))
        chosen = {find_column(frame, name): label for name, label in labels.items()}
        rows = self.table
        for column in set(chosen) & set(rows):
            rows = rows[rows[column].astype(str) == str(chosen[column])]
        if "subject" in chosen and str(chosen["subject"]) not in set(self.table["subject"].astype(str)):
            raise ValueError(f"The result has no subject {chosen['subject']!r}.")
        decided = {c: rows[c].iloc[0] for c in known & set(rows) if rows[c].nunique() == 1}
        return pd.DataFrame([decided | chosen], index=[0])
