"""A template's schema: a small table with a row for each column of the files."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fanfold as ff
from fanfold.engine.batch import Row
from fanfold.engine.errors import RowError, SourceError, UsageError
from fanfold.engine.rejections import Reject
from fanfold.engine.schema import fold, suggest
from fanfold.ingest.steps import OWN, AsText
from fanfold.sinks.text import cell_text
from fanfold.steps import dates, numbers
from fanfold.steps.base import CellStep

_NUMBERS = {"int": numbers.AsInt, "float": numbers.AsFloat, "decimal": numbers.AsDecimal}
_DATES = {"date": dates.AsDate, "datetime": dates.AsDatetime}
TYPES = ("text", *_NUMBERS, "bool", *_DATES)
_SIGNS = ("decimal", "thousands", "currency")
HEADINGS = ("name", "type", "required", "format", "start", "width", "source", "nulls", *_SIGNS)
_REMARKS = ("note", "notes", "comment", "comments", "description", "remark", "remarks")
_LINE = "\0line"
_ADVICE = 'Mend the schema, and save it as "CSV UTF-8".'


@dataclass(frozen=True)
class Column:
    """One row of a schema. `format` and `nulls` may hold several values, with | between them."""

    name: str
    type: str
    required: bool = False
    format: str = ""
    start: int | None = None
    width: int | None = None
    source: str = ""  #: the file's name for it, or a JSON Pointer, if that is not `name`
    nulls: str = ""
    decimal: str = ""
    thousands: str = ""
    currency: str = ""

    def conversion(self) -> CellStep:
        """The step that gives the column its type."""
        verb, names, nulls = f"as_{self.type}", [self.name], _several(self.nulls)
        if self.type in _DATES:
            return _DATES[self.type](verb, names, nulls, _several(self.format) or dates.ISO)
        if self.type in _NUMBERS:
            signs = (self.decimal or None, self.thousands or None, self.currency or None)
            return _NUMBERS[self.type](verb, names, nulls, numbers.NumberFormat.of(*signs))
        return numbers.AsBool(verb, names, nulls) if self.type == "bool" else AsText(names, nulls)


def _several(text: str) -> list[str]:
    return [part.strip() for part in text.split("|") if part.strip()]


def read_schema(path: Path) -> tuple[Column, ...]:
    """The columns that a schema file lists, checked."""
    # Whoever types a schema leaves out the empty cells at the end of a row.
    options: dict[str, Any] = {"ragged": "pad"} if path.suffix.lower() == ".csv" else {}
    try:
        rows = ff.read({"file": path}, **options).with_origin(source=None, line=_LINE).to_list()
    except RowError as error:
        raise UsageError(f"{path}, line {error.line}: {error.reason}. {_ADVICE}") from None
    except SourceError as error:
        raise UsageError(f"{error} {_ADVICE}" if path.exists() else str(error)) from None
    columns: dict[str, Column] = {}
    for row in rows:
        line = row.pop(_LINE)
        try:
            column = _column(_cells(row))
            if columns.setdefault(fold(column.name), column) is not column:
                raise UsageError(f"{column.name!r} is listed twice. Give each column its own name.")
        except UsageError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
    if not columns:
        raise UsageError(f"{path} lists no column. It needs the header name,type and a row each.")
    return tuple(columns.values())


def _cells(row: Row) -> dict[str, str]:
    cells = {}
    for heading, value in row.items():
        key, text = fold(heading), cell_text(value)
        if key in HEADINGS:
            cells[key] = text if key == "thousands" and text.isspace() else text.strip()
        elif key not in _REMARKS and (text.strip() or not re.fullmatch(r"column_\d+", key)):
            raise UsageError(
                f"a schema has no heading {heading!r}. {suggest(heading, HEADINGS)} For your own "
                "words, use the heading note."
            )
    return {key: text for key, text in cells.items() if text}


def _column(cells: dict[str, Any]) -> Column:
    for key in ("name", "type"):
        if key not in cells:
            raise UsageError(f"the row has no {key}. Each needs a name and a type.")
    if fold(cells["name"]) in OWN:
        raise UsageError(f"{cells['name']} is added to every row. Choose another name.")
    kind = cells["type"] = cells["type"].lower()
    if kind not in TYPES:
        raise UsageError(f"there is no type {kind!r}. Use one of {', '.join(TYPES)}.")
    if "format" in cells and kind not in _DATES:
        raise UsageError(f"format is for dates. A number takes the columns {', '.join(_SIGNS)}.")
    for key, read_as in (("required", "bool"), ("start", "int"), ("width", "int")):
        if key in cells:
            value = Column(key, read_as).conversion().convert(cells[key])
            if isinstance(value, Reject):
                wanted = "yes or no" if read_as == "bool" else "a whole number"
                raise UsageError(f"{key} must be {wanted}, not {cells[key]!r}.")
            cells[key] = value
    column = Column(**cells)
    column.conversion()
    return column
