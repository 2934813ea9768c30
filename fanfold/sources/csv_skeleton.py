"""Proves that a block of CSV is well formed, and finds its records, without parsing a cell.

It works on flags, one for each byte, which Polars makes and filters many at a time and without
the interpreter lock. A *mark* is a separator or an LF, whether or not it is inside quotes.
"""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from fanfold.engine.columns import Repeat, bytes_of, to_series
from fanfold.engine.lazy import pl
from fanfold.sources.csv_records import Dialect

if TYPE_CHECKING:
    import polars

_LF, _CR = b"\n\r"


class Skeleton(NamedTuple):
    """What a well-formed block is made of."""

    ends: polars.Series  #: for each line, whether a record ends on it
    returns: int  #: the records that end with CRLF
    spare_quotes: bool  #: whether a cell has quotes that it would read the same without


def skeleton_of(data: bytes, dialect: Dialect, width: int, lines: int) -> Skeleton | None:
    """That of some bytes that end with LF, in a dialect of ASCII signs with no escape.

    None unless each record has `width` cells, quotes stand only around cells or doubled inside
    them, and there are as many LFs as `lines`, among which a lone CR has been counted.
    """
    text = bytes_of(pl.Series([data]))
    breaks = text == _LF
    if breaks.sum() != lines:
        return None
    marks = breaks | (text == ord(dialect.separator))
    returns = text == _CR if _CR in data else None
    is_break, ends, spare_quotes = breaks.filter(marks), _all(lines), False
    if dialect.quote and ord(dialect.quote) in data:
        if (cells := _quoted_cells(text == ord(dialect.quote), marks, returns)) is None:
            return None
        opens, closes, spare_quotes = cells
        inside = pl.int_ranges(opens, closes, dtype=pl.UInt32, eager=True).explode()
        outside = _all(len(is_break)).scatter(inside, False)
        is_break, ends = is_break.filter(outside), outside.filter(is_break)
    if len(is_break) != width * ends.sum() or not is_break.gather_every(width, width - 1).all():
        return None
    crlf = 0 if returns is None else _before(returns, breaks, at_start=False).filter(ends).sum()
    return Skeleton(ends, int(crlf), spare_quotes)


def _quoted_cells(
    quotes: polars.Series, marks: polars.Series, returns: polars.Series | None
) -> tuple[polars.Series, polars.Series, bool] | None:
    """For those with marks inside, how many marks come before each one's start and its end.

    Taken in turn, quotes open and close: a doubled one closes and at once opens again.
    """
    signs, opening = marks | quotes, _turns(int(quotes.sum()))
    after = (signs if returns is None else signs | returns)[1:].filter(quotes[:-1])
    before = _before(signs, quotes, at_start=True)
    if len(opening) % 2 or not before.zip_with(opening, after).all():
        return None
    # `arg_true` would take several times as long as this filter.
    places = _count(int(signs.sum())).filter(quotes.filter(signs)) - _count(len(opening))
    opens, closes = places.filter(opening), places.filter(~opening)
    apart = opens[1:] != closes[:-1]
    first, last = _all(1).extend(apart), apart.extend(_all(1))
    spare = (first & last & (opens == closes)).any()
    opens, closes = opens.filter(first), closes.filter(last)
    holding = opens != closes
    return opens.filter(holding), closes.filter(holding), spare


def _before(flags: polars.Series, chosen: polars.Series, *, at_start: bool) -> polars.Series:
    """The flag before each chosen one."""
    found = flags[:-1].filter(chosen[1:])
    return pl.Series([at_start]).append(found) if chosen[0] else found


def _count(length: int) -> polars.Series:
    return pl.int_range(length, dtype=pl.UInt32, eager=True)


def _all(length: int) -> polars.Series:
    return to_series(Repeat(True, length))


def _turns(length: int) -> polars.Series:
    """True, False, True and so on."""
    return _doubled(length.bit_length())[:length]


@cache
def _doubled(times: int) -> polars.Series:
    return pl.concat([_doubled(times - 1)] * 2, rechunk=True) if times else pl.Series([True, False])
