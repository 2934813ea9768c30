"""Finds an xlsx file's negative dates and times. calamine gives each as a time of day."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

from fanfold.sources.excel_parts import column_index, pieces

#: The start of a value that is below zero.
MINUS = re.compile(rb"-(?<=v>-)")
_PLACE = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"')


class Negative(NamedTuple):
    """Stands in a row for such a cell, with what Excel shows in it."""

    value: str = "####"


def negatives(part: IO[bytes]) -> set[tuple[int, int]]:
    """The row and the column, both from 0, of each number in a sheet's XML that is below zero."""
    return {
        (int(place[2]) - 1, column_index(place[1].decode(), 0))
        for piece in pieces(part)
        for minus in MINUS.finditer(piece)
        if (place := _PLACE.match(piece, piece.rfind(b' r="', 0, minus.start())))
    }


def with_negatives(
    rows: Iterable[list[Any]], left: int, places: Callable[[], set[tuple[int, int]]]
) -> Iterator[list[Any]]:
    """calamine's rows, which start at the column `left`, with such cells marked."""
    for number, row in enumerate(rows):
        if dt.time in map(type, row):
            for n, cell in enumerate(row):
                if type(cell) is dt.time and (number, left + n) in places():
                    row[n] = Negative()
        yield row
