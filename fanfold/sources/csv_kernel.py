"""Polars' CSV parser, for the blocks on which it provably gives the plain parser's cells.

Polars pads short rows, drops stray quotes and takes some first bytes for a compressed file, all
silently. So a block is checked, and any doubt leaves it to `csv_records`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fanfold.engine.columns import Column, to_series
from fanfold.engine.lazy import pl
from fanfold.sources.csv_records import BOM, Dialect
from fanfold.sources.stream import count_byte

if TYPE_CHECKING:
    import polars

    from fanfold.sources.csv_layout import Layout

_MAGIC = (b"\xef\xbb\xbf", b"\x1f\x8b", b"x\x01", b"x^", b"x\x9c", b"x\xda", b"(\xb5")
_SAMPLE = 1 << 14
_DENSE = 80  # bytes a quoted cell, below which one pattern for the block beats a look at each
_SPARSE = 600  # and above which `find` pays
_MARK = "\x01"
_multiline: list[int] = []  # the positions at which the last block with such cells had line ends


class Cells(NamedTuple):
    """Columns by their position, and each row's line."""

    columns: dict[int, polars.Series]
    lines: Column
    multiline: list[int]  #: the positions of the cells that hold line ends
    repeats: Sequence[int] = ()  #: the rows that, by these columns, may be the header again


def can_parse(data: bytes, dialect: Dialect) -> bool:
    """Whether Polars may be tried at all."""
    plain = not dialect.escape and not dialect.spaced and dialect.separator.isascii()
    return plain and not data.startswith(_MAGIC)


def read(
    data: bytes, dialect: Dialect, width: int, only: list[int] | None = None
) -> polars.DataFrame:
    """Polars' own reading, unchecked."""
    return pl.read_csv(
        data,
        has_header=False,
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        columns=only,
        separator=dialect.separator,
        quote_char=dialect.quote,
        empty_string_is_null=False,
    )


