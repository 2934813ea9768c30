"""Finds the formulas of an xlsx file that have no saved result. calamine gives them as empty."""

from __future__ import annotations

import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import IO, Any, NamedTuple, TypeAlias
from xml.etree import ElementTree

#: The end of a formula that is followed by no value, or by an empty one. A search for a
#: pattern that starts with a rare letter is ten times as quick.
_SUSPECT = re.compile(rb"f(?<=[/:<]f)(?:\s[^<>]*/|/)?>\s*(?:</|<(?:\w+:)?v(?:\s*/>|></))")
_OVERLAP = 512  # bytes of one piece that are searched again with the next
_MOST_CELLS = 100_000_000  # as in calamine


class Uncalculated(NamedTuple):
    """Stands in a row for such a formula."""

    value: str


#: Such formulas by row and then by column, both counted from 0.
Unsaved: TypeAlias = dict[int, dict[int, Uncalculated]]


def unsaved(parts: zipfile.ZipFile) -> dict[str, Unsaved]:
    """Such formulas, by their sheet's title. Every part is read to its end."""
    suspects = set()
    for name in parts.namelist():
        with parts.open(name) as part:
            tail = b""
            while piece := part.read(1 << 20):
                text, tail = tail + piece, piece[-_OVERLAP:]
                if _SUSPECT.search(text):
                    suspects.add(name)
    found = {}
    for title, name in sheet_parts(parts) if suspects else ():
        if name in suspects:
            with parts.open(name) as part:
                found[title] = _in_sheet(part)
    return found


def sheet_parts(parts: zipfile.ZipFile) -> Iterator[tuple[str, str]]:
    """Each sheet's title, and the name of its part."""
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(parts.namelist()):
        return
    links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in ElementTree.fromstring(parts.read("xl/workbook.xml")).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        path = posixpath.normpath(posixpath.join("/xl", targets.get(link, "")))
        yield sheet.get("name", ""), path.lstrip("/")


def _in_sheet(part: IO[bytes]) -> Unsaved:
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


def column_index(reference: str, default: int) -> int:
    """
    >>> column_index("AB7", 0)
    27
    """
    number = 0
    for letter in filter(str.isalpha, reference.upper()):
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1 if number else default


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
