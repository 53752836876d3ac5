"""Putting a result together: draws, what follows from them, the trials, and the model's description."""

import json
import math
from dataclasses import asdict
from importlib.metadata import version
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api import types
from pytensor.graph import graph_replace

from bayesobs.models.density import labelled
from bayesobs.models.fitted import FORMAT_VERSION, MAX_PREDICTIONS, Fitted
from bayesobs.models.lattice import EXTENT
from bayesobs.models.random_draws import draw
from bayesobs.models.requirements import require_count
from bayesobs.models.task_space import prior_density

if TYPE_CHECKING:
    from bayesobs.models.model import Model

HIDDEN = EXTENT
# Past this many pointwise log likelihoods, only every so many draws get them. LOO needs several copies.
_MAX_POINTWISE = 30_000_000
_MAX_DENSITIES = 2_000_000


def bare(model: Model, draws: xr.Dataset) -> xr.DataTree:
    """The least that `Fitted` needs, without what follows from the draws."""
    return xr.DataTree.from_dict(_described(model, None) | {"posterior": draws})


def _described(model: Model, notes: dict[str, Any] | None) -> dict[str, xr.Dataset]:
    description = {
        "kind": type(model).__name__,
        "task": {"name": model.task.name, **asdict(model.task)},  # type: ignore[call-overload]
        "sources": [asdict(source) for source in model.sources.values()],
        "parameters": model.parameters().to_dict("index"),
        "counts": model.counts,
    }
    attrs = {
        "bayesobs_format": FORMAT_VERSION,
        "bayesobs_version": version("bayesobs"),
        "model": json.dumps(description),
        "inference": json.dumps(notes or {}),
        **model.counts,
    }
    return {"/": xr.Dataset(attrs=attrs), "constant_data": _stored_table(model)}


