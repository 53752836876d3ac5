"""The levels of a table's columns, and the grids of them over which a parameter varies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesobs.models.columns import find_column, levels, listing
from bayesobs.models.parameters import PARAMETERS
from bayesobs.ops.jit import Ints

MAX_LEVELS = 50_000
_RESERVED = {"chain", "draw", "sample", "row", "component", "stimulus", "response", "choice", *PARAMETERS}


def joint_codes(codes: Iterable[Ints], length: int) -> Ints:
    """A code for each combination that occurs, in the order of the given codes."""
    joint = np.zeros(length, dtype=np.int64)
    for more in codes:
        joint = pd.factorize(joint * (more.max(initial=0) + 1) + more, sort=True)[0]
    return joint


def first_rows(codes: Ints) -> Ints:
    return np.unique(codes, return_index=True)[1]


def columns_of(table: pd.DataFrame, names: Any, argument: str) -> list[str]:
    """The columns that an argument names."""
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, Sequence | pd.Index) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{argument} must be a column's name or a list of them, not {names!r}.")
    try:
        return list(dict.fromkeys(find_column(table, name) for name in names))
    except ValueError as error:
        raise ValueError(f"{argument}: {error}") from None


def _key(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


@dataclass(frozen=True)
class Factor:
    """One dimension of a result: the combinations of some columns' labels that occur."""

    dim: str
    columns: tuple[str, ...]
    levels: tuple[tuple[Any, ...], ...]

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Sequence[str], dim: str | None = None) -> Self:
        found = [levels(table, column) for column in columns]
        examples = first_rows(joint_codes((codes for codes, _ in found), len(table)))
        combinations = zip(*(labels[codes[examples]].tolist() for codes, labels in found), strict=True)
        dim = (dim or "_".join(columns)).replace("/", "_")
        return cls(dim + "_level" if dim in _RESERVED else dim, tuple(columns), tuple(combinations))

    @property
    def labels(self) -> list[Any]:
        if len(self.columns) == 1:
            return [level[0] for level in self.levels]
        joined = [", ".join(map(str, level)) for level in self.levels]
        return joined if len(set(joined)) == len(joined) else [repr(level) for level in self.levels]

    def locate(self, frame: pd.DataFrame, *, strict: bool = True) -> Ints:
        """Each row's level. One that was never seen is an error or, if not `strict`, −1."""
        present = Factor.of(frame, self.columns)
        known = {tuple(map(_key, level)): i for i, level in enumerate(self.levels)}
        found = np.array([known.get(tuple(map(_key, level)), -1) for level in present.levels], dtype=np.int64)
        if strict and (found < 0).any():
            raise ValueError(
                f"The model has no {' and '.join(self.columns)} {present.labels[found.argmin()]!r}. "
                f"It has: {listing(self.labels)}."
            )
        return found[joint_codes((levels(frame, column)[0] for column in self.columns), len(frame))]


@dataclass(frozen=True)
class Grid:
    """Every combination of some factors' levels. With no factors, it is a single point."""

    factors: tuple[Factor, ...] = ()

    def __post_init__(self) -> None:
        if self.size > MAX_LEVELS:
            raise ValueError(
                f"{listing(self.columns)} have {self.size:,} combinations of values; the limit is "
                f"{MAX_LEVELS:,}. Round or bin a continuous column."
            )

    @classmethod
    def of(cls, table: pd.DataFrame, columns: Iterable[str]) -> Self:
        """A factor for each column, with subjects first."""
        ordered = sorted(dict.fromkeys(columns), key=lambda column: column != "subject")
        return cls(tuple(Factor.of(table, [column]) for column in ordered))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        factors = stored["factors"]
        return cls(tuple(Factor(f["dim"], tuple(f["columns"]), tuple(map(tuple, f["levels"]))) for f in factors))

    @property
    def columns(self) -> list[str]:
        return [column for factor in self.factors for column in factor.columns]

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(factor.dim for factor in self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(factor.levels) for factor in self.factors)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def coords(self) -> dict[str, list[Any]]:
        return {factor.dim: factor.labels for factor in self.factors}

    def frame(self) -> pd.DataFrame:
        """The labels of every point, in order."""
        codes = np.indices(self.shape).reshape(len(self.shape), self.size)
        columns = {
            column: pd.Series([level[i] for level in factor.levels]).to_numpy()[within]
            for factor, within in zip(self.factors, codes, strict=True)
            for i, column in enumerate(factor.columns)
        }
        return pd.DataFrame(columns, index=range(self.size))

    def locate(self, frame: pd.DataFrame) -> Ints:
        """Each row's point."""
        points = np.zeros(len(frame), dtype=np.int64)
        for factor in self.factors:
            points = points * len(factor.levels) + factor.locate(frame)
        return points
