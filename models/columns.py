"""Find a table's columns by name, and read their cells as numbers or as labels."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from pandas.api import types

MEASUREMENTS = ("stimulus", "response", "first", "second", "choice")
CANONICAL = (*MEASUREMENTS, "subject", "block", "trial")
# How R, MATLAB, Python and spreadsheets write a missing number. Never applied to labels.
MISSING_NUMBERS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})


def name_key(name: object) -> str:
    """A name without its letter case and surrounding spaces."""
    return str(name).strip().casefold()


def listing(values: Iterable[object], limit: int = 30) -> str:
    """The first few values, for a message."""
    shown = [repr(value)[:60] for value in values]
    return ", ".join(shown[:limit]) + (", ..." if len(shown) > limit else "")


def row_name(table: pd.DataFrame, position: int) -> str:
    """A row as the user knows it: by its place in their own frame."""
    validated = "row" in table and types.is_integer_dtype(table["row"])
    return f"row {table['row'].iloc[position] if validated else position} (counting from 0)"


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column that `name` means: an exact match, else the only one that differs in case or spaces."""
    names = list(table.columns)
    # Validation adds a column `row`, but a user who names it means their own.
    if "row" in names and name_key(name) == "row":
        if "row_original" in names:
            return "row_original"
        if sum(name_key(column) == "row" for column in names) > 1:
            names.remove("row")
    if name in names:
        return name
    matches = [column for column in names if name_key(column) == name_key(name)]
    if len(matches) > 1:
        raise ValueError(f"The name {name!r} fits several columns: {listing(matches)}. Spell it exactly.")
    if not matches:
        raise ValueError(f"There is no column {name!r}. The columns are: {listing(names)}.")
    return matches[0]


def set_aside(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """Free `name` for another use; a column that has it is kept as `<name>_original`."""
    spare = name
    while spare in table:
        spare += "_original"
    return table.rename(columns={name: spare})


def with_canonical_names(frame: pd.DataFrame, columns: Mapping[str, str] | None = None) -> pd.DataFrame:
    """A new frame with our column names, named index levels as columns, and a fresh index."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(
            f"Trials must be a pandas DataFrame, not {type(frame).__name__}. Read a file with read_trials."
        )
    if frame.columns.nlevels > 1:
        raise ValueError("The table has several levels of column names. Flatten them to one name a column.")
    table = frame.reset_index(drop=True).rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].unique()
        raise ValueError(f"Duplicate columns: {listing(repeated)}. Rename or remove one of each.")
    for level, name in enumerate(frame.index.names):
        if name is not None and name_key(name) not in map(name_key, table.columns):
            table[str(name)] = frame.index.get_level_values(level)

    renames = _declared_names(table, {} if columns is None else columns)
    for ours in CANONICAL:
        matches = [name for name in table.columns if name_key(name) == ours and name not in renames]
        if ours in renames.values():
            if ours in matches:
                table = set_aside(table, ours)
        elif len(matches) > 1:
            raise ValueError(
                f"Duplicate columns: {listing(matches)} all mean {ours!r}. "
                f"Choose one with columns={{{ours!r}: {matches[0]!r}}}."
            )
        elif matches:
            renames[matches[0]] = ours
    return table.rename(columns=renames)


def _declared_names(table: pd.DataFrame, columns: Mapping[str, str]) -> dict[str, str]:
    """Our name for each column that the user declared."""
    usage = "columns maps our names to yours, as in columns={'stimulus': 'duration'}"
    if not isinstance(columns, Mapping):
        raise ValueError(f"{usage}; got {columns!r}.")
    renames: dict[str, str] = {}
    for ours, theirs in columns.items():
        if name_key(ours) not in CANONICAL:
            raise ValueError(f"{usage}. {ours!r} is none of ours: {listing(CANONICAL)}.")
        found = find_column(table, theirs)
        if found in renames or name_key(ours) in renames.values():
            raise ValueError(f"columns uses {ours!r} or {found!r} twice.")
        renames[found] = name_key(ours)
    return renames


def as_number(text: str) -> float:
    """The number that `text` spells, or NaN."""
    try:
        return np.nan if "_" in text else float(text)
    except ValueError:
        return np.nan


def spellings(cells: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's index into the column's distinct texts. A missing cell's text is empty."""
    codes, texts = pd.factorize(cells.astype(object).astype("string").fillna(""))
    return codes, texts.tolist()


def numbers(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The cells as float64, NaN where they hold no number, and which of them are missing."""
    if types.is_integer_dtype(cells) or types.is_float_dtype(cells):
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        return values, np.isnan(values)
    # By way of text, so that dates and booleans do not pass for numbers.
    codes, texts = spellings(cells)
    values = np.array([as_number(text) for text in texts], dtype=np.float64)
    missing = np.array([name_key(text) in MISSING_NUMBERS for text in texts], dtype=bool)
    return values[codes], missing[codes]


def levels(table: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, and the labels: numbers if all are numbers, else text. Both survive netCDF.

    Labels are sorted, except that a categorical keeps its own order.
    """
    cells = table[find_column(table, column)]
    categorical = isinstance(cells.dtype, pd.CategoricalDtype)
    if cells.dtype == object and types.infer_dtype(cells) not in ("integer", "floating", "mixed-integer-float"):
        cells = cells.astype("string")  # Hashing alone would merge True with 1.
    codes, distinct = pd.factorize(cells, sort=categorical)
    if types.is_float_dtype(distinct):
        distinct = distinct.to_numpy().astype(str).astype(np.float64)  # A float32 0.1 is the label 0.1.
    labels = _label_array(distinct.tolist())
    blank = labels != labels if labels.dtype.kind != "U" else np.char.strip(labels) == ""
    missing = np.append(blank, True)[codes]
    if missing.any():
        raise ValueError(
            f"Column {cells.name!r} has no label in {row_name(table, int(missing.argmax()))}; "
            f"{missing.sum()} of {len(cells)} rows have none. Fill them in or remove them."
        )
    merged, ordered = pd.factorize(labels, sort=not categorical)
    return merged[codes].astype(np.int64), np.array(ordered.tolist(), dtype=labels.dtype)


def _label_array(labels: list[object]) -> np.ndarray:
    if all(types.is_integer(label) or types.is_float(label) for label in labels):
        array = np.array(labels)
        # Integers that neither type holds exactly stay distinct as text.
        if array.dtype.kind in "if" and array.tolist() == labels:
            return array.astype(np.int64 if array.dtype.kind == "i" else np.float64)
    return np.array([str(label) for label in labels], dtype=str)


def group_codes(table: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """Codes for the combinations of those `columns` that the table has; a missing label is one more."""
    codes = np.zeros(len(table), dtype=np.int64)
    for column in columns:
        if column in table:
            within, texts = spellings(table[column])
            codes = pd.factorize(codes * len(texts) + within)[0]
    return codes


def group_name(table: pd.DataFrame, columns: Iterable[str], position: int) -> str:
    """Words such as " of subject 3" for the group that holds a row; empty if there are no groups."""
    return "".join(f" of {column} {table[column].iloc[position]}" for column in columns if column in table)
