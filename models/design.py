"""An experiment that has not been run: a model whose log likelihood is averaged over its possible data.

`Design` knows no task. A kind of condition, such as `Condition`, is a frozen dataclass that supplies what
`AnyCondition` lists; `identify`, its report and `compare_designs` then work for it. `Assumptions.specs`,
`Assumptions.declare_priors` and `labelled_references` do most of the work of its `declare`.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesobs.models import results
from bayesobs.models.declare import check_names
from bayesobs.models.design_assumptions import Assumptions
from bayesobs.models.design_condition import Condition
from bayesobs.models.design_control import CONTROL
from bayesobs.models.design_error import as_reference, reconstruction_error
from bayesobs.models.fitted import Fitted
from bayesobs.models.model import Model
from bayesobs.models.sources import Declaration
from bayesobs.models.task import Task
from bayesobs.ops.jit import Floats, Ints

__all__ = ["AnyCondition", "Condition", "Design"]

MAX_CONDITIONS = 200
_OWN_COLUMNS = ("block", "condition", CONTROL, "subject", "row", "trial", "trials", "response", "choice")


@runtime_checkable
class AnyCondition(Protocol):
    """What a kind of condition supplies. `dataclasses.replace` must take `trials` and `frequencies`.

    The design's `table` stacks the conditions' `rows`, with their `labels` and two more columns: `block`, the
    condition's name, and `condition`, which is the same but for a control, where it is its `host`'s.
    """

    @property
    def trials(self) -> float: ...

    @property
    def labels(self) -> Mapping[str, Any]: ...

    def rows(self) -> pd.DataFrame:
        """A row for each kind of trial: the task's stimulus columns, and the expected number of `trials`."""

    def moments(self, rows: pd.DataFrame) -> tuple[Floats, Floats]:
        """The mean and SD of the reference's outcome on some of its rows."""

    def draw(self, rows: pd.DataFrame, rng: np.random.Generator) -> Floats:
        """An outcome from the reference for each row."""

    def host(self, conditions: Mapping[str, Any]) -> str | None:
        """None, unless it is a control that takes its parameters from the condition of this name."""

    @classmethod
    def declare(
        cls, conditions: Mapping[str, Any], table: pd.DataFrame, assumptions: Assumptions
    ) -> tuple[Task, Sequence[Declaration], xr.Dataset]:
        """The task, its parameters, and the reference's values under the names and dimensions of a result."""

    @classmethod
    def expected_logp(
        cls,
        conditions: Mapping[str, Any],
        table: pd.DataFrame,
        assumptions: Assumptions,
        task: Any,
        gathered: Any,
        cell: Ints,
    ) -> Any:
        """−Σ trials × KL(reference ‖ model), a scalar tensor. `cell` is each row's place in `gathered`."""


