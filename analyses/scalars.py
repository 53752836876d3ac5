"""A result's variables as a flat list of labelled numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.models.factors import Factor
from bayesobs.models.fitted import Fitted
from bayesobs.ops.jit import Floats


@dataclass(frozen=True, eq=False)
class Scalars:
    """`labels` has each number's `parameter` and levels, indexed by a name such as noise_sd[3]."""

    labels: pd.DataFrame
    values: Floats
    """Of shape (chains, draws, numbers)."""

    @classmethod
    def of(cls, fitted: Fitted, names: list[str], draws: xr.Dataset | None = None) -> Self:
        """Of the result's own draws, by default. Levels that a subject never met are left out."""
        if not names:
            raise ValueError("The result has no parameters to list.")
        labels, values = [], []
        for name in names:
            array = (fitted.draws if draws is None else draws)[name]
            met = _met(fitted, array).ravel()
            labels.append(_labels(array)[met])
            values.append(array.values.reshape(*array.shape[:2], -1)[:, :, met])
        return cls(pd.concat(labels), np.concatenate(values, axis=2))

    @property
    def pooled(self) -> Floats:
        """The values with the chains joined."""
        return self.values.reshape(-1, self.values.shape[2])


def reported(fitted: Fitted, subjects: bool = True) -> list[str]:
    """The variables worth reading: no lattice weights, and nothing that only the sampler needs.

    Without `subjects`, a parameter that has a group value is represented by that.
    """
    draws, order = fitted.draws, [*fitted.sources]
    names = [str(name) for name, v in draws.items() if "component" not in v.dims]
    names = [n for n in names if not n.endswith("_raw") and (subjects or f"{n}_group" not in draws)]
    order += [name.removesuffix("_group") for name in names]
    return sorted(names, key=lambda name: order.index(stem(fitted, name)))


def stem(fitted: Fitted, name: str) -> str:
    """The parameter that a variable describes: noise_sd, for noise_sd_group or noise_sd_effects."""
    owners = [source for source in fitted.sources if f"{name}_".startswith(f"{source}_")]
    return max(owners, key=len, default=name.removesuffix("_group"))


def factors(fitted: Fitted) -> dict[str, Factor]:
    """The factors of the model, by dimension."""
    return {factor.dim: factor for source in fitted.sources.values() for factor in source.grid.factors}


def _met(fitted: Fitted, array: xr.DataArray) -> np.ndarray:
    """Which of a variable's values belong to a combination of levels that their subject had trials in."""
    dims, known = array.dims[2:], factors(fitted)
    if "subject" not in dims or len(dims) == 1:
        return np.ones(array.shape[2:], dtype=bool)
    met = np.zeros(array.shape[2:], dtype=bool)
    in_table = [dim in known and set(known[str(dim)].columns) <= set(fitted.table) for dim in dims]
    where = [
        known[str(dim)].locate(fitted.table) if found else slice(None)
        for dim, found in zip(dims, in_table, strict=True)
    ]
    met[tuple(where)] = True
    return met


def element_labels(array: xr.DataArray) -> list[str]:
    """Names such as noise_sd[low], in the order of one draw's values."""
    return list(_labels(array).index)


def _labels(array: xr.DataArray) -> pd.DataFrame:
    name, dims = str(array.name), [str(dim) for dim in array.dims[2:]]
    codes = np.indices(array.shape[2:]).reshape(len(dims), -1 if dims else 1)
    # As objects, so that whole numbers stay whole beside the gaps of other variables.
    levels = {dim: array[dim].values.astype(object)[code] for dim, code in zip(dims, codes, strict=True)}
    index = [f"{name}[{', '.join(map(str, level))}]" for level in zip(*levels.values(), strict=True)]
    own = {name.removesuffix("_effects") + "_term": "term", "parameter": "parameter_level"}
    columns = {own.get(dim, dim): values for dim, values in levels.items()}
    return pd.DataFrame({"parameter": name, **columns}, index=index or [name], dtype=object)
