"""Turn a file's cells from text into numbers, without changing or merging any label."""

import re

import numpy as np
import pandas as pd

from bayesobs.models.columns import MEASUREMENTS, MISSING_NUMBERS, as_number, name_key, numbers, spellings

_LABELS = ("subject", "block", "file")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DECIMAL = re.compile(r"[+-]?((0|[1-9][0-9]{0,14})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Numbers that may be names: participant 1.1 is not participant 1.10, while contrast 0.5 is contrast 0.50.
_NAME_LIKE = re.compile(r"[1-9][0-9]*(\.[0-9]?[1-9]|\.[1-9]0|[eE][0-9]+)")
_MISSING_COVARIATES = MISSING_NUMBERS - {"none", "null"}  # Those two are plausible names of conditions.
_OTHER_MARK = {".": ",", ",": "."}


def _written_with(mark: str, *, grouped: bool) -> str:
    """The pattern of a number with this decimal mark, with or without marks between its thousands."""
    whole = f"[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[mark]} '’\u00a0\u202f][0-9]{{3}})+" if grouped else "[0-9]*"
    return f"[+-]?{whole}(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]+)?"


def with_decimal_points(table: pd.DataFrame, decimal: str | None, *, doubt_points: bool) -> pd.DataFrame:
    """One file's cells, indexed by line, with numbers respelt as Python reads them.

    With `doubt_points`, the file may come from a language in which "1.382" is a thousand and more.
    """
    mark = decimal or _decimal_mark(table, doubt_points)
    table = table.copy()
    for name in table.columns.difference(_LABELS):
        cells = table[name].str.replace("−", "-")
        grouped = cells.str.fullmatch(_written_with(mark, grouped=True))
        number = grouped | cells.str.fullmatch(_written_with(mark, grouped=False))
        if name in MEASUREMENTS or (number | cells.str.lower().isin(MISSING_NUMBERS)).all():
            cells = cells.mask(grouped, cells[grouped].str.replace(f"[^0-9eE+{mark}-]", "", regex=True))
            table[name] = table[name].mask(number, cells.str.replace(mark, "."))
    return table


def _decimal_mark(table: pd.DataFrame, doubt_points: bool) -> str:
    """The mark that the numbers prove: "0,5" does, while "1,234" could be a thousand."""
    measured = [name for name in table if name in MEASUREMENTS]
    others = [name for name in table if name not in (*MEASUREMENTS, *_LABELS)]
    doubts: dict[str, str] = {}
    for names in (measured, others):
        proofs: dict[str, str] = {}
        thousands: set[str] = set()
        for name in names:
            cells = table[name]
            plain = {mark: cells.str.fullmatch(_written_with(mark, grouped=False)) for mark in ".,"}
            fits = {mark: plain[mark] | cells.str.fullmatch(_written_with(mark, grouped=True)) for mark in ".,"}
            for mark, other in _OTHER_MARK.items():
                proof = fits[mark] & ~fits[other]
                _note_first(proofs, mark, cells[proof])
                _note_first(doubts, mark, cells[plain[mark] & ~plain[other] & fits[other]])
                if (proof & ~plain[mark]).any():
                    thousands.add(mark)
        if len(proofs) == 2 and (names is measured or not measured):
            raise _ambiguous(f"it mixes decimal points, {proofs['.']}, and decimal commas, {proofs[',']}")
        if len(proofs) == 1:
            (mark,) = proofs
            if _OTHER_MARK[mark] in doubts and mark not in thousands:
                raise _ambiguous(f"{doubts[_OTHER_MARK[mark]]} may be a thousand or a decimal")
            return mark
    doubt = doubts.get(",") or (doubts.get(".") if doubt_points else None)
    if doubt:
        raise _ambiguous(f"{doubt} may be a thousand or a decimal")
    return "."


def _note_first(examples: dict[str, str], mark: str, cells: pd.Series) -> None:
    if len(cells):
        examples.setdefault(mark, f"{cells.iloc[0]!r} in column {cells.name!r} on line {cells.index[0]}")


def _ambiguous(cause: str) -> ValueError:
    return ValueError(f"{cause}. Say which mark is the decimal one, with decimal='.' or decimal=','.")


def typed(cells: pd.Series) -> pd.Series:
    """A column of text as integers, floats or booleans if that loses nothing, and otherwise as text."""
    codes, texts = spellings(cells)
    label = cells.name in _LABELS
    measured = cells.name in MEASUREMENTS
    missing = MISSING_NUMBERS if measured else {""} if label else _MISSING_COVARIATES
    absent = np.array([name_key(text) in missing for text in texts], dtype=bool)
    present = [text for text, gone in zip(texts, absent, strict=True) if not gone]

    if present and all(map(_INTEGER.fullmatch, present)) and not (measured and absent.any()):
        integers = np.array([0 if gone else int(text) for text, gone in zip(texts, absent, strict=True)])
        if absent.any():
            return pd.Series(pd.arrays.IntegerArray(integers[codes], absent[codes]))
        return pd.Series(integers[codes])
    if not label and not absent.any() and {"true", "false"} >= set(map(name_key, texts)):
        return pd.Series(np.array([name_key(text) == "true" for text in texts])[codes])

    values, _ = numbers(pd.Series(texts, dtype=object))
    if measured:
        numeric = not np.isnan(values[~absent]).any()
    elif label:
        numeric = all(_DECIMAL.fullmatch(text) and str(float(text)) == text for text in present)
    else:
        meanings = {text if _NAME_LIKE.fullmatch(text) else as_number(text) for text in present}
        numeric = all(map(_DECIMAL.fullmatch, present)) and len(set(values[~absent])) == len(meanings)
        numeric &= bool(present) or texts == [""]
    if numeric:
        return pd.Series(values[codes])
    return pd.Series(np.array([text or np.nan for text in texts], dtype=object)[codes]).infer_objects()
