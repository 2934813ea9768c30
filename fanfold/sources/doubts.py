"""Signs that a table's first row is not its header. They only ever refuse: nothing is guessed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from fanfold.engine.errors import SourceError, brief
from fanfold.sources.header import MOST_TITLES, are_names, looks_like_data, trimmed

_DIGITS = re.compile(r"\d+")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]?\d\d)?|0")  # pandas calls a nameless column 0
_PLAIN = re.compile(r"-?\d{1,18}(?:\.\d+)?")


class Line(NamedTuple):
    """A row that has something in it."""

    number: int  #: of its first line
    last: int
    cells: Sequence[str]


def check_first_row(name: str, rows: Sequence[Line]) -> None:
    """Refuse a table whose header seems to stand further down, or to be missing."""
    rows = [row._replace(cells=trimmed(row.cells)) for row in rows]
    first = rows[0]
    start = f"{name}, line {first.number}: {brief(', '.join(filter(None, first.cells)))}"
    keep = f"If it is the header, set skip={first.number - 1} (--skip)."
    for index in range(1, min(MOST_TITLES + 1, len(rows) - 1)):
        if _heads(rows, index):
            line = rows[index].number
            raise SourceError(
                f"{start} may be the header or a title. If the header is on line {line}, "
                f"set skip={line - 1}. {keep}"
            )
    if _is_record(first.cells, [row.cells for row in rows[1:]]):
        raise SourceError(
            f"{start} looks like the rows below it. If there is no header, set header=False "
            f"(--no-header) and field_names=. {keep}"
        )


def _heads(rows: Sequence[Line], index: int) -> bool:
    """Whether a later row is more like a header than the first, and stands apart as one does."""
    first, row, below = rows[0].cells, rows[index], rows[index + 1 :]
    names = [cell for cell in row.cells if cell]
    fuller = sum(sum(map(bool, other.cells)) > len(names) for other in rows[1:])
    more = len(names) - sum(map(bool, first))
    if not are_names(names) or more < 0 or 5 * fuller >= len(rows):  # a few may be damaged
        return False
    if row.number > rows[index - 1].last + 1 and below[0].number == row.last + 1:
        return more > 0 or _is_fact(first)
    wider = more > 0 and len(row.cells) > len(first)
    if wider and _is_fact(first if len(first) > 1 else rows[index - 1].cells):
        return True
    # With no empty row above it, it must be the one word over a column of numbers.
    columns = (_column([other.cells for other in below], n) for n, c in enumerate(row.cells) if c)
    return (wider or more > 1) and any(c and all(map(looks_like_data, c)) for c in columns)


def _is_fact(cells: Sequence[str]) -> bool:
    """Whether a row is like "Account:,Main" or "From,2024-01-01"."""
    return bool(cells) and (cells[0].endswith(":") or any(map(looks_like_data, cells)))


def _is_record(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row has numbers or dates, each written like one below, that label nothing."""
    found = {n: cell for n, cell in enumerate(first) if looks_like_data(cell)}
    if all(map(_PERIOD.fullmatch, found.values())) or _is_scale(first[min(found) :]):
        return False
    return all(_shape(cell) in map(_shape, _column(below, n)) for n, cell in found.items())


def _is_scale(cells: Sequence[str]) -> bool:
    """Whether the cells are rising numbers, as above a matrix."""
    cells = [cell for cell in cells if cell]
    if len(cells) < 2 or not all(map(_PLAIN.fullmatch, cells)):
        return False
    return all(low < high for low, high in pairwise(map(float, cells)))


def _column(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    return [row[index] for row in rows if index < len(row) and row[index]]


def _shape(cell: str) -> str:
    return _DIGITS.sub("9", cell.lstrip("-+"))
