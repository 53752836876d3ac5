"""Read trials from CSV, TSV, Excel and Parquet files."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from bayesobs.models.cells import typed, with_decimal_points
from bayesobs.models.columns import CANONICAL, MEASUREMENTS, listing, name_key, set_aside, with_canonical_names
from bayesobs.models.grids import least_rows, text_grid, workbook_grid
from bayesobs.models.trials import MAX_TRIALS

type FilePath = str | os.PathLike[str]

_PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm")
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".mat", ".json", ".pkl", ".rds", ".sav", ".gz", ".zip")


def read_trials(
    source: FilePath | Iterable[FilePath],
    *,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.DataFrame:
    """Read one file of trials, or a list of files one after another. The models validate the trials.

    A list adds a column `file`, so that `columns={"subject": "file"}` makes each file a subject.

    `columns` maps our names to the file's, as in {"stimulus": "duration"}. `sheet` chooses among a
    workbook's sheets, and `decimal` is "." or ","; both are needed only where the file leaves doubt.
    `encoding` is that of text files.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ','; got {decimal!r}.")
    paths = _paths(source)
    declared = set(map(name_key, columns.values())) if isinstance(columns, Mapping) else set()
    names = declared | set(CANONICAL)
    _require_few_rows(map(_least_rows, paths))
    tables: list[pd.DataFrame] = []
    for path, label in zip(paths, _file_labels(paths), strict=True):
        try:
            cells, doubt_points = _read_cells(path, names, sheet, encoding)
            if not isinstance(source, str | os.PathLike):
                cells = set_aside(cells, "file").assign(file=label)
            elif "file" in declared and "file" not in map(name_key, cells.columns):
                cells = cells.assign(file=label)
            table = with_canonical_names(cells, columns)
            if path.suffix.lower() not in _PARQUET:
                table = with_decimal_points(table.set_axis(cells.index), decimal, doubt_points=doubt_points)
        except (ValueError, OSError, pyarrow.ArrowException) as error:
            raise ValueError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
        tables.append(table)
        _require_few_rows(map(len, tables))

    tables = _aligned(tables, paths)
    if all(path.suffix.lower() in _PARQUET for path in paths):
        return pd.concat(tables, ignore_index=True)
    # Types are settled over all files, so that "007" in one stays apart from "7" in another.
    texts = pd.concat([table.astype("string") for table in tables], ignore_index=True)
    return pd.DataFrame({name: typed(cells) for name, cells in texts.items()})


def _paths(source: FilePath | Iterable[FilePath]) -> list[Path]:
    several = isinstance(source, Iterable) and not isinstance(source, str | pd.DataFrame)
    given = list(source) if several and not hasattr(source, "read") else [source]  # type: ignore[arg-type]
    paths = [Path(each).expanduser() for each in given if isinstance(each, str | os.PathLike)]
    if len(paths) < len(given):
        raise ValueError(f"read_trials takes a path or a list of paths; got {type(source).__name__}.")
    if not paths:
        raise ValueError("read_trials got an empty list of files.")
    repeated = pd.Index([path.resolve() for path in paths]).duplicated()
    if repeated.any():
        raise ValueError(f"{paths[repeated.argmax()]} is listed twice, which would count its trials twice.")
    return paths


def _least_rows(path: Path) -> int:
    suffix = path.suffix.lower()
    with suppress(ValueError, OSError, pyarrow.ArrowException):  # Reading the file will say what is wrong with it.
        if path.is_file() and suffix not in _EXCEL + _UNREAD:
            return pyarrow.parquet.read_metadata(path).num_rows if suffix in _PARQUET else least_rows(path)
    return 0


def _require_few_rows(counts: Iterable[int]) -> None:
    if any(total > MAX_TRIALS for total in accumulate(counts)):
        raise ValueError(f"There are more rows of trials than the limit of {MAX_TRIALS:,}.")


def _file_labels(paths: list[Path]) -> list[str]:
    """The names without their extensions, or as much of the paths as tells them apart."""
    stems = [path.stem for path in paths]
    if len(set(stems)) == len(paths):
        return stems
    common = os.path.commonpath([path.absolute() for path in paths])
    return [path.absolute().relative_to(common).as_posix() for path in paths]


def _read_cells(path: Path, names: set[str], sheet: str | None, encoding: str) -> tuple[pd.DataFrame, bool]:
    """A file's cells, and whether a point in its text could separate thousands."""
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"{suffix} files are not read. Save it as CSV, TSV, .xlsx or Parquet.")
    if suffix in _EXCEL:
        return workbook_grid(path, names, sheet), True
    if suffix in _PARQUET:
        with path.open("rb") as file, pyarrow.parquet.ParquetFile(file) as parquet:
            return parquet.read().to_pandas(), False
    cells, separator = text_grid(path, names, encoding)
    return cells, separator == ";"


def _aligned(tables: list[pd.DataFrame], paths: list[Path]) -> list[pd.DataFrame]:
    """Spell each column as its first file does. A file without a column would pass for missed trials."""
    spelt: dict[str, str] = {}
    aligned = []
    for table in tables:
        keys = [name_key(name) for name in table.columns]
        renames = {
            name: spelt.setdefault(key, name)
            for name, key in zip(table.columns, keys, strict=True)
            if keys.count(key) == 1
        }
        aligned.append(table.rename(columns=renames))
    # Until the measurements have been named, any column may be one.
    named = len(spelt.keys() & set(MEASUREMENTS)) > 1
    needed = [name for name in spelt.values() if name in CANONICAL or not named]
    for table, path in zip(aligned, paths, strict=True):
        if absent := [name for name in needed if name not in table]:
            raise ValueError(
                f"{path} has no column {listing(absent)}, which other files have. "
                f"Its columns are: {listing(table.columns)}."
            )
    return aligned
