"""Text that changes whenever a study's inputs do, and is the same in every process."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import xarray as xr

from bayesobs.models.design import Design
from bayesobs.models.model import Model

_METHOD = "0.1.0"  # Not the package's version: an upgrade must not orphan a checkpoint.


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps([_METHOD, parts], default=_content).encode()).hexdigest()


def _content(value: Any) -> object:
    if isinstance(value, Model):
        given = [value.conditions, value.assumptions.window] if isinstance(value, Design) else []
        return [value.task, value.sources, value.table, value.parameters(), _hyperprior_probe(value), *given]
    if isinstance(value, pd.DataFrame):
        return value.to_csv()
    if isinstance(value, xr.Dataset | xr.DataArray):
        return value.to_dict(data="array")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value):
        return [type(value).__name__, {each.name: getattr(value, each.name) for each in fields(value)}]
    raise ValueError(f"A checkpoint cannot record a {type(value).__name__} among a study's inputs.")


def _hyperprior_probe(model: Model) -> list[str]:
    """Each hyperprior's log density at an arbitrary point: their descriptions are rounded and incomplete."""
    pymc_model, rng = model.pymc_model, np.random.default_rng(0)
    terms = [term.sum() for term in pymc_model.logp(vars=pymc_model.free_RVs, sum=False)]
    probe = pytensor.function(pymc_model.value_vars, terms, mode="FAST_COMPILE", on_unused_input="ignore")
    return [f"{value:.7g}" for value in probe(*map(rng.standard_normal, model.density.shapes.values()))]
