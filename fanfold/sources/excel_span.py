"""Refuses a nearly empty sheet of huge extent. calamine takes 32 bytes for each cell in it."""

from __future__ import annotations

import re
import zipfile
from collections import deque
from typing import IO

from fanfold.engine.errors import SourceError
from fanfold.sources.excel_parts import column_index, measured, pieces, sheet_parts

_ALWAYS, _MOST = 10_000_000, 100_000_000  # cells. calamine itself refuses more than the second.
_DECLARED = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
# It starts at a `<` and tries one `r=`, so that no byte is searched twice.
_FILLED = re.compile(
    rb'<(?:[\w.-]++:)?c\s(?>(?:[^<>]*?\s)??r=")([A-Z]{1,3})(\d{1,9})"[^<>/]*+>\s*+<(?!/)'
)


def check_span(name: str, parts: zipfile.ZipFile, title: str) -> None:
    """A sheet may span a cell for each byte of its XML, where a filled cell takes about 30."""
    path = dict(sheet_parts(parts)).get(title, "")
    if path not in parts.namelist():
        return
    limit = min(max(_ALWAYS, parts.getinfo(path).file_size), _MOST)
    with measured(parts, path) as part:
        declared = _DECLARED.search(part.read(4096))
        part.seek(0)
        if declared and _stays_near(part, declared[1], declared[2], limit):
            return
        part.seek(0)  # what is declared may be false, and includes cells that only have a format
        column, row = _corner(part)
    if (cells := _cells(column, row)) > limit:
        raise SourceError(
            f"{name}: the sheet {title!r} has values as far as column {column.decode()} and row "
            f"{row.decode()}. That spans {cells:,} cells, past the limit of {limit:,}. Delete "
            "any stray cells, or save the sheet as CSV."
        )


def _cells(column: bytes, row: bytes) -> int:
    return (column_index(column.decode(), 0) + 1) * int(row)


def _stays_near(part: IO[bytes], column: bytes, row: bytes, limit: int) -> bool:
    """Whether this corner is within the limit, and the sheet's start and end bear it out.

    A placeholder shows at the start, and a corner that is out of date at the end. It is rounded
    up, as from AB120 to AZ199, so that one search finds what lies beyond.
    """
    letters, digits = len(column), len(row)
    if _cells(column[:1].ljust(letters, b"Z"), row[:1].ljust(digits, b"9")) > limit:
        return False
    columns = rb"[A-Z]{0,%d}|[A-%c][A-Z]{%d}" % (letters - 1, column[0], letters - 1)
    rows = rb"\d{0,%d}|[0-%c]\d{%d}" % (digits - 1, row[0], digits - 1)
    beyond = re.compile(rb'r="(?!(?:%s)(?:%s)")[A-Z]+\d+"' % (columns, rows))
    rest = pieces(part)
    return not beyond.search(next(rest)) and not any(map(beyond.search, deque(rest, 2)))


def _corner(part: IO[bytes]) -> tuple[bytes, bytes]:
    """The last column and the last row that have a value."""
    columns, row = {b"A"}, b"1"
    for piece in pieces(part):
        if found := _FILLED.findall(piece):
            columns.update(column for column, _ in found)
            row = max(row, *{number for _, number in found}, key=int)
    return max(columns, key=lambda column: (len(column), column)), row
