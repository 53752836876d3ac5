"""Trials as an observed PyMC variable, so that they have a log likelihood each, and can be simulated."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def cell_distribution(
    name: str,
    rows: Any,
    inputs: Sequence[Any],
    logp: Callable[..., Any],
    draw: Callable[..., Any],
    observed: Any,
    dims: str | None = None,
    **options: Any,
) -> Any:
    """A variable with one value for each trial, in the current model.

    `logp(outcome, rows, *inputs)` takes tensors and `draw(rng, rows, *inputs)` arrays. Both give a vector.
    """
    parameters = [pt.as_tensor(value) for value in (rows, *inputs)]
    ranks = [parameter.ndim for parameter in parameters]
    cores = [",".join(f"d{i}_{axis}" for axis in range(rank)) for i, rank in enumerate(ranks)]

    def unpadded(values: Sequence[Any]) -> list[Any]:
        # PyMC gives every parameter a leading axis for the trials.
        return [value[(0,) * (value.ndim - rank)] for value, rank in zip(values, ranks, strict=True)]

    def random(*values: Any, rng: np.random.Generator, size: Any) -> Any:
        return np.asarray(draw(rng, *unpadded(values)), dtype=float)

    return pm.CustomDist(
        name,
        *parameters,
        logp=lambda outcome, *values: logp(outcome, *unpadded(values)),
        random=random,
        signature=",".join(f"({core})" for core in cores) + "->()",
        observed=observed,
        dims=dims,
        **options,
    )
