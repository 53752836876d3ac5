"""Read the choices of a two-interval task, whatever their coding."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from bayesobs.models.columns import MISSING_NUMBERS, as_number, group_codes, listing, name_key, row_name, spellings

_KNOWN: dict[float | str, float] = {0.0: 0.0, 1.0: 1.0, "first": 0.0, "second": 1.0}
_DECLARE = "choice_coding=(value_for_first, value_for_second)"


def read_choices(table: pd.DataFrame, coding: Sequence[object] | None) -> tuple[np.ndarray, np.ndarray]:
    """Choices as 1.0 (second larger), 0.0 or NaN (unreadable or missing), and which are missing."""
    meanings = _KNOWN if coding is None else _declared(coding)
    codes, texts = spellings(table["choice"])
    choice = np.array([meanings.get(_answer(text), np.nan) for text in texts])[codes]
    missing = np.array([name_key(text) in MISSING_NUMBERS for text in texts])[codes] & np.isnan(choice)
    if coding is None:
        _require_known_coding(table, choice, missing, [t for t in texts if name_key(t) not in MISSING_NUMBERS])
    return choice, missing


def _answer(value: object) -> float | str:
    """One form for all spellings of an answer, such as 1, "1.0" and " TRUE"."""
    text = name_key(value)
    number = {"false": 0.0, "true": 1.0}.get(text, as_number(text))
    return text if np.isnan(number) else number


def _declared(coding: Sequence[object]) -> dict[float | str, float]:
    pair = isinstance(coding, tuple | list) and len(coding) == 2
    if not pair or _answer(coding[0]) == _answer(coding[1]):
        raise ValueError(f"Give two different values, as {_DECLARE}; got {coding!r}.")
    return {_answer(coding[0]): 0.0, _answer(coding[1]): 1.0}


def _require_known_coding(table: pd.DataFrame, choice: np.ndarray, missing: np.ndarray, texts: list[str]) -> None:
    if texts and all(as_number(text) == 1 for text in texts):
        raise ValueError(
            "Column 'choice' holds only 1, which means the second stimulus if coded 0/1 and the first if "
            f"coded 1/2. Declare which with {_DECLARE}."
        )
    unknown = np.isnan(choice) & ~missing
    if not unknown.any():
        return
    # A value that is as common as a known answer is part of another coding. Dropping it as a stray would
    # leave a subject with half of their answers.
    subject = group_codes(table, ["subject"])
    strays, firsts, seconds = (np.bincount(subject, rows) for rows in (unknown, choice == 0, choice == 1))
    recoded = unknown & (strays >= np.minimum(firsts, seconds))[subject]
    if recoded.any():
        raise ValueError(
            f"Column 'choice' holds {listing(texts, 6)}, which is not 0/1, true/false or first/second: see "
            f"{row_name(table, int(recoded.argmax()))}. Declare the coding with {_DECLARE}, "
            "such as choice_coding=(1, 2)."
        )


def require_forward_coding(first: np.ndarray, second: np.ndarray, choice: np.ndarray) -> None:
    """Refuse choices whose accuracy is clearly below chance."""
    differ = first != second
    total, correct = int(differ.sum()), int((differ & (choice == (second > first))).sum())
    # In a large table even 49% is significant, but that is guessing with a bias, not a reversal.
    if correct < 0.45 * total and special.bdtr(correct, total, 0.5) < 1e-3:
        raise ValueError(
            f"The coding of column 'choice' looks reversed: only {correct} of {total} choices "
            f"({correct / total:.0%}) pick the larger stimulus. By default 1 means that the second was "
            f"judged larger. Declare yours with {_DECLARE}, such as choice_coding=(1, 0)."
        )