class Text:
    """`span` lines from the line `first` on, which should be records of `width` cells."""

    def __init__(self, data: bytes, layout: Layout, first: int, span: int) -> None:
        self.data = data if data.endswith(b"\n") else data + b"\n"
        self.dialect, self._header = layout.dialect, layout.header
        self.first, self.span = first, span
        self.width = len(layout.names) + layout.spare
        self._quote = (self.dialect.quote or "").encode()
        #: The quoted cells. None if they are too many to list, or if any other quote stands.
        self.quoted = self._quoted_cells()

    def _quoted_cells(self) -> list[bytes] | None:
        quote, data = self._quote, self.data
        if not quote or quote not in data:
            return []
        if self._apart < _DENSE:
            return None
        s, q = self._signs
        # A quote that opens no whole cell is found alone.
        whole = f"(?<![^{s}\\n]{q})[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q}(?=[{s}\\r\\n])"
        pattern = re.compile(f"{q}(?:{whole})?".encode())
        cells = [*_sought(pattern, quote, data)] if self._apart > _SPARSE else pattern.findall(data)
        return None if quote in cells else cells

    @property
    def _signs(self) -> list[str]:
        return [f"\\x{ord(sign):02x}" for sign in (self.dialect.separator, self._quote)]

    @property
    def _apart(self) -> float:
        """About the bytes from one quoted cell to the next."""
        openings = self.data.count(self.dialect.separator.encode() + self._quote, 0, _SAMPLE)
        return min(len(self.data), _SAMPLE) / openings if openings else math.inf

    @property
    def line_end(self) -> bytes:
        """That of the last record."""
        return b"\r\n" if self.data.endswith(b"\r\n") else b"\n"

    def all_cells(self) -> Cells | None:
        """Every column, if every record is well formed and has its cells."""
        try:
            frame = read(self.data, self.dialect, self.width)
            return self._settled(frame) if self._accounted_for(frame) else None
        except pl.exceptions.PolarsError:
            return None

    def some_cells(self, positions: Collection[int]) -> Cells | None:
        """These columns, if the same holds and each record ends with `line_end`.

        Polars doesn't count the cells that it skips. So each line gets one more cell, which no
        other cell can equal, and that must then be found at its position in every row.
        """
        separator, end = self.dialect.separator, self.line_end
        if self.quoted is None or _MARK.encode() in self.data or separator == _MARK:
            return None
        extra = separator + _MARK
        only = {0, *positions, *(at for at in _multiline if at < self.width)}
        marked = self.data.replace(end, extra.encode() + end)
        try:
            frame = read(marked, self.dialect, self.width + 1, [*sorted(only), self.width])
        except pl.exceptions.PolarsError:
            return None
        if not (frame.drop_in_place(str(self.width)) == _MARK).all():
            return None
        if (found := self._settled(frame)) is None:
            return None
        columns = {at: found.columns[at] for at in positions}
        for at in columns.keys() & found.multiline:
            columns[at] = columns[at].str.replace_all(extra, "", literal=True)
        return found._replace(columns=columns)

    def _accounted_for(self, frame: polars.DataFrame) -> bool:
        """Whether quotes stand only around cells, and the cells account for every byte.

        A CR that is no part of a CRLF is left for `_numbered` to find.
        """
        if (cells := self.quoted) is None:
            s, q = self._signs
            cell = f"(?:[^{q}{s}\\r\\n]*|{q}(?:[^{q}]|{q}{q})*{q})"
            # For thousands of cells this pattern is too large, and Polars raises.
            block = f"\\A(?:{cell}(?:{s}{cell}){{{frame.width - 1}}}\\r?\\n)*\\z"
            dense = self._apart < _DENSE
            return dense and pl.Series([self.data]).cast(pl.String).str.contains(block)[0]
        quoted = b"".join(cells)
        markup = len(cells) + count_byte(quoted, self._quote) // 2 if cells else 0
        if b"\r" in self.data:
            markup += count_byte(self.data, b"\r") - count_byte(quoted, b"\r")
        return len(self.data) == frame.estimated_size() + frame.height * frame.width + markup

    def _settled(self, frame: polars.DataFrame) -> Cells | None:
        columns = {int(column.name): column for column in frame.rechunk().get_columns()}
        if _where_all(column == "" for column in columns.values()):
            return None  # a blank line, or one of bare separators, is not a row
        found = _numbered(columns, range(self.first, self.first + len(frame)), self.span)
        return found and found._replace(repeats=_where_all(self._like_header(columns)))

    def _like_header(self, columns: dict[int, polars.Series]) -> Iterator[polars.Series]:
        for at in filter(range(len(self._header)).__contains__, reversed(columns)):
            cell = self._header[at].encode("utf-8", "replace").decode()
            if "\n" in cell:  # `some_cells` has marked its line ends
                yield columns[at].str.contains("\n", literal=True)
            else:
                same = columns[at] == cell
                yield same if at else same | (columns[at] == BOM + cell)


def _sought(pattern: re.Pattern[bytes], start: bytes, data: bytes) -> Iterator[bytes]:
    """As `findall`, for a pattern that matches at each `start`: `find` skips text far faster."""
    find, match, at = data.find, pattern.match, 0
    while (at := find(start, at)) >= 0 and (found := match(data, at)):
        yield found[0]
        at = found.end()


def _where_all(tests: Iterator[polars.Series]) -> list[int]:
    """The rows that pass every test. As a rule none passes the first, and no other is made."""
    passed = None
    for test in tests:
        passed = test if passed is None else passed & test
        if not passed.any():
            return []
    return [] if passed is None else passed.arg_true().to_list()


def _numbered(columns: dict[int, polars.Series], rows: range, lines: int) -> Cells | None:
    """With each row's first line. None if a line end is not found, as a bare CR in a cell isn't."""
    missing = lines - len(rows)
    if not missing:
        return Cells(columns, rows, [])
    numbers, holders = to_series(rows), []
    for at in dict.fromkeys([*columns.keys() & _multiline, *reversed([*columns])]):
        breaks = columns[at].str.count_matches("\n", literal=True)
        if found := int(breaks.sum()):
            numbers += breaks.cum_sum() - breaks
            missing -= found
            holders.append(at)
            if not missing:
                _multiline[:] = holders
                return Cells(columns, numbers, holders)
    return None
