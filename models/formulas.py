"""A formula's design matrices, over the grid of the columns that it names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import formulae
import numpy as np
import pandas as pd

from bayesobs.models.columns import levels
from bayesobs.models.factors import Factor, Grid, columns_of, first_rows, joint_codes
from bayesobs.ops.jit import Floats

_FUNCTIONS = {"np": np, "log": np.log, "log2": np.log2, "log10": np.log10, "exp": np.exp, "sqrt": np.sqrt}


@dataclass(frozen=True, eq=False)
class GroupTerm:
    """One column of a term such as (1 + contrast | subject)."""

    label: str
    factor: Factor
    loadings: Floats


@dataclass(frozen=True, eq=False)
class Terms:
    """A linear predictor's matrices. They have a row for each point of `grid`, then of `population`."""

    grid: Grid
    population: Grid
    """The grid without the factors of group terms."""
    points: pd.DataFrame
    base: Grid
    """What the intercept varies over."""
    effects: Floats
    effect_labels: list[str]
    groups: list[GroupTerm]


def formula_terms(name: str, formula: str, by: Sequence[str], table: pd.DataFrame) -> Terms:
    """`by` are columns whose levels have intercepts of their own."""
    description = _attempt(name, formula, lambda: formulae.model_description(formula))
    if description.response is not None:
        raise ValueError(f"The formula of {name} takes only a right-hand side, as in '1 + group'.")
    named = sorted(description.var_names, key=formula.find)
    column = {word: columns_of(table, word, f"The formula of {name}")[0] for word in named}
    factors = {word for term in description.group_terms for word in term.factor.var_names}
    inner = [*description.common_terms, *(term.expr for term in description.group_terms)]
    plain = [column[word] for word in named if any(word in term.var_names for term in inner)]

    grid, full = _spanning(table, [*(column[w] for w in named if w in factors), *by, *plain])
    population, typical = _spanning(table, [*by, *plain])
    points = pd.concat([full, typical.assign(**{c: full[c].iloc[0] for c in full if c not in typical})])
    points = points.reset_index(drop=True)
    data = pd.DataFrame({word: _covariate(table, points, column[word]) for word in named}, index=points.index)
    matrices = _attempt(
        name, formula, lambda: formulae.design_matrices(formula, data, "error", extra_namespace=_FUNCTIONS)
    )

    common = dict(matrices.common.terms) if matrices.common else {}
    base = list(by)
    if common.pop("Intercept", None) is None:
        base += _cell_means(name, common, column)
    effects = np.column_stack([np.empty((len(points), 0)), *(term.data for term in common.values())])
    groups = []
    for term in matrices.group.terms.values() if matrices.group else ():
        owners = [column[word] for word in named if word in term.factor.var_names]
        loadings = np.reshape(term.expr.data, (len(points), -1)).astype(float)
        labels = ["1"] if term.expr.name == "Intercept" else term.expr.labels
        factor = Factor.of(table if len(owners) == 1 else points, owners)
        groups += [GroupTerm(label, factor, z) for label, z in zip(labels, loadings.T, strict=True)]
    if not all(np.isfinite(matrix).all() for matrix in (effects, *(group.loadings for group in groups))):
        raise ValueError(f"The formula of {name}, {formula!r}, is not finite for every trial.")
    labels = [label for term in common.values() for label in term.labels]
    return Terms(grid, population, points, Grid.of(table, base), effects.astype(float), labels, groups)


def _attempt(name: str, formula: str, action: Any) -> Any:
    try:
        return action()
    except Exception as error:  # formulae raises many types, and a formula can call any function.
        raise ValueError(f"The formula of {name}, {formula!r}, cannot be read: {error}") from None


def _cell_means(name: str, common: dict[str, Any], column: dict[str, str]) -> list[str]:
    """In "0 + group", take the term whose levels stand in for the intercept out of `common`."""
    for key, term in common.items():
        data = np.reshape(term.data, (len(term.data), -1))
        if np.isin(data, (0, 1)).all() and (data.sum(axis=1) == 1).all():
            del common[key]
            return [column[word] for word in column if word in term.var_names]
    raise ValueError(f"The formula of {name} needs an intercept, or a categorical term in its place.")


def _spanning(table: pd.DataFrame, columns: Sequence[str]) -> tuple[Grid, pd.DataFrame]:
    """A grid over `columns` without those that another decides, as subject decides group; and its points."""
    codes = {column: levels(table, column) for column in columns}
    size = {column: len(labels) for column, (_, labels) in codes.items()}
    owner: dict[str, str] = {}
    for column in sorted(codes, key=lambda c: (c != "subject", -size[c])):
        deciding = (
            other
            for other in owner.values()
            if joint_codes([codes[other][0], codes[column][0]], len(table)).max() + 1 == size[other]
        )
        owner[column] = next(deciding, column)
    grid = Grid.of(table, [column for column in codes if owner[column] == column])
    points = grid.frame()
    for column, (within, labels) in codes.items():
        if owner[column] != column:
            examples = first_rows(codes[owner[column]][0])[Factor.of(table, [owner[column]]).locate(points)]
            points[column] = labels[within[examples]]
    return grid, points


def _covariate(table: pd.DataFrame, points: pd.DataFrame, column: str) -> Any:
    labels = levels(table, column)[1]
    if labels.dtype.kind != "U" and not isinstance(table[column].dtype, pd.CategoricalDtype):
        return points[column]
    return pd.Categorical(points[column], labels, ordered=True)  # The first is the reference level.
