"""Proposes a schema for a file, by trying the conversions that a load would use."""

from __future__ import annotations

import datetime as dt
import os
import re
from dataclasses import replace
from typing import Any

import fanfold as ff
from fanfold.engine import columns as cols
from fanfold.engine.batch import Batch, Row
from fanfold.engine.context import Context
from fanfold.engine.lazy import pl
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import Schema, fold
from fanfold.engine.sink import Destination, Writer
from fanfold.ingest.schema import HEADINGS, Column
from fanfold.ingest.steps import OWN

_NULLS = ("n/a", "N/A", "NA", "#N/A", "null", "NULL", "None", "-")
#: A leading zero or plus, or more digits than 64 bits hold: a number would lose something.
_CODE = r"^\s*(?:-?0[0-9]|\+[0-9]|-?[0-9]{19,}\s*$)"
_DAYS = [
    sign.join(order)
    for year in ("%Y", "%y")
    for sign in "/.-"
    for order in (("%d", "%m", year), ("%m", "%d", year))
]
_DAYS += ["%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_TIMES = [f"{day} {time}" for day in _DAYS for time in ("%H:%M", "%H:%M:%S", "%I:%M:%S %p")]
_CONTINENTAL = Column("cell", "decimal", decimal=",", thousands=".")
#: The first that fits every cell is chosen.
_CANDIDATES = (
    *(Column("cell", kind) for kind in ("int", "decimal", "float", "bool")),
    Column("cell", "int", thousands=","),
    Column("cell", "decimal", thousands=","),
    _CONTINENTAL,
    *(Column("cell", "date", format=form) for form in ("", *_DAYS)),
    *(Column("cell", "datetime", format=form) for form in ("", *_TIMES)),
)


def infer(file: str | os.PathLike[str], **options: Any) -> list[Row]:
    """Read a whole file, with the options of `ff.read`, and give the rows of a schema for it.

    A row's `note` flags what the file leaves open.

    >>> with open("shops.csv", "w") as file:
    ...     print("zip,staff", "00420,3", sep="\\n", file=file)
    >>> [(row["name"], row["type"]) for row in infer("shops.csv")]
    [('zip', 'text'), ('staff', 'int')]
    """
    rows = ff.read(file, **options).save(_Survey()).to_list()
    if not rows:
        raise ff.SourceError(f"{file} has no columns.")
    used = [key for key in rows[0] if key == "required" or any(row[key] for row in rows)]
    return [{key: row[key] or "" for key in used} for row in rows]


class _Survey(Destination):
    name = "schema"

    def writer(self, schema: Schema, context: Context) -> Writer:
        return _Surveyor(schema)


class _Surveyor(Writer):
    def __init__(self, schema: Schema) -> None:
        self._columns = {name: _Evidence() for name in schema.names}

    def write(self, batch: Batch, encoded: Any) -> None:
        for name in batch.names:
            self._columns.setdefault(name, _Evidence()).see(batch.filled(name))

    def finish(self) -> list[Row]:
        rows, taken = [], set(OWN)
        for source, evidence in self._columns.items():
            name = source.strip() or "column"
            while fold(name) in taken:
                name += "_"
            taken.add(fold(name))
            column, note = evidence.verdict()
            column = replace(column, name=name, source="" if name == source else source)
            rows.append({key: getattr(column, key) for key in HEADINGS} | {"note": note})
        return rows


class _Evidence:
    """The candidates that have fitted every cell of one column so far."""

    def __init__(self) -> None:
        self._left, self._nulls, self._filled = list(_CANDIDATES), set[str](), False
        self._pointed = False  # whether any cell is text with a point in it

    def see(self, column: cols.Column) -> None:
        cells = self._values(column) if self._left else ()
        if not len(cells):
            return
        self._filled = True
        barred: set[str] = set()
        if cols.is_series(cells):
            code = cells.str.contains(_CODE).any()
            self._pointed |= bool(cells.str.contains(".", literal=True).any())
        else:
            self._pointed |= any(type(cell) is str and "." in cell for cell in cells)
            code = any(re.match(_CODE, str(cell)) for cell in cells if type(cell) in (str, int))
            kinds = set(map(type, cells))
            barred |= {"decimal"} if float in kinds else set()
            times = (cell.time() for cell in cells if isinstance(cell, dt.datetime))
            barred |= {"date"} if any(time != dt.time() for time in times) else set()
        barred |= {"int", "decimal", "float"} if code else set()
        self._left = [c for c in self._left if c.type not in barred and _fits(c, cells)]

    def _values(self, column: cols.Column) -> cols.Column:
        """The cells that hold a value, noting the words that stand for none."""
        if cols.is_series(column) and column.dtype == pl.String:
            texts = column.drop_nulls().unique().str.strip_chars()
            self._nulls.update(texts.filter(texts.is_in(_NULLS)))
            return texts.filter(~texts.is_in(("", *_NULLS)))
        cells = [cell.strip() if type(cell) is str else cell for cell in cols.values(column)]
        self._nulls.update(cell for cell in cells if cell in _NULLS)
        return [cell for cell in cells if cell not in (None, "", *_NULLS)]

    def verdict(self) -> tuple[Column, str]:
        text = Column("cell", "text")
        if not self._filled or not self._left:
            return text, "" if self._filled else "no cell has a value"
        first = replace(self._left[0], nulls="|".join(sorted(self._nulls)))
        if first.thousands == "," and any(other.decimal for other in self._left):
            return text, "ambiguous number: the comma may mark thousands or decimals"
        if self._pointed and _CONTINENTAL in self._left[1:]:
            return text, "ambiguous number: the point may mark thousands or decimals"
        forms = [other.format for other in self._left if other.type == first.type]
        if first.format and "%m" in first.format and len(forms) > 1:
            note = "ambiguous date: day and month could be either way round, so keep one format"
            return replace(first, format="|".join(forms)), note
        return first, ""


def _fits(candidate: Column, cells: cols.Column) -> bool:
    step = candidate.conversion()
    return not isinstance(step.convert(cells[0]), Reject) and not step.cells(cells)[1]