def assemble(
    model: Model,
    draws: xr.Dataset,
    stats: xr.Dataset | None = None,
    notes: dict[str, Any] | None = None,
    *,
    log_likelihood: bool = False,
    group: str = "posterior",
) -> xr.DataTree:
    """A result with `draws` of the model's variables (see `with_derived`) as the named `group`."""
    groups = _described(model, notes) | {group: draws}
    if stats is not None:
        groups["sample_stats"] = stats
        # So that a saved result can tell what the data added to the hyperpriors.
        groups["prior"] = with_derived(model, model.density.variables(model.density.hyperprior_draws[None]))
    fitted = Fitted(xr.DataTree.from_dict(groups))
    outcome = model.task.outcome
    if outcome in groups["constant_data"]:
        groups["observed_data"] = groups["constant_data"][[outcome]].dropna("row")
    if "prior_weights" in model.sources:
        groups["task_prior"] = _task_prior(fitted)
    if log_likelihood:
        most = max(_MAX_POINTWISE // len(model.table), 100)
        groups["log_likelihood"] = fitted.thinned(most).log_likelihood().to_dataset(name=outcome)
    return xr.DataTree.from_dict(groups)


def prior_result(model: Model, draws: int, seed: int | None, given: dict[Any, Any] | None = None) -> xr.DataTree:
    """Draws from the hyperpriors. `given` puts constants in the place of some of the PyMC model's variables."""
    require_count("draws", draws)
    rng, pymc_model = np.random.default_rng(seed), model.pymc_model
    variables = pymc_model.free_RVs + pymc_model.deterministics
    dims = (pymc_model.named_vars_to_dims.get(variable.name, ()) for variable in variables)
    each = len(model.table) + sum(math.prod(len(pymc_model.coords[dim]) for dim in own) for own in dims)
    if int(draws) * each > MAX_PREDICTIONS:
        raise ValueError(
            f"{draws:,} draws of {each:,} trials and variables are over the limit of {MAX_PREDICTIONS:,} values. "
            "Ask for fewer draws."
        )
    outputs = graph_replace([given.get(v, v) for v in variables], given, strict=False) if given else variables
    columns = draw(outputs, draws, int(rng.integers(2**62)))
    values = {variable.name: column[None] for variable, column in zip(variables, columns, strict=True)}
    result = assemble(
        model, with_derived(model, labelled(pymc_model, values)), notes={"method": "hyperprior"}, group="prior"
    )
    if "observed_data" in result.children:
        result["prior_predictive"] = Fitted(result).simulate(seed=rng).to_dataset(name=model.task.outcome)
    return result


def with_derived(model: Model, draws: xr.Dataset) -> xr.Dataset:
    """With the variables that follow from the model's own, such as Weber fractions and priors' moments."""
    fitted = Fitted(xr.DataTree.from_dict(_described(model, None) | {"posterior": draws}))
    added = fitted.task.derived(fitted, False)
    if any(source.population for source in fitted.sources.values()):
        typical = fitted.task.derived(fitted, True)
        added |= {f"{n}_group": v for n, v in typical.items() if "subject" in set(added[n].dims) - set(v.dims)}
    order = ["chain", "draw", "subject", *(d for source in fitted.sources.values() for d in source.grid.dims)]
    varying = {
        name: v.transpose(*(dim for dim in dict.fromkeys(order) if dim in v.dims), ...)
        for name, v in added.items()
        if "draw" in v.dims
    }
    return _in_order(fitted.draws.assign(varying))


def _in_order(draws: xr.Dataset) -> xr.Dataset:
    """Raw variables last, and none that would bring in a dimension before one that precedes it elsewhere.

    `az.summary` 1.3 stacks values by the order in which dimensions first appear, but labels them by each
    variable's own order. Where the two differ, subjects get each other's values.
    """
    waiting = {name: draws[name].dims for name in sorted(draws, key=lambda n: str(n).endswith("_raw"))}
    pairs = {pair for dims in waiting.values() for pair in pairwise(dims)}
    names, seen = [], set[Any]()
    while waiting:
        ready = (n for n, dims in waiting.items() if all(a in {*seen, *dims} for a, b in pairs if b in dims))
        names.append(next(ready, next(iter(waiting))))
        seen.update(waiting.pop(names[-1]))
    return draws[names]


def _task_prior(fitted: Fitted) -> xr.Dataset:
    """The prior's density, and the group's if there is one, for some of the draws."""
    source = fitted.sources["prior_weights"]
    count = max(min(_MAX_DENSITIES // (161 * source.grid.size), 1000), 20)
    densities = {"density": prior_density(fitted.thinned(count))}
    if source.population and "subject" not in (group := prior_density(fitted.thinned(1000), group=True)).dims:
        # The group's density is the one to plot, so it keeps more draws, along a dimension of its own.
        densities["density_group"] = group if count == 1000 else group.rename(draw="group_draw")
    return xr.Dataset(densities)


def _stored_table(model: Model) -> xr.Dataset:
    """The columns that the model uses or that identify a trial, and no others."""
    task, table = model.task, model.table
    used = {column for source in model.sources.values() for column in source.grid.columns}
    used |= {f"{interval}_{column}" for column in used for interval in task.stimuli}
    wanted = {name.casefold() for name in (*task.stimuli, task.outcome, "subject", "block", "trial", *used)}
    columns = {name: ("row", _storable(table[name])) for name in table if str(name).casefold() in wanted}
    names = {name: name.replace("/", "_") for name in columns}
    dataset = xr.Dataset({names[name]: values for name, values in columns.items()}, {"row": table["row"].to_numpy()})
    return dataset.assign_attrs(columns=json.dumps({stored: name for name, stored in names.items()}))


def _storable(cells: pd.Series) -> Any:
    cells = cells.astype(object).infer_objects() if cells.dtype.kind == "O" else cells
    if types.is_float_dtype(cells) or (types.is_integer_dtype(cells) and cells.isna().any()):
        return cells.to_numpy(
            getattr(cells.dtype, "numpy_dtype", None) if not cells.isna().any() else float, na_value=np.nan
        )
    if types.is_integer_dtype(cells):
        return cells.to_numpy(np.int64)
    return cells.astype("string").fillna("").to_numpy(dtype=str)
