"""Where each number in a kernel's row comes from. This is what a result stores of its model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
import pymc as pm

from bayesobs.models.factors import Grid
from bayesobs.ops.jit import Floats, Ints


@dataclass(frozen=True)
class Source:
    """A parameter's values over a grid: `fixed` ones, or the posterior's variable of this name."""

    name: str
    grid: Grid
    fixed: list[list[float]] | None = None
    """A row for each point of the grid."""
    population: dict[str, Any] | None = None
    """How to draw the values of an unseen subject or, for fixed values, the group's own."""
    logged: bool = False
    """Whether the kernel takes the logarithm."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{**stored, "grid": Grid.from_json(stored["grid"])})

    def of_group(self) -> Self:
        """For values that are fixed by subject, those of the group."""
        return self.from_json({"name": self.name, "logged": self.logged, **(self.population or {})})


class Bound(NamedTuple):
    """A free parameter in a PyMC model, as the kernel takes it."""

    values: Any
    width: int = 1
    """Numbers for each point of the grid."""
    positions: Ints | None = None
    """Each point's place in `values`, if they are not in the grid's order."""

    def size(self, grid: Grid) -> int:
        return self.width * (grid.size if self.positions is None else int(self.positions.max()) + 1)


class Declaration(Protocol):
    """A parameter's structure and hyperpriors, before there is a PyMC model."""

    @property
    def source(self) -> Source: ...

    def bind(self) -> Bound:
        """Add its variables to the current PyMC model."""

    def describe(self) -> tuple[str, str]:
        """Its structure and its hyperpriors, in words."""


@dataclass(frozen=True)
class Fixed:
    """A declaration of known values."""

    source: Source

    @classmethod
    def at(cls, name: str, values: Any, grid: Grid | None = None, *, logged: bool = False) -> Self:
        grid = grid or Grid()
        return cls(Source(name, grid, np.reshape(values, (grid.size, -1)).astype(float).tolist(), logged=logged))

    def bind(self) -> Bound:
        values = kernel_form(self.source, np.array(self.source.fixed))
        return Bound(values, values.shape[1])

    def describe(self) -> tuple[str, str]:
        values = np.ravel(self.source.fixed or [])
        by = " by " + ", ".join(self.source.grid.columns) if self.source.grid.factors else ""
        return (f"fixed at {values[0]:.4g}" if len(set(values)) == 1 else "fixed" + by), ""


def kernel_form(source: Source, values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values) if source.logged else values


def dims_of(grid: Grid, **more: Iterable[Any]) -> tuple[str, ...]:
    """The dimensions of a grid and of `more`, added to the current PyMC model."""
    model = pm.modelcontext(None)
    for dim, labels in (grid.coords | {dim: list(labels) for dim, labels in more.items()}).items():
        if dim not in model.coords:
            model.add_coord(dim, labels)
    return (*grid.dims, *more)


def has_subjects(table: pd.DataFrame) -> bool:
    return "subject" in table and Grid.of(table, ["subject"]).size > 1
