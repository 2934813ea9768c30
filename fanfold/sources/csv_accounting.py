"""Proves that Polars has read all of a block rightly, from the sizes of the cells that it gave.

This looks at each quote in Python and at nothing else, so it suits a block with few quotes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fanfold.engine.columns import Column, to_series
from fanfold.sources.csv_records import Dialect
from fanfold.sources.stream import count_byte

if TYPE_CHECKING:
    import polars

_SAMPLE = 1 << 14
_APART = 150  # bytes from one quote to the next, below which `csv_skeleton` is quicker
_multiline: list[int] = []  # the positions at which the last block with such cells had line ends


def has_few_quotes(data: bytes, dialect: Dialect) -> bool:
    """Whether this proof is the one to choose, by the block's start."""
    quotes = data.count(dialect.quote.encode(), 0, _SAMPLE) if dialect.quote else 0
    return quotes * _APART <= min(len(data), _SAMPLE)


def accounted_for(frame: polars.DataFrame, data: bytes, dialect: Dialect) -> bool:
    """Whether quotes stand only around cells, and the cells account for every byte.

    A CR that is no part of a CRLF is left for `first_lines` to find.
    """
    quote = (dialect.quote or "").encode()
    cells = [*_quoted_cells(data, dialect.separator, quote)] if quote else []
    if quote in cells:
        return False
    quoted = b"".join(cells)
    markup = len(cells) + count_byte(quoted, quote) // 2 if cells else 0
    if b"\r" in data:
        markup += count_byte(data, b"\r") - count_byte(quoted, b"\r")
    return len(data) == frame.estimated_size() + frame.height * frame.width + markup


def _quoted_cells(data: bytes, separator: str, quote: bytes) -> Iterator[bytes]:
    """A quote that opens no whole cell comes alone. `find` skips text far faster than `re`."""
    s, q = (f"\\x{ord(sign):02x}" for sign in (separator, quote))
    whole = f"(?<![^{s}\\n]{q})[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q}(?=[{s}\\r\\n])"
    find, match, at = data.find, re.compile(f"{q}(?:{whole})?".encode()).match, 0
    while (at := find(quote, at)) >= 0 and (found := match(data, at)):
        yield found[0]
        at = found.end()


def first_lines(frame: polars.DataFrame, lines: range) -> Column | None:
    """Each row's. None if a line end is not found, as a bare CR in a cell isn't."""
    missing = len(lines) - len(frame)
    if missing <= 0:
        return None if missing else lines
    numbers, holders = to_series(lines[: len(frame)]), []
    positions = range(frame.width)
    for at in dict.fromkeys([*filter(positions.__contains__, _multiline), *reversed(positions)]):
        breaks = frame.to_series(at).str.count_matches("\n", literal=True)
        if found := int(breaks.sum()):
            numbers += breaks.cum_sum() - breaks
            missing -= found
            holders.append(at)
            if not missing:
                _multiline[:] = holders
                return numbers
    return None
