"""Write files safely: whole or not at all, and with nothing in them that a spreadsheet would run."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from pandas.api import types

# A spreadsheet set to another separator also starts a cell after a semicolon, a tab or a line break.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[ "]*[=+\-@＝＋－＠])|^(?=\s)(?=\s*[=+\-@])')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to; the file there replaces `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    if not target.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {target.parent}.")
    # A private folder beside the target: the rename stays on one file system, and the file itself is
    # created by the writer, with the usual permissions.
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
        temporary = Path(folder, Path(path).name)
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a CSV file for R and spreadsheets. Text that could run as a formula gets an apostrophe.

    The index is written too, unless it is unnamed row numbers.
    """
    if frame.index.names != [None] or not types.is_integer_dtype(frame.index):
        repeats = all(name in frame.columns for name in frame.index.names)
        frame = frame.reset_index(drop=repeats, allow_duplicates=True)
    table = frame.copy(deep=False)
    for position, (_, cells) in enumerate(frame.items()):
        if not types.is_numeric_dtype(cells):
            table.isetitem(position, cells.astype(object).map(_inert, na_action="ignore"))
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else name for name in frame.columns]
    text = table.set_axis([_inert(name) for name in names], axis=1).to_csv(index=False, lineterminator="\r\n")
    with replace_atomically(path) as temporary:
        # Excel reads UTF-8 only after a byte-order mark, which other programs are better off without.
        temporary.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def _inert(value: object) -> str:
    text = str(value)
    return text if types.is_number(value) or _NUMBER.fullmatch(text) else _FORMULA_START.sub(r"\1'", text)
