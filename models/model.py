"""What every model shares: from declared parameters to a PyMC model, and from that to a result."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayesobs.models import results, sampling
from bayesobs.models.declare import check_names
from bayesobs.models.density import Density
from bayesobs.models.modes import MultimodalDensity
from bayesobs.models.observed import cell_distribution
from bayesobs.models.sources import Declaration, Source
from bayesobs.models.task import Column, Task, cells_of


class Model:
    """A task's trials, with a declaration of each parameter. `counts` says what became of other rows."""

    def __init__(
        self, task: Task, table: pd.DataFrame, declared: Sequence[Declaration], counts: Mapping[str, int]
    ) -> None:
        self.task, self.table, self.counts = task, table, dict(counts)
        self.declared = {declaration.source.name: declaration for declaration in declared}
        if all(source.fixed for source in self.sources.values()):
            raise ValueError("Every parameter is fixed, so there is nothing to infer.")
        self.pymc_model  # noqa: B018  Bad hyperpriors should fail here, not at the fit.

    @property
    def sources(self) -> dict[str, Source]:
        return {name: declaration.source for name, declaration in self.declared.items()}

    @property
    def missed(self) -> int:
        """Rows with no response."""
        return self.counts.get("missed", 0)

    @property
    def dropped(self) -> int:
        """Invalid rows that were left out on request."""
        return self.counts.get("dropped", 0)

    @cached_property
    def pymc_model(self) -> pm.Model:
        """An ordinary PyMC model."""
        with pm.Model(model=None) as model:
            cell, cells = cells_of(self.task, self.sources, self.table)
            self._add_likelihood(self._gather(cells), cell, len(cells))
        return model

    @cached_property
    def density(self) -> Density:
        """The compiled log posterior density and its gradient."""
        return (MultimodalDensity if self.task.has_rival_modes else Density)(self.pymc_model, self.task.has_ridges)

    def _gather(self, cells: pd.DataFrame) -> Any:
        """Every cell's parameters, by one lookup in a vector of all values: the least work for a gradient."""
        bound = {name: each.bind() for name, each in self.task.guided(self.declared, self.table).items()}
        parts = [values.ravel() for values, *_ in bound.values()]
        sizes = [values.size(self.declared[name].source.grid) for name, values in bound.items()]
        starts = dict(zip(bound, np.cumsum([0, *sizes]), strict=False))
        numbers: list[float] = []
        blocks = []
        for column in self.task.columns():
            if isinstance(column, Column):
                _, width, positions = bound[column.source]
                point = self.declared[column.source].source.grid.locate(column.view(cells))
                place = point if positions is None else positions[point]
                blocks.append(starts[column.source] + width * place[:, None] + np.arange(width))
            else:
                blocks.append(np.full((len(cells), 1), sum(sizes) + len(numbers)))
                numbers.append(column)
        return pt.concatenate([*parts, np.array(numbers, dtype=float)])[np.hstack(blocks)]

    def _add_likelihood(self, gathered: Any, cell: Any, n_cells: int) -> None:
        task = self.task
        answered = self.table[self.table[task.outcome].notna()]
        pm.modelcontext(None).add_coord("row", answered["row"].to_numpy())
        inputs = task.inputs(self.table, cell, n_cells)
        observed = answered[task.outcome].to_numpy(float)
        cell_distribution(task.outcome, gathered, inputs, task.logp, task.draw, observed, "row")

    def fit(self, seed: int | None = None, *, log_likelihood: bool = True, **options: Any) -> xr.DataTree:
        """Sample the posterior with NUTS, and check the chains.

        Args:
            seed: The same seed gives the same draws.
            log_likelihood: Keep each trial's log likelihood, which LOO needs.
            **options: `draws` for each chain (by default, as many as convergence takes), `tune`, `chains`,
                `target_accept`, `progressbar`.

        An interrupted run returns the draws made so far.
        """
        trace = self._sample(seed, **options)
        return results.assemble(self, trace.posterior, trace.stats, trace.notes, log_likelihood=log_likelihood)

    def _sample(self, seed: int | None, **options: Any) -> sampling.Trace:
        check_names(options, sampling.OPTIONS, "option")
        return sampling.sample(self.density, seed, partial(results.with_derived, self), **options)

    def fit_map(self, seed: int | None = 0) -> xr.DataTree:
        """A quick point estimate: the posterior's mode on the link scales, as a result with a single draw."""
        mode = self.density.mode(np.random.default_rng(seed))
        draws = results.with_derived(self, self.density.variables(mode[None, None]))
        return results.assemble(self, draws, notes={"method": "map"})

    def sample_prior(self, draws: int = 500, seed: int | None = None) -> xr.DataTree:
        """Observers drawn from the hyperpriors, as groups `prior` and, with their trials, `prior_predictive`."""
        return results.prior_result(self, draws, seed)

    def with_outcomes(self, outcomes: Any) -> Self:
        """The same model, hyperpriors and lattice included, of other answers to the same trials."""
        answered = self.table[self.task.outcome].notna().to_numpy()
        outcomes = np.asarray(outcomes, dtype=float)
        if outcomes.shape != (answered.sum(),) or not np.isfinite(outcomes).all():
            raise ValueError(f"outcomes must be {answered.sum()} finite numbers, one for each answered trial.")
        other = copy.copy(self)
        other.table = self.table.copy()
        other.table.loc[answered, self.task.outcome] = outcomes
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("pymc_model", "density")}

    def parameters(self) -> pd.DataFrame:
        """Each parameter's structure and hyperprior."""
        shown = {name: d.describe() for name, d in self.declared.items() if name not in results.HIDDEN}
        return pd.DataFrame.from_dict(shown, orient="index", columns=["structure", "hyperprior"])

    def _heading(self) -> str:
        parts = [f"{self.table[self.task.outcome].notna().sum():,} trials"]
        if "subject" in self.table:
            parts.append(f"{self.table['subject'].astype(str).nunique()} subject(s)")
        parts += [f"{count:,} {what}" for what, count in self.counts.items() if count]
        return f"{type(self).__name__}: {', '.join(parts)}"

    def __repr__(self) -> str:
        rows = list(self.parameters().itertuples())
        name, structure = (max(len(row[i]) for row in rows) for i in (0, 1))
        lines = [f"  {row[0]:<{name}}  {row[1]:<{structure}}  {row[2]}".rstrip() for row in rows]
        return "\n".join([self._heading(), *lines])
