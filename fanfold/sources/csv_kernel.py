"""Polars' CSV parser, for the blocks on which it provably gives the plain parser's cells.

Polars pads short rows, drops stray quotes and takes some first bytes for a compressed file, all
silently. So a block is checked, and any doubt leaves it to `csv_records`.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from fanfold.engine.columns import Column, to_series
from fanfold.engine.lazy import pl
from fanfold.sources.csv_records import Dialect
from fanfold.sources.stream import count_byte

if TYPE_CHECKING:
    import polars

_MAGIC = (b"\xef\xbb\xbf", b"\x1f\x8b", b"x\x01", b"x^", b"x\x9c", b"x\xda", b"(\xb5")
_SAMPLE = 1 << 14
_DENSE = 80  # bytes a quoted cell, below which one pattern for the block beats a look at each
_last_multiline = [0]  # the column to try first


def parse(
    data: bytes, dialect: Dialect, width: int, first_line: int, lines: int
) -> tuple[list[polars.Series], Column] | None:
    """The columns and each row's line, if every record is well formed and has `width` cells."""
    if (
        dialect.escape
        or dialect.spaced
        or not dialect.separator.isascii()
        or data.startswith(_MAGIC)
    ):
        return None
    data = data if data.endswith(b"\n") else data + b"\n"
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            schema=dict.fromkeys(map(str, range(width)), pl.String),
            separator=dialect.separator,
            quote_char=dialect.quote,
            empty_string_is_null=False,
        )
        if not _well_formed(data, dialect, frame) or _has_empty_row(frame):
            return None
    except pl.exceptions.PolarsError:
        return None
    columns = frame.rechunk().get_columns()
    numbers = _line_numbers(columns, range(first_line, first_line + len(frame)), lines)
    return None if numbers is None else (columns, numbers)


def _well_formed(data: bytes, dialect: Dialect, frame: polars.DataFrame) -> bool:
    """Whether quotes stand only around cells, and the cells account for every byte.

    A CR that is no part of a CRLF is left for `_line_numbers` to find.
    """
    quote = (dialect.quote or "").encode()
    cells: list[bytes] = []
    if quote and quote in data:
        s, q = (f"\\x{ord(sign):02x}" for sign in (dialect.separator, quote))
        openings = data.count(dialect.separator.encode() + quote, 0, _SAMPLE)
        if openings * _DENSE > min(len(data), _SAMPLE):
            cell = f"(?:[^{q}{s}\\r\\n]*|{q}(?:[^{q}]|{q}{q})*{q})"
            # For thousands of cells this pattern is too large, and Polars raises.
            block = f"\\A(?:{cell}(?:{s}{cell}){{{frame.width - 1}}}\\r?\\n)*\\z"
            return bool(pl.Series([data]).cast(pl.String).str.contains(block)[0])
        # A quote that opens no whole cell is found alone.
        whole = f"(?<![^{s}\\n]{q})[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q}(?=[{s}\\r\\n])"
        cells = re.findall(f"{q}(?:{whole})?".encode(), data)
        if quote in cells:
            return False
    quoted = b"".join(cells)
    markup = len(cells) + quoted.count(quote) // 2 if cells else 0
    if b"\r" in data:
        markup += count_byte(data, b"\r") - quoted.count(b"\r")
    return len(data) == frame.estimated_size() + frame.height * frame.width + markup


def _has_empty_row(frame: polars.DataFrame) -> bool:
    """A blank line, or one of bare separators, is not a row."""
    empty = None
    for column in frame.iter_columns():
        empty = column == "" if empty is None else empty & (column == "")
        if not empty.any():
            return False
    return True


def _line_numbers(columns: list[polars.Series], rows: range, lines: int) -> Column | None:
    """Each row's first line. None if a cell has a bare CR, which is a line end too."""
    missing = lines - len(rows)
    if not missing:
        return rows
    numbers = to_series(rows)
    hint = _last_multiline[0] % len(columns)
    for index in dict.fromkeys([hint, *reversed(range(len(columns)))]):
        breaks = columns[index].str.count_matches("\n", literal=True)
        if found := int(breaks.sum()):
            numbers += breaks.cum_sum() - breaks
            missing -= found
            if not missing:
                _last_multiline[0] = index
                return numbers
    return None