class Design(Model):
    """Conditions, each with a reference observer, and what the analysis of their data would assume.

    Args:
        conditions: By name.
        known: Parameters that are fixed at the references' values.
        shared: Parameters with one value, even though the references differ in them.
        per_condition: Parameters with a value for each condition, even though the references agree on them.
        protocol: "fit" frees what a default fit frees, with its hyperpriors. "paper" follows Acerbi, Ma and
            Vijayakumar (2014): shapes and exponent free too, uniform hyperpriors, no shift or outliers, and a
            window. What is not free is known.
        window: Count only responses between two values or, with True, within the range of the stimuli.
        prior_by: The labels whose levels have priors of their own. By default, conditions that differ.
        refinement: A factor on the number of quadrature nodes.
        **parameters: As a model takes them: a number, a PyMC distribution, a formula, "free" or a `Param`.

    Attributes:
        reference: The references' values, named and labelled as in a result.
    """

    def __init__(
        self,
        conditions: Mapping[str, AnyCondition],
        *,
        known: Sequence[str] = (),
        shared: Sequence[str] = (),
        per_condition: Sequence[str] = (),
        protocol: str = "fit",
        window: bool | tuple[float, float] | None = None,
        prior_by: str | Sequence[str] | None = None,
        refinement: float = 1.0,
        **parameters: Any,
    ) -> None:
        self.conditions = _checked(conditions)
        self.assumptions = Assumptions(known, shared, per_condition, protocol, window, prior_by, refinement, parameters)
        table = _table(self.conditions)
        task, declared, self.reference = self._kind.declare(self.conditions, table, self.assumptions)
        super().__init__(task, table, declared, {})

    @property
    def _kind(self) -> type[AnyCondition]:
        return type(next(iter(self.conditions.values())))

    @property
    def trials(self) -> float:
        return sum(condition.trials for condition in self.conditions.values())

    def _add_likelihood(self, gathered: Any, cell: Any, n_cells: int) -> None:
        given = self.conditions, self.table, self.assumptions, self.task, gathered, cell
        pm.Potential("expected_log_likelihood", self._kind.expected_logp(*given))

    def _heading(self) -> str:
        parts = [f"{name} ({condition.trials:,.0f} trials)" for name, condition in self.conditions.items()]
        return f"Design: {', '.join(parts)}"

    def with_trials(
        self, trials: float | Mapping[str, float] | None = None, frequencies: Mapping[str, Any] | None = None
    ) -> Self:
        """A copy with another total of trials, or with other trials or frequencies for some conditions."""
        if isinstance(trials, Real):
            trials = {name: trials * c.trials / self.trials for name, c in self.conditions.items()}
        conditions: dict[str, Any] = dict(self.conditions)
        for field, changes in ("trials", trials), ("frequencies", frequencies):
            if not isinstance(changes, Mapping | None):
                raise ValueError(f"{field} must be given by condition, not as {changes!r}.")
            check_names(changes or {}, conditions, "condition")
            for name, value in (changes or {}).items():
                conditions[name] = replace(conditions[name], **{field: value})
        other = copy.copy(self)
        other.conditions, other.table = conditions, _table(conditions)
        return other

    def simulate(self, seed: int | np.random.Generator | None = None) -> pd.DataFrame:
        """One data set. Each stimulus comes within one of its expected count, in random order."""
        rng, blocks = np.random.default_rng(seed), []
        for name, rows in self.table.groupby("block", sort=False):
            condition, ends = self.conditions[str(name)], rows["trials"].cumsum().to_numpy()
            count = max(round(condition.trials), 1)
            shown = np.searchsorted(ends, (np.arange(count) + rng.random()) * ends[-1] / count, side="right")
            block = rows.iloc[rng.permutation(shown)].drop(columns=["trials", "row"])
            outcomes = {self.task.outcome: condition.draw(block, rng)}
            blocks.append(block.assign(trial=np.arange(1, count + 1), **outcomes))
        return pd.concat(blocks, ignore_index=True)

    def model(self, trials: pd.DataFrame) -> Model:
        """The model of trials such as `simulate` gives, with this design's parameters and hyperpriors.

        It counts every response, even if the design has a window.
        """
        measured = [*self.task.stimuli, self.task.outcome]
        needed = [name for name in self.table if name not in ("row", "trials", "block")] + measured
        if missing := [name for name in needed if name not in getattr(trials, "columns", ())]:
            raise ValueError(f"The trials have no column {missing[0]!r}.")
        table = trials.reset_index(drop=True).assign(row=np.arange(len(trials)))
        return Model(self.task, table, list(self.declared.values()), {"missed": int(table[measured[-1]].isna().sum())})

    def reconstruction_error(self, draws: xr.DataTree | xr.Dataset | Floats) -> xr.DataArray:
        """Of each draw's priors: of a result, of a posterior, or of points of `density`, one in each row."""
        if isinstance(draws, np.ndarray):
            draws = self.density.variables(draws.reshape(1, -1, self.density.size))
        result = draws if isinstance(draws, xr.DataTree) else results.bare(self, draws)
        return reconstruction_error(Fitted(result), self.reference)

    def fit(self, seed: int | None = None, *, log_likelihood: bool = False, **options: Any) -> xr.DataTree:
        """Sample the expected posterior. `identify` adds the checks to this."""
        trace = self._sample(seed, **options)
        return self.with_reference(results.assemble(self, trace.posterior, trace.stats, trace.notes))

    def with_reference(self, result: xr.DataTree) -> xr.DataTree:
        """A result of this design or of its `model`, with the group `reference` and each draw's error."""
        fitted, result = Fitted(result), result.copy()
        true = as_reference(fitted, self.reference)
        derived = {name: v for name, v in _derived(true).items() if name not in self.reference}
        reference = true.draws.assign(derived).isel(chain=0, draw=0, drop=True)
        result["reference"], result.attrs["trials"] = xr.DataTree(reference), float(self.trials)
        for group in {"prior", "posterior"} & set(result.children) if "prior_weights" in reference else ():
            errors = reconstruction_error(Fitted(result, group), self.reference)
            if "draw" in errors.dims:
                result[group]["reconstruction_error"] = errors
        return result


def _derived(true: Fitted) -> dict[str, xr.DataArray]:
    # A reference states its kurtosis, not where that lies between its limits.
    unstated = [name for name, source in true.sources.items() if not source.fixed and name not in true.draws]
    true = copy.copy(true)
    true.draws = true.draws.assign(dict.fromkeys(unstated, np.nan))
    return true.task.derived(true, False)


def _checked(conditions: Any) -> dict[str, AnyCondition]:
    if not isinstance(conditions, Mapping) or not conditions:
        raise ValueError("conditions must be a dict of one or more conditions, by name.")
    if len(conditions) > MAX_CONDITIONS:
        raise ValueError(f"There are {len(conditions):,} conditions; the limit is {MAX_CONDITIONS}.")
    for name, condition in conditions.items():
        if not isinstance(name, str) or not name.strip() or not isinstance(condition, AnyCondition):
            raise ValueError(f"conditions must be a name and a Condition each, not {name!r}: {condition!r}.")
    if len({type(condition) for condition in conditions.values()}) > 1:
        raise ValueError("conditions must all be of one task: estimation or comparison.")
    return dict(conditions)


def _table(conditions: Mapping[str, AnyCondition]) -> pd.DataFrame:
    hosts = {name: condition.host(conditions) for name, condition in conditions.items()}
    blocks, first = [], None
    for name, condition in conditions.items():
        host, rows = hosts[name] or name, condition.rows()
        labels = conditions[host].labels
        if not isinstance(labels, Mapping) or not all(
            isinstance(key, str) and isinstance(value, str | Real) for key, value in labels.items()
        ):
            raise ValueError(f"The labels of {host!r} must be a dict of texts or numbers, not {labels!r}.")
        if taken := [key for key in labels if key.casefold() in (*_OWN_COLUMNS, *rows)]:
            raise ValueError(f"The labels of {host!r} cannot include {taken[0]!r}, which a design uses itself.")
        first = first or host
        if odd := set(labels) ^ set(conditions[first].labels):
            raise ValueError(f"Only one of {first!r} and {host!r} has {min(odd)!r} among its labels.")
        flag = {CONTROL: int(host != name)} if any(hosts.values()) else {}
        blocks.append(rows.assign(block=name, condition=host, **flag).assign(**labels))
    table = pd.concat(blocks, ignore_index=True)
    return table.assign(row=np.arange(len(table)))
