"""Check a user's table of trials, and keep those that a model can use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from bayesobs.models.choices import read_choices, require_forward_coding
from bayesobs.models.columns import (
    group_codes,
    group_name,
    listing,
    name_key,
    numbers,
    row_name,
    set_aside,
    with_canonical_names,
)

MAX_TRIALS = 2_000_000

_ESTIMATION = ("stimulus", "response")
_SEQUENCE = ("subject", "block")
_COMPARISON = ("first", "second", "choice")
# Groups whose responses may be in other units: (columns, fewest trials, least factor). A block needs more
# evidence, as a short run of wild responses is no change of units.
_UNIT_CHECKS = (((), 3, 5.0), (("subject",), 3, 5.0), (("block", "subject"), 10, 50.0))


@dataclass(frozen=True, eq=False)
class Trials:
    """Validated trials. Every row of the user's frame is in `table`, or counted as missed or dropped."""

    table: pd.DataFrame
    """The usable trials, in the user's order. Column `row` is the position in the user's frame."""
    missed: int
    """Rows with no response."""
    dropped: int
    """Invalid rows, left out on request."""
    presented: pd.DataFrame
    """Every trial with valid stimuli, as in `table`; the answer is NaN where it was missed or dropped."""
    ties: int = 0
    """Trials of `table` whose two stimuli are equal."""


def task_of(frame: pd.DataFrame, columns: Mapping[str, str] | None = None) -> Literal["estimation", "comparison"]:
    """The task that a table's columns describe."""
    names = with_canonical_names(frame, columns).columns
    estimation, comparison = (set(needed) <= set(names) for needed in (_ESTIMATION, _COMPARISON))
    if estimation and comparison:
        declared = set(map(name_key, columns or {}))
        estimation, comparison = (not declared.isdisjoint(needed) for needed in (_ESTIMATION, _COMPARISON))
        if estimation == comparison:
            raise ValueError(
                "The table has the columns of both tasks. Say which is meant by naming one of its columns: "
                "columns={'response': 'response'} or columns={'choice': 'choice'}."
            )
    if not (estimation or comparison):
        nearest = max(_ESTIMATION, _COMPARISON, key=lambda needed: len(set(needed) & set(names)))
        raise ValueError(
            f"{_missing_columns(names, nearest)} An estimation task needs {listing(_ESTIMATION)}; "
            f"a comparison task needs {listing(_COMPARISON)}."
        )
    return "estimation" if estimation else "comparison"


def estimation_trials(
    frame: pd.DataFrame, *, columns: Mapping[str, str] | None = None, drop_invalid: bool = False
) -> Trials:
    """Validate trials with a `stimulus` and a `response`. `columns` maps our names to the user's."""
    table = _numbered(frame, columns, _ESTIMATION)
    response, missed = numbers(table["response"])
    cells = {
        "stimulus": _stimuli(table["stimulus"], positive=True),
        "response": _Cells(response, np.isfinite(response), "a finite number"),
    }
    trials = _select(table, cells, missed, drop_invalid)
    _require_same_units(trials.table)
    return trials


def comparison_trials(
    frame: pd.DataFrame,
    *,
    columns: Mapping[str, str] | None = None,
    drop_invalid: bool = False,
    choice_coding: Sequence[object] | None = None,
    log_scale: bool = True,
) -> Trials:
    """Validate trials with a `first`, a `second` and a `choice`, which becomes 1.0 for "second larger".

    `choice_coding` is (value for first, value for second); 0/1, true/false and first/second need none.
    """
    table = _numbered(frame, columns, _COMPARISON)
    choice, missed = read_choices(table, choice_coding)
    answers = "0/1, true/false or first/second"
    if choice_coding is not None:
        answers = f"one of choice_coding={tuple(choice_coding)}"
    cells = {name: _stimuli(table[name], positive=log_scale) for name in ("first", "second")}
    cells["choice"] = _Cells(choice, np.isfinite(choice), answers)
    trials = _select(table, cells, missed, drop_invalid)
    first, second, choice = (trials.table[name].to_numpy() for name in _COMPARISON)
    require_forward_coding(first, second, choice)
    return replace(trials, ties=int((first == second).sum()))


def trial_positions(table: pd.DataFrame) -> np.ndarray:
    """Each row's place in its block, from 1. Missed and invalid trials keep their places."""
    trial = numbers(table["trial"])[0] if "trial" in table else np.arange(len(table))
    keys = table[[name for name in _SEQUENCE if name in table]].assign(trial=trial)
    group = keys.assign(whole=0).groupby([*keys.columns[:-1], "whole"], dropna=False, observed=True, sort=False)
    shown = ~(numbers(table["first"])[1] & numbers(table["second"])[1])
    unordered = (np.isnan(trial) | keys.duplicated().to_numpy()) & shown
    if unordered.any():
        at = int(unordered.argmax())
        raise ValueError(
            f"Column 'trial' must number each trial{group_name(table, _SEQUENCE, at)} once, but has "
            f"{table['trial'].iloc[at]} in {row_name(table, at)}. If the count restarts, name the column "
            "that tells the runs apart with columns={'block': ...}."
        )
    return group["trial"].rank(method="first", na_option="bottom").to_numpy(dtype=np.int64)


