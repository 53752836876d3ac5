"""Which trials of a result go in which panel, and in which colour."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesobs.analyses.figures import plain
from bayesobs.models.columns import listing
from bayesobs.models.factors import Factor, columns_of
from bayesobs.models.fitted import Fitted
from bayesobs.ops.jit import Ints


@dataclass(frozen=True, eq=False)
class Split:
    """Each trial's level of some columns. With no columns, there is one level, whose label is None."""

    factor: Factor | None
    codes: Ints

    @classmethod
    def of(cls, table: pd.DataFrame, columns: list[str]) -> Self:
        if not columns:
            return cls(None, np.zeros(len(table), dtype=np.int64))
        factor = Factor.of(table, columns)
        return cls(factor, factor.locate(table))

    @property
    def labels(self) -> list[Any]:
        return [None] if self.factor is None else self.factor.labels

    def title(self, code: int) -> str:
        return "" if self.factor is None else plain(f"{', '.join(self.factor.columns)}: {self.labels[code]}")

    def legend(self, code: int) -> str | None:
        return None if self.factor is None else plain(self.labels[code])


def by_subject(table: pd.DataFrame) -> Split:
    return Split.of(table, ["subject"] * ("subject" in table))


def by_condition(fitted: Fitted, table: pd.DataFrame, by: Any) -> Split:
    """By default, the columns that the prior depends on or, failing those, that any parameter does."""
    if by is not None:
        return Split.of(table, columns_of(table, by, "by"))
    sources = fitted.sources.values()
    for chosen in [source for source in sources if "prior" in source.name], sources:
        columns = dict.fromkeys(column for source in chosen for column in source.grid.columns)
        usable = [c for c in columns if c != "subject" and c in table and 1 < table[c].nunique() <= 12]
        if usable:
            return Split.of(table, usable)
    return Split.of(table, [])


def chosen_subjects(split: Split, subjects: Any) -> list[Any]:
    """The codes that an argument `subjects` asks for: True is all, and None or False is none."""
    if subjects is None or subjects is False:
        return []
    if subjects is True:
        return list(range(len(split.labels)))
    if split.factor is None:
        raise ValueError("subjects was given, but the trials have no 'subject' column.")
    wanted = list(subjects) if pd.api.types.is_list_like(subjects) else [subjects]
    if not wanted:
        raise ValueError(f"subjects is empty. The result has: {listing(split.labels)}.")
    return split.factor.locate(pd.DataFrame({"subject": wanted})).tolist()
