"""From the arguments of `bayesobs fit` to a model, with errors that speak of flags."""

import argparse
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesobs.models.columns import as_number, find_column, listing, name_key, spellings
from bayesobs.models.comparison import OBSERVERS, ComparisonModel
from bayesobs.models.declare import check_names
from bayesobs.models.estimation import PARAMETER_NAMES, EstimationModel
from bayesobs.models.model import Model
from bayesobs.models.reading import read_trials
from bayesobs.models.trials import task_of

_QUOTED = r"""['"]([^'"]*)['"]"""
_AS_FLAGS = {
    rf"columns=\{{{_QUOTED}: \.\.\.\}}": r"--column \1=NAME",
    rf"columns=\{{{_QUOTED}: {_QUOTED}\}}": r"--column \1=\2",
    r"\bcolumns (maps|uses)\b": r"--column \1",
    r"choice_coding=\(value_for_first, value_for_second\)": "--choice-coding FIRST,SECOND",
    r"drop_invalid=True": "--drop-invalid",
    r"prior_by=\[\]": "--one-prior",
    r"""choice_coding=\(['"]?([^,'"]*)['"]?, ['"]?([^)'"]*)['"]?\)""": r"--choice-coding \1,\2",
    rf"\b(prior_by|decimal|sheet|encoding|observer|pooling)={_QUOTED}": r"--\1 '\2'",
    r"\bsheet=": "--sheet NAME",
    r"log_scale=False": "--linear",
    r"prior=False": "--observer simple",
    r"(?:--)?\bprior_by\b": "--prior-by",
    r"\bchoice_coding\b": "--choice-coding",
}


def read_model(arguments: argparse.Namespace) -> Model:
    """The model of the chosen rows. Its `row` counts all the rows that were read."""
    kept = None
    try:
        columns = _once("--column", arguments.column)
        trials = read_trials(
            arguments.files if len(arguments.files) > 1 else arguments.files[0],
            columns=columns,
            sheet=arguments.sheet,
            decimal=arguments.decimal,
            encoding=arguments.encoding,
        )
        # The reader has renamed the user's columns, but they may go on using their own names.
        ours = {name_key(theirs): name_key(name) for name, theirs in columns.items()}
        kept = _matching(trials, [(ours.get(name_key(c), c), value) for c, value in arguments.where])
        task = task_of(trials, {name_key(name): name_key(name) for name in columns})
        model = _model(task, trials.iloc[kept].reset_index(drop=True), ours, arguments)
    except ValueError as error:
        raise ValueError(_in_flags(str(error), kept)) from error
    model.table["row"] = kept[model.table["row"]]
    return model


def _model(task: str, trials: pd.DataFrame, ours: dict[str, str], arguments: argparse.Namespace) -> Model:
    options: dict[str, Any] = {"pooling": arguments.pooling, "drop_invalid": arguments.drop_invalid}
    if arguments.prior_by or arguments.one_prior:
        named = _split(arguments.prior_by or [], [*map(name_key, trials.columns), *ours], name_key)
        options["prior_by"] = [ours.get(name_key(name), name) for name in named]
    given: dict[str, Any] = {name: _number_or_text(value) for name, value in _once("--set", arguments.set).items()}
    if task == "comparison":
        check_names(given, dict.fromkeys(name for names in OBSERVERS.values() for name in names))
        options |= {"choice_coding": arguments.choice_coding, "log_scale": not arguments.linear}
        return ComparisonModel(trials, observer=arguments.observer, **options, **given)
    for flag, used in {
        "--choice-coding": arguments.choice_coding,
        "--linear": arguments.linear,
        f"--observer {arguments.observer}": arguments.observer not in ("bayesian", "simple"),
    }.items():
        if used:
            raise ValueError(f"{flag} is for comparison tasks, and these trials are estimates.")
    check_names(given, PARAMETER_NAMES)
    return EstimationModel(trials, prior=arguments.observer == "bayesian", **options, **given)


def _matching(trials: pd.DataFrame, conditions: list[tuple[str, str]]) -> np.ndarray:
    """The rows that have, in every column named, one of the values given for it."""
    wanted: dict[str, list[str]] = {}
    for column, value in conditions:
        wanted.setdefault(find_column(trials, column), []).append(value)
    keep = np.ones(len(trials), dtype=bool)
    for column, values in wanted.items():
        codes, texts = spellings(trials[column])
        numeric = trials[column].dtype.kind in "iuf"
        accepted = np.zeros(len(texts), dtype=bool)
        for value in _split(values, texts):
            same = np.array([text == value for text in texts], dtype=bool)
            if not same.any():
                loose = as_number if numeric else name_key
                same = np.array([loose(text) == loose(value) for text in texts], dtype=bool)
            if not same.any():
                raise ValueError(f"--where: no row has {column} {value!r}. There are: {listing(texts)}.")
            accepted |= same
        keep &= accepted[codes]
    if conditions and not keep.any():
        raise ValueError("No row meets every --where at once.")
    return np.flatnonzero(keep)


def _split(texts: Iterable[str], known: list[str], key: Any = str) -> list[str]:
    """Split lists at their commas, unless the comma belongs to a known name."""
    return [part.strip() for text in texts for part in ([text] if key(text) in known else text.split(","))]


def _once(flag: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{flag} gives {repeated[0]} twice.")
    return dict(pairs)


def _number_or_text(text: str) -> float | str:
    number = as_number(text)
    return text if np.isnan(number) else number


def _in_flags(message: str, kept: np.ndarray | None) -> str:
    for pattern, flag in _AS_FLAGS.items():
        message = re.sub(pattern, flag, message)
    if kept is None:
        return message
    return re.sub(r"row (\d+) \(counting from 0\)", lambda found: f"data row {kept[int(found[1])] + 1}", message)
