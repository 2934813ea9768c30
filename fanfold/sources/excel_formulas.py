"""Finds the formulas of an xlsx file that have no saved result. calamine gives them as empty."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from fanfold.sources.excel_parts import column_index

#: The end of a formula that is followed by no value, or by an empty one. A search for a
#: pattern that starts with a rare letter is ten times as quick.
SUSPECT = re.compile(rb"f(?<=[/:<]f)(?:\s[^<>]*/|/)?>\s*(?:</|<(?:\w+:)?v(?:\s*/>|></))")
_MOST_CELLS = 100_000_000  # as in calamine


class Uncalculated(NamedTuple):
    """Stands in a row for such a formula."""

    value: str


#: Such formulas by row and then by column, both counted from 0.
type Unsaved = dict[int, dict[int, Uncalculated]]


def unsaved(part: IO[bytes]) -> Unsaved:
    """Such formulas in a sheet's XML."""
    found: Unsaved = {}
    row = -1
    for _, element in ElementTree.iterparse(part):
        if not element.tag.endswith("}row"):
            continue
        space, column = element.tag.removesuffix("row"), -1
        row = int(element.get("r", row + 2)) - 1
        for cell in element:
            column = column_index(cell.get("r", ""), column + 1)
            formula, result = cell.find(f"{space}f"), cell.findtext(f"{space}v")
            # An empty result is a true one if the cell says that it is text.
            saved = result or (result is not None and cell.get("t") == "str")
            if formula is not None and not saved and cell.find(f"{space}is") is None:
                found.setdefault(row, {})[column] = Uncalculated(f"={formula.text or ''}")
        element.clear()
    if found and (max(found) + 1) * (max(map(max, found.values())) + 1) > _MOST_CELLS:
        raise ValueError(f"a sheet's formulas span over {_MOST_CELLS:,} cells")
    return found


def with_unsaved(rows: Iterable[list[Any]], sheet: Any, formulas: Unsaved) -> Iterator[list[Any]]:
    """calamine's rows with the formulas in their places, which may lie outside its range."""
    columns = set(chain.from_iterable(formulas.values()))
    (_, left), (bottom, right) = sheet.start or (0, min(columns)), sheet.end or (0, 0)
    first, last = min(left, *columns), max(right, *columns)
    padded = islice(chain(rows, repeat([])), max(bottom, *formulas) + 1)
    for number, cells in enumerate(padded):
        row = [None] * (left - first) + cells
        row += [None] * (last + 1 - first - len(row))
        for column, formula in formulas.get(number, {}).items():
            row[column - first] = formula
        yield row
