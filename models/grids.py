"""Find the table in a text file or a workbook, and return its cells as text."""

import csv
import re
from collections.abc import Iterable, Iterator, Set
from contextlib import closing
from itertools import batched, chain, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from zipfile import BadZipFile

import pandas as pd

from bayesobs.models.columns import listing, name_key
from bayesobs.models.trials import MAX_TRIALS

_HEADER_LINES = 200
_SEPARATORS = (",", ";", "\t", "|", " ")
_BLANK = "".join(_SEPARATORS).encode() + b"\r\n\0"
_NUMERIC = re.compile(r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average|median|sd|count)\b.*", re.IGNORECASE)

Row = tuple[int, list[str]]  # The line number, and the cells.


class _Header(NamedTuple):
    """How much a row looks like the header; the greatest wins."""

    known_names: int
    above_data: bool
    words: int
    minus_line: int


def text_grid(path: Path, names: Set[str], encoding: str) -> tuple[pd.DataFrame, str]:
    """A delimited file's cells, indexed by line, and its separator. `names` are expected in the header."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            top = list(islice(file, _HEADER_LINES))
            if any("\0" in line for line in top):
                raise UnicodeError
            headers = {each: _find_header(_split_lines(top, each), names) for each in _SEPARATORS}
            # Any sentence splits at spaces, so they need more evidence.
            if not (headers[" "].known_names and headers[" "].above_data):
                del headers[" "]
            separator = max(headers, key=headers.__getitem__)
            skipped = max(-headers[separator].minus_line - 1, 0)
            rows = _records(top[skipped:], file, separator, skipped)
            return _table(rows, headers[separator], ragged=False), separator
    except UnicodeError:
        raise ValueError(
            f"it is not text in the encoding {encoding.removesuffix('-sig')}. Save it as CSV UTF-8, or "
            "name its encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}.") from None


def least_rows(path: Path) -> int:
    """A quick count of the lines that must be a delimited file's rows, which stops just past the limit."""
    with path.open("rb") as file:
        filled = (line for line in file if line.strip(_BLANK))
        return sum(1 for _ in islice(filled, _HEADER_LINES, _HEADER_LINES + MAX_TRIALS + 1))


def workbook_grid(path: Path, names: Set[str], sheet: str | None) -> pd.DataFrame:
    """The cells of a workbook's sheet of trials, indexed by row."""
    import openpyxl  # Slow to import, and most users never need it.

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {each.title: each for each in book.worksheets}
            if sheet is not None and sheet not in sheets:
                raise ValueError(f"there is no sheet {sheet!r}. The sheets are: {listing(sheets)}.")
            headers = {
                title: _find_header(takewhile(lambda row: row[0] <= _HEADER_LINES, _sheet_rows(each)), names)
                for title, each in sheets.items()
                if sheet in (None, title)
            }
            titles = [title for title, header in headers.items() if header.known_names]
            titles = titles or [title for title, header in headers.items() if header.words] or [*headers][:1]
            if len(titles) > 1:
                raise ValueError(f"several sheets hold tables: {listing(titles)}. Choose one with sheet=.")
            header = headers[titles[0]]
            rows = (row for row in _sheet_rows(sheets[titles[0]]) if row[0] >= -header.minus_line)
            return _table(rows, header, ragged=True)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"it is damaged, encrypted or not an Excel workbook ({error}).") from None


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record too small a size, which would cut the table short.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_cell_text, values))
        if any(cells):
            yield line, cells


def _cell_text(value: object) -> str:
    text = "" if value is None else str(value).strip()
    # The text "1.382" may mean a thousand, but a stored number cannot: a fourth decimal says so.
    return text + "0" if isinstance(value, float) and _LIKE_THOUSANDS.fullmatch(text) else text


def _split_lines(lines: list[str], separator: str) -> Iterator[Row]:
    """Each line on its own, so that a stray quote in a title cannot swallow the header."""
    for number, line in enumerate(lines, 1):
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
        if any(cells := [cell.strip() for cell in cells]):
            yield number, cells


def _records(top: list[str], rest: TextIO, separator: str, skipped: int) -> Iterator[Row]:
    reader = csv.reader(chain(top, rest), delimiter=separator, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for record in reader:
            if any(cells := [cell.strip() for cell in record]):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a misplaced or unclosed quotation mark ({error}).") from None


def _find_header(rows: Iterable[Row], names: Set[str]) -> _Header:
    top = list(rows)
    candidates = [_Header(0, False, 0, 0)]
    for index, (line, cells) in enumerate(top):
        known = len(names & set(map(name_key, cells)))
        words = sum(bool(cell) and not cell[0].isdigit() and not _NUMERIC.fullmatch(cell) for cell in cells)
        below = top[index + 1][1] if index + 1 < len(top) else []
        above_data = len(below) == len(cells) and any(map(_NUMERIC.fullmatch, below))
        if known > 1 or (words > 1 and not any(map(_NUMERIC.fullmatch, cells))):
            candidates.append(_Header(known if known > 1 else 0, above_data, words, -line))
    return max(candidates)


def _table(rows: Iterator[Row], found: _Header, *, ragged: bool) -> pd.DataFrame:
    """The rows under the first one. Only `ragged` rows may leave out their last, empty cells."""
    line, header = next(rows, (0, []))
    if not header:
        raise ValueError("it is empty.")
    if not found.words:
        raise ValueError(
            f"it has no header: no line among the first {_HEADER_LINES} holds column names separated by "
            f"commas, semicolons or tabs. Line {line} reads {listing(header, 6)}."
        )
    width = len(header)
    named = max(position for position, name in enumerate(header, 1) if name)
    keys = list(map(name_key, header[:named]))

    def body() -> Iterator[list[int | str]]:
        for count, (line, cells) in enumerate(rows):
            if count == MAX_TRIALS:
                raise ValueError(f"it has more rows than the limit of {MAX_TRIALS:,}.")
            if any(cells[width:]) or (len(cells) < named and not ragged):
                raise ValueError(
                    f"line {line} has {len(cells)} cells but the header has {width}: {listing(cells, 12)}. "
                    "Look for a note, a line cut short, or a decimal comma in a comma-separated file."
                )
            # Files joined end to end repeat their header, each perhaps after a byte-order mark.
            if name_key(cells[0]).strip('\ufeff"') == keys[0] and list(map(name_key, cells[1:named])) == keys[1:]:
                continue
            yield [line, *cells[:width], *[""] * (width - len(cells))]

    # In batches, as Python's strings take ten times the memory of pandas's.
    batches = [pd.DataFrame(list(b)).set_index(0).astype("string") for b in batched(body(), 50_000, strict=False)]
    if not batches:
        raise ValueError("it has a header but no rows.")
    table = pd.concat(batches).rename_axis(None)
    used = [position for position in table if header[position - 1] or (table[position] != "").any()]
    table = table[used].set_axis([header[position - 1] or f"column_{position}" for position in used], axis=1)
    _require_no_summary(table)
    return table


def _require_no_summary(table: pd.DataFrame) -> None:
    """A row of totals under the table would pass for a trial of a subject called "Total"."""
    for line, cells in table.iloc[1:].tail(5).iterrows():
        position = int((cells != "").argmax())
        label = cells.iloc[position]
        if _SUMMARY.fullmatch(label) and (table.iloc[:, position] == label).sum() == 1:
            raise ValueError(f"line {line} starts with {label!r}, so it is a summary and no trial. Remove it.")
