"""Polars' CSV parser, for the blocks on which it provably gives the plain parser's cells.

Polars pads short rows, drops stray quotes and takes some first bytes for a compressed file, all
silently. So a block is checked, and any doubt leaves it to `csv_records`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from fanfold.engine.columns import Column, to_series
from fanfold.engine.lazy import pl
from fanfold.sources.csv_accounting import accounted_for, first_lines, has_few_quotes
from fanfold.sources.csv_records import BOM, Dialect
from fanfold.sources.csv_skeleton import Skeleton, skeleton_of

if TYPE_CHECKING:
    import polars

    from fanfold.sources.csv_layout import Layout

_MAGIC = (b"\xef\xbb\xbf", b"\x1f\x8b", b"x\x01", b"x^", b"x\x9c", b"x\xda", b"(\xb5")


class Cells(NamedTuple):
    """Columns by their position, and each row's line."""

    columns: dict[int, polars.Series]
    lines: Column
    repeats: Sequence[int]  #: the rows that, by these columns, may be the header again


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
        self._lines = range(first, first + span)
        self.width = len(layout.names) + layout.spare

    @cached_property
    def skeleton(self) -> Skeleton | None:
        """None unless every record is well formed and has its cells."""
        return skeleton_of(self.data, self.dialect, self.width, len(self._lines))

    def cells(self, positions: Collection[int] | None = None) -> Cells | None:
        """These columns, or all. None if there is any doubt, or a record that is no row."""
        only = None if positions is None else sorted(positions) or [0]
        try:
            frame = read(self.data, self.dialect, self.width, only).rechunk()
        except pl.exceptions.PolarsError:
            return None
        lines = self._first_lines(frame if positions is None else None)
        if lines is None or len(lines) != len(frame):
            return None
        columns = {int(column.name): column for column in frame.get_columns()}
        blank = _where_all(column == "" for column in columns.values())
        repeats = _where_all(self._like_header(columns))
        if (blank or repeats) and 0 not in columns:  # which may well settle it
            return self.cells({0, *columns})
        return None if blank else Cells(columns, lines, repeats)

    def _first_lines(self, whole: polars.DataFrame | None) -> Column | None:
        """Each record's, by the cheaper proof. The accounts need the `whole` block's cells."""
        data, dialect = self.data, self.dialect
        if whole is not None and has_few_quotes(data, dialect):
            return first_lines(whole, self._lines) if accounted_for(whole, data, dialect) else None
        if self.skeleton is None:
            return None
        if (ends := self.skeleton.ends).all():
            return self._lines
        return to_series(self._lines).filter(pl.Series([True]).extend(ends[:-1]))

    def _like_header(self, columns: dict[int, polars.Series]) -> Iterator[polars.Series]:
        for at in filter(range(len(self._header)).__contains__, reversed(columns)):
            cell = self._header[at].encode("utf-8", "replace").decode()
            same = columns[at] == cell
            yield same if at else same | (columns[at] == BOM + cell)


def _where_all(tests: Iterator[polars.Series]) -> list[int]:
    """The rows that pass every test. As a rule none passes the first, and no other is made."""
    passed = None
    for test in tests:
        passed = test if passed is None else passed & test
        if not passed.any():
            return []
    return [] if passed is None else passed.arg_true().to_list()
