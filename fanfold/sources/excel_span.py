"""Refuses a nearly empty sheet of huge extent. calamine takes 32 bytes for each cell in it."""

from __future__ import annotations

import re
import zipfile
from typing import IO

from fanfold.engine.errors import SourceError
from fanfold.sources.excel_parts import column_index, pieces, sheet_parts

_ALWAYS, _MOST = 10_000_000, 100_000_000  # cells. calamine itself refuses more than the second.
_DECLARED = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_FILLED = re.compile(rb'[<:]c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><(?!/)')


def check_span(name: str, parts: zipfile.ZipFile, title: str) -> None:
    """A sheet may span a cell for each byte of its XML, where a filled cell takes about 30."""
    path = dict(sheet_parts(parts)).get(title, "")
    if path not in parts.namelist():
        return
    limit = min(max(_ALWAYS, parts.getinfo(path).file_size), _MOST)
    with parts.open(path) as part:
        declared = _DECLARED.search(part.read(4096))
        if declared and _cells(*declared.groups()) <= limit:
            return
        part.seek(0)  # what is declared includes cells that only have a format
        column, row = _corner(part)
    if (cells := _cells(column, row)) > limit:
        raise SourceError(
            f"{name}: the sheet {title!r} has values as far as column {column.decode()} and row "
            f"{row.decode()}. That spans {cells:,} cells, past the limit of {limit:,}. Delete "
            "any stray cells, or save the sheet as CSV."
        )


def _cells(column: bytes, row: bytes) -> int:
    return (column_index(column.decode(), 0) + 1) * int(row)


def _corner(part: IO[bytes]) -> tuple[bytes, bytes]:
    """The last column and the last row that have a value."""
    columns, row = {b"A"}, b"1"
    for piece in pieces(part):
        if found := _FILLED.findall(piece):
            columns.update(column for column, _ in found)
            row = max(row, found[-1][1], key=int)
    return max(columns, key=lambda column: (len(column), column)), row