@dataclass(frozen=True)
class _Cells:
    values: np.ndarray
    valid: np.ndarray
    requirement: str


def _stimuli(cells: pd.Series, *, positive: bool) -> _Cells:
    values, _ = numbers(cells)
    if positive:
        return _Cells(values, np.isfinite(values) & (values > 0), "a positive, finite number")
    return _Cells(values, np.isfinite(values), "a finite number")


def _missing_columns(names: pd.Index, needed: Sequence[str]) -> str:
    absent = [name for name in needed if name not in names]
    return (
        f"The table has no column {' or '.join(map(repr, absent))}. Its columns are: {listing(names)}. "
        f"Name yours with columns={{{absent[0]!r}: ...}}."
    )


def _numbered(frame: pd.DataFrame, columns: Mapping[str, str] | None, needed: Sequence[str]) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame) and len(frame) > MAX_TRIALS:
        raise ValueError(f"The table has {len(frame):,} rows; the limit is {MAX_TRIALS:,}.")
    table = with_canonical_names(frame, columns)
    if not set(needed) <= set(table.columns):
        raise ValueError(_missing_columns(table.columns, needed))
    if table.empty:
        raise ValueError("There are no usable trials: the table has no rows.")
    return set_aside(table, "row").assign(row=np.arange(len(table), dtype=np.int64))


def _select(table: pd.DataFrame, cells: dict[str, _Cells], missed: np.ndarray, drop_invalid: bool) -> Trials:
    """Sort the rows into usable, missed and invalid. The last of `cells` is the answer."""
    *stimuli, answer = cells
    shown = np.logical_and.reduce([cells[name].valid for name in stimuli])
    usable = shown & cells[answer].valid
    invalid = ~usable & ~missed
    if invalid.any() and not (drop_invalid and usable.any()):
        position = int(invalid.argmax())
        name = next(name for name in cells if not cells[name].valid[position])
        cell = table[name].iloc[position : position + 1]
        value = "no value" if cell.isna().all() else listing(cell.tolist())
        advice = "Correct them, or pass drop_invalid=True to leave them out."
        raise ValueError(
            f"Column {name!r} has {value} in {row_name(table, position)}, but needs "
            f"{cells[name].requirement}. Invalid rows: {invalid.sum()} of {len(table)}. "
            + (advice if usable.any() else "That leaves no usable trials, even with drop_invalid=True.")
        )
    if not usable.any():
        raise ValueError(f"There are no usable trials: column {answer!r} is empty in all {len(table)} rows.")
    values = np.concatenate([cells[name].values[usable] for name in stimuli])
    if values.min() == values.max():
        raise ValueError(
            f"There is a single stimulus value, {values[0]:g}, in {' and '.join(map(repr, stimuli))}. "
            "A fit needs at least two."
        )

    table = table.assign(**{name: column.values for name, column in cells.items()})
    # The stimuli of a trial whose answer was unreadable were still shown.
    presented = table[shown].reset_index(drop=True)
    presented[answer] = presented[answer].where(usable[shown])
    return Trials(table[usable].reset_index(drop=True), int(missed.sum()), int(invalid.sum()), presented)


def _require_same_units(table: pd.DataFrame) -> None:
    """Refuse a group in which three responses in four are many times too large, or too small."""
    table = table[table["response"] != 0]  # Zero is zero in any unit.
    log_ratio = np.log(table["response"].abs().to_numpy()) - np.log(table["stimulus"].to_numpy())
    for columns, fewest, factor in _UNIT_CHECKS:
        group = group_codes(table, columns)
        size = np.bincount(group)
        for sign in (1, -1):
            off = np.bincount(group, sign * log_ratio > np.log(factor))
            suspect = (off >= 0.75 * size) & (size >= min(fewest, max(len(table), 2)))
            if suspect.any():
                rows = group == suspect.argmax()
                response, stimulus = (table[name][rows].median() for name in ("response", "stimulus"))
                whose = group_name(table, columns, int(rows.argmax()))
                raise ValueError(
                    f"The responses{whose} seem to be in other units than the stimuli, such as milliseconds "
                    f"against seconds: the median 'response' is {response:.4g} and the median 'stimulus' "
                    f"{stimulus:.4g}. Convert one to the other's units."
                )
